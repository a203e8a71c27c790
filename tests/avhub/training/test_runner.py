import json
import os
import subprocess
import sys
from datetime import timedelta

import numpy as np
import pytest
import torch
from transformers import AutoModelForImageTextToText, AutoProcessor

import avhub
from avdc_schema.errors import UsageError
from avhub.training.collator import Collator, build_conversation
from avhub.training.presets import build_recipe
from avhub.training.runner import open_training_stream
from tests.support import command_line
from tests.support.datasets import add_records, make_dataset, make_random_samples

FAST_OPTIONS = {"steps": 2, "batch_size": 2, "warmup": 0, "learning_rate": 1e-2, "workers": 0}


def load_weights(directory):
    return AutoModelForImageTextToText.from_pretrained(directory).state_dict()


def find_changed_parameters(before, after):
    before, after = load_weights(before), load_weights(after)
    assert before.keys() == after.keys()
    return {name for name in before if not torch.equal(before[name], after[name])}


def get_module_names(names):
    return {name.removeprefix("model.").partition(".")[0] for name in names}


def test_stage_1_updates_only_the_encoders_and_stage_2_starts_from_it(base_model, published_model, dataset, tmp_path):
    first = avhub.train(dataset, tmp_path, stage=1, model=published_model, max_pixels=9000, **FAST_OPTIONS)
    assert AutoProcessor.from_pretrained(first).video_processor.size["longest_edge"] == 9000
    encoders = {name for name in load_weights(base_model) if get_module_names([name]) <= {"visual", "audio_tower"}}
    assert find_changed_parameters(base_model, first) == encoders - {"model.audio_tower.audio_bos_eos_token.weight"}

    second = avhub.train(dataset, tmp_path, stage=2, **FAST_OPTIONS)
    assert json.loads((second.parent / "avhub_run.json").read_text())["model"] == str(first)
    assert get_module_names(find_changed_parameters(first, second)) == {
        "visual",
        "audio_tower",
        "language_model",
        "lm_head",
    }


@pytest.mark.parametrize(("frame_selection", "expected_time"), [(None, 1.0), ("cheapest", 0.0)])
def test_recipe_sets_the_frame_selection_of_its_stream(dataset, frame_selection, expected_time):
    recipe = build_recipe("avdc", 2, {"max_frames": 1, "frame_selection": frame_selection})
    sample = next(iter(open_training_stream(dataset, recipe, False, None, print)))
    assert sample["frame_times"] == pytest.approx([expected_time])


def test_omnivideo_preset_with_lora_saves_a_merged_model_with_a_frozen_vision_encoder(
    base_model, published_model, dataset, tone_dataset, tmp_path
):
    options = ["--preset", "omnivideo", "--lora", 2, "--steps", 2, "--batch-size", 2, "--warmup", 0, "--workers", 0]
    result = command_line.run_avhub(
        "train", f"{dataset}=3", f"{tone_dataset}=1", "--model", published_model, "--out", tmp_path, *options
    )
    assert (result.status, result.out) == (0, ""), result.err
    assert not list(tmp_path.glob("final/adapter*"))
    changed = find_changed_parameters(base_model, tmp_path / "final")
    assert get_module_names(changed) == {"audio_tower", "language_model"}
    assert not [name for name in changed if "norm" in name or "embed" in name or name.endswith("bias")]


def test_trained_model_answers_held_out_questions_from_audio(base_model, tone_dataset, tmp_path):
    options = FAST_OPTIONS | {
        "steps": 160,
        "batch_size": 4,
        "device_batch_size": 4,
        "learning_rate": 3e-3,
        "warmup": 5,
        "floor": 0.5,
    }
    final = avhub.train(tone_dataset, stage=2, model=base_model, out=tmp_path, **options)
    recipe, processor = build_recipe("avdc", 2, {}), AutoProcessor.from_pretrained(final)
    model = AutoModelForImageTextToText.from_pretrained(final)

    def is_correct(sample):
        # The id seeds the prompt, so both videos of a scene use the scene's name as their id.
        user_message, response = build_conversation(
            sample | {"id": sample["id"].removesuffix(sample["answer"])}, 0, recipe
        )
        inputs = Collator(processor, recipe).build_prompt_inputs(sample, user_message["content"])
        tokens = model.generate(**inputs, use_audio_in_video=True, max_new_tokens=4)[0, inputs["input_ids"].shape[1] :]
        return processor.tokenizer.decode(tokens) == response["content"] + "<|im_end|>"

    evaluation = command_line.run_avhub(
        "eval", "qa", tone_dataset, "-p", tone_dataset.parent, "--model", f"hf:{final}", "--json"
    )
    assert evaluation.parse_json_lines()[0]["accuracy"] >= 0.9
    held_out = list(avhub.stream(tone_dataset, "test", "qa", frames=1))
    assert np.mean([is_correct(sample) for sample in held_out]) >= 0.9
    assert np.mean([is_correct(sample | {"audio": 0 * sample["audio"]}) for sample in held_out]) == 0.5


@pytest.mark.parametrize("options", [{"workers": 2}, {"lora_rank": 2}], ids=["workers", "lora"])
def test_resumed_run_has_the_same_weights_as_an_uninterrupted_run(
    base_model, published_model, dataset, tmp_path, options
):
    def run_training(out, **overrides):
        settings = FAST_OPTIONS | {"steps": 7, "save_steps": 2} | options | overrides
        return avhub.train(dataset, stage=2, model=published_model, out=tmp_path / out, **settings)

    def interrupt_at_step_5(_, step, total):
        if step == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_training("interrupted", progress=interrupt_at_step_5)
    (tmp_path / "interrupted/checkpoint-6").mkdir()  # simulates a process killed during a save
    steps = []
    resumed = run_training("interrupted", progress=lambda _, step, total: steps.append(step))
    assert steps == [5, 6, 7]
    assert (
        find_changed_parameters(resumed, run_training("uninterrupted"))
        == set()
        != find_changed_parameters(base_model, resumed)
    )


def test_new_run_packs_the_project_and_resumed_run_does_not(base_model, tmp_path):
    make_dataset(tmp_path, 3, words=2)
    avhub.remove("video0", project=tmp_path)
    messages = []
    final = avhub.train(project=tmp_path, stage=1, model=base_model, say=messages.append, **FAST_OPTIONS)
    assert "2 samples of 2 videos" in messages[0]

    add_records(tmp_path, make_random_samples(tmp_path, [9]))
    assert avhub.train(project=tmp_path, stage=1, model=base_model, **FAST_OPTIONS) == final


def test_directory_with_another_run_or_unrelated_files_is_rejected(base_model, dataset, tone_dataset, tmp_path):
    def run_training(data=dataset, out=tmp_path / "run", **changes):
        return avhub.train(data, stage=2, model=base_model, out=out, **FAST_OPTIONS | {"steps": 1} | changes)

    modified_ns = (run_training() / "model.safetensors").stat().st_mtime_ns
    assert (run_training() / "model.safetensors").stat().st_mtime_ns == modified_ns
    with pytest.raises(UsageError, match=r"learning_rate was 0\.01, is 0\.5"):
        run_training(learning_rate=0.5)
    with pytest.raises(UsageError, match="data was"):
        run_training(tone_dataset)
    with pytest.raises(UsageError, match="is not a run directory"):
        run_training(out=base_model)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give --stage 1"),
        (["--stage", 1, "--preset", "omnivideo"], "no recipe omnivideo stage 1"),
        (["--stage", 1, "--epochs", -1], "epochs"),
        (["--stage", 1, "--device-batch-size", 3], "multiple"),
        (["--stage", 2, "--max-seconds", 1], "no training video with questions of 1 s or less"),
        (["--stage", 2, "org/name=much"], "give every dataset a weight"),
        (["--stage", 2, "org/name=0"], "weights must be positive"),
        (["--stage", 2], "Cannot load the model"),
    ],
)
def test_usage_error_is_one_line_and_creates_no_run(dataset, tmp_path, arguments, message):
    result = command_line.run_avhub(
        "train", "-p", dataset.parent, "--model", tmp_path, "--out", tmp_path / "run", *arguments
    )
    assert result.status == 2
    assert message in result.err.splitlines()[-1]
    assert not list(tmp_path.glob("run/*"))


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")
def test_a_script_without_a_main_guard_trains_once(base_model, dataset, tmp_path):
    options = FAST_OPTIONS | {"stage": 1, "model": str(base_model), "out": "run", "workers": 1}
    (tmp_path / "job.py").write_text(f"import avhub\nprint('started')\navhub.train({str(dataset)!r}, **{options!r})")
    result = subprocess.run([sys.executable, "job.py"], cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=True)
    assert result.stdout.count("started") == 1
    assert find_changed_parameters(base_model, tmp_path / "run/final")


def train_one_rank(rank, base_model, dataset, directory):
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", LOCAL_WORLD_SIZE="2", OMP_NUM_THREADS="1")
    os.environ.update(GLOO_SOCKET_IFNAME="lo", MASTER_ADDR="127.0.0.1", CUDA_VISIBLE_DEVICES="")
    # Joined through a file, because a launcher's store would listen on every interface.
    torch.distributed.init_process_group("gloo", f"file://{directory}/group", timedelta(seconds=300), 2, rank)
    avhub.train(dataset, stage=1, model=base_model, out=directory / "run", **FAST_OPTIONS | {"batch_size": 4})
    torch.distributed.destroy_process_group()


def test_two_processes_train_as_one_run(base_model, dataset, tmp_path):
    torch.multiprocessing.spawn(train_one_rank, (base_model, dataset, tmp_path), nprocs=2)
    assert len(list(tmp_path.glob("run/checkpoint-2/data_position_*.pt"))) == 2
    assert get_module_names(find_changed_parameters(base_model, tmp_path / "run/final")) == {"visual", "audio_tower"}
