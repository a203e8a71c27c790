import json
import shutil
import subprocess
import sys
from collections import Counter
from itertools import islice

import numpy as np
import pytest

import avhub
from avdc_media.frame_sampler import sample_media
from avdc_schema import Captions
from avdc_schema.errors import CorruptSampleError, UsageError
from avhub.streaming import decoder
from tests.support.clips import make_clip
from tests.support.datasets import make_dataset, pack_records
from tests.support.records import make_record


def open_stream(dataset, **options):
    return avhub.stream(dataset, **{"frames": 1, "sound": False} | options)


def list_ids(samples):
    return [sample["id"] for sample in samples]


@pytest.fixture
def decode_calls(monkeypatch):
    calls = []
    monkeypatch.setattr(decoder, "sample_media", lambda *arguments: calls.append(arguments) or sample_media(*arguments))
    return calls


def test_each_sample_has_the_frames_audio_and_record_of_its_video(dataset):
    samples = list(avhub.stream(dataset))
    assert sorted(list_ids(samples)) == sorted(f"video{number}" for number in range(11))
    for sample in samples:
        mp4 = (dataset.parent / "videos" / f"{sample['id']}.mp4").read_bytes()
        expected = sample_media(mp4, [(index + 0.5) / 16 for index in range(32)], 2.0)
        assert (sample["frames"].shape, sample["frames"].dtype) == ((32, 48, 64, 3), np.uint8)
        assert all(np.array_equal(sample.pop(name), array) for name, array in vars(expected).items())
        assert sample == make_record(sample["id"], questions=3).model_dump()


@pytest.mark.parametrize(
    ("options", "times"),
    [
        ({"frames": 2}, [0.5, 1.5]),
        ({"fps": 2}, [0.2, 0.7, 1.2, 1.7]),
        ({"fps": 0.01}, [1.0]),
        ({"fps": 10, "frames": 2}, [0.5, 1.5]),
        ({"fps": lambda duration: 2 / duration}, [0.5, 1.5]),
        ({"frames": 1, "frame_selection": "cheapest"}, [0.0]),
        ({"fps": 10, "frame_selection": "cheapest"}, [index / 10 for index in range(20)]),
    ],
)
def test_frames_are_sampled_by_count_or_by_rate(dataset, options, times):
    assert next(iter(avhub.stream(dataset, **options)))["frame_times"] == pytest.approx(times)


def test_audio_or_video_can_be_decoded_alone(dataset):
    media = {"frames", "frame_times", "audio"}
    assert media & next(iter(avhub.stream(dataset, picture=False))).keys() == {"audio"}
    assert media & next(iter(avhub.stream(dataset, sound=False))).keys() == {"frames", "frame_times"}


def test_captions_view_yields_the_video_and_its_captioned_segments(tmp_path):
    record = make_record()
    record = record.replace(segments=[record.segments[0].replace(captions=Captions()), record.segments[1]])
    dataset = pack_records(tmp_path, [(record, make_clip(tmp_path / "a.mp4"))])
    samples = open_stream(dataset, view="captions", shuffle=False)
    assert [
        (sample["id"], sample["video_id"], sample["start"], sample["end"], sample["captions"]) for sample in samples
    ] == [
        ("video0", "video0", 0, 2, record.captions.model_dump()),
        ("video0-segment2", "video0", 1, 2, record.segments[1].captions.model_dump()),
    ]


def test_one_decode_serves_all_of_a_videos_questions_without_sharing_arrays(dataset, decode_calls):
    questions = {
        question.id: question.answer
        for number in range(11)
        for question in make_record(f"video{number}", questions=3).questions
    }
    frames = {video["id"]: video["frames"] for video in open_stream(dataset)}
    decode_calls.clear()
    for sample in open_stream(dataset, view="qa"):
        assert sample["answer"] == questions.pop(sample["id"])
        assert np.array_equal(sample["frames"], frames[sample["video_id"]])
        sample["frames"][:] = 0
    assert (len(questions), len(decode_calls)) == (0, 11)


def test_where_filters_the_samples_and_the_length(dataset):
    samples = open_stream(dataset, view="qa", where=lambda row: row.id in ("video1", "video2"))
    assert len(samples) == 6
    assert Counter(sample["video_id"] for sample in samples) == {"video1": 3, "video2": 3}


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ({}, [2] * 4),
        ({"remainder": "repeat"}, [3] * 4),
        ({"shuffle": False}, [3, 3, 3, 2]),
        ({"split": "test"}, [1, 1, 0, 0]),
    ],
)
def test_training_equalizes_rank_sizes_and_evaluation_keeps_all_samples(dataset, options, sizes):
    ranks = [open_stream(dataset, rank=rank, world_size=4, **options) for rank in range(4)]
    assert [len(rank) for rank in ranks] == [len(list_ids(rank)) for rank in ranks] == sizes


def test_rank_is_read_from_environment_variables(dataset, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert (
        list_ids(open_stream(dataset))
        == list_ids(open_stream(dataset, rank=1, world_size=2))
        != list_ids(open_stream(dataset, rank=0, world_size=2))
    )


@pytest.mark.parametrize("consumed_count", [0, 1, 20, 33])
def test_resuming_yields_the_remaining_samples_and_decodes_no_consumed_video(dataset, decode_calls, consumed_count):
    first, second = (open_stream(dataset, view="qa", mix=3) for _ in range(2))
    first.set_epoch(4)
    samples = iter(first)
    head = list_ids(islice(samples, consumed_count))
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    remaining = list(samples)
    decode_calls.clear()
    assert list_ids(second) == list_ids(remaining)
    assert len(decode_calls) == len({sample["video_id"] for sample in remaining})
    assert list_ids(second) == head + list_ids(remaining)


def test_set_epoch_preserves_a_loaded_position_only_for_the_same_epoch(dataset):
    samples = open_stream(dataset)
    list(islice(samples, 4))
    state = samples.state_dict()
    for epoch, length in [(0, 7), (1, 11)]:
        samples.load_state_dict(state)
        samples.set_epoch(epoch)
        assert len(list_ids(samples)) == length


def test_state_of_another_stream_is_rejected(dataset, tmp_path):
    state = open_stream(dataset).state_dict()
    options_by_message = {
        "seed was 0, is 1": {"seed": 1},
        "world_size": {"rank": 0, "world_size": 2},
        "data": {"split": "test"},
    }
    for message, options in options_by_message.items():
        with pytest.raises(UsageError, match=message):
            open_stream(dataset, **options).load_state_dict(state)
    with pytest.raises(UsageError, match="data"):
        open_stream(make_dataset(tmp_path, 2)).load_state_dict(state)
    with pytest.raises(UsageError, match="not the state_dict"):
        open_stream(dataset).load_state_dict({"epoch": 0})


def test_corrupt_sample_raises_with_its_key_or_is_skipped_and_counted(corrupt_dataset):
    with pytest.raises(CorruptSampleError, match=r"train-.*\.tar: video3 does not match its checksum"):
        list(open_stream(corrupt_dataset))
    samples = open_stream(corrupt_dataset, view="qa", on_error="skip")
    assert Counter(sample["video_id"] for sample in samples) == {
        f"video{number}": 3 for number in range(11) if number != 3
    }
    assert samples.skipped == 3


def test_rank_counts_stay_equal_after_a_skip_and_every_position_resumes(corrupt_dataset):
    def open_rank_stream(rank):
        return open_stream(corrupt_dataset, on_error="skip", rank=rank, world_size=2)

    for rank in (0, 1):
        uninterrupted, states = open_rank_stream(rank), []
        order = [sample["id"] for sample in uninterrupted if not states.append(uninterrupted.state_dict())]
        assert len(order) == 6
        assert "video3" not in order
        for consumed_count, state in enumerate(states, 1):
            resumed = open_rank_stream(rank)
            resumed.load_state_dict(state)
            assert list_ids(resumed) == order[consumed_count:]


@pytest.mark.parametrize("remainder", ["repeat", "drop"])
@pytest.mark.parametrize("use_cache", [False, True])
def test_rank_counts_are_equal_when_all_samples_of_a_rank_are_corrupt(dataset, tmp_path, remainder, use_cache):
    directory = shutil.copytree(dataset, tmp_path / "truncated")
    min(directory.glob("data/train/*.tar")).write_bytes(b"")
    options = {"view": "qa", "on_error": "skip", "remainder": remainder, "shuffle": False, "world_size": 8}
    cache_dir = tmp_path / "cache" if use_cache else None
    ranks = [open_stream(directory, rank=rank, cache_dir=cache_dir, **options) for rank in range(8)]
    expected_count = 5 if remainder == "repeat" else 4
    assert [len(list_ids(rank)) for rank in ranks] == [expected_count] * 8
    assert ranks[0].skipped == expected_count


def test_every_rank_raises_when_all_samples_are_corrupt(dataset, tmp_path):
    directory = shutil.copytree(dataset, tmp_path / "truncated")
    for shard in directory.glob("data/train/*.tar"):
        shard.write_bytes(b"")
    for rank in range(3):
        with pytest.raises(CorruptSampleError, match="corrupt on all 3 ranks"):
            list(open_stream(directory, on_error="skip", rank=rank, world_size=3))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "validation"}, "It has: train, test"),
        ({"view": "questions"}, "videos, captions, qa"),
        ({"frames": 0}, "frames is 0"),
        ({"fps": -1}, "fps is -1"),
        ({"frame_selection": "keyframe"}, "frame_selection is 'keyframe'. Choose from: midpoint, cheapest"),
        ({"picture": False}, "both False"),
        ({"rank": 2, "world_size": 2}, "rank is 2"),
        ({"rank": 0}, "Omit both"),
        ({"rank": 0, "world_size": 12}, "too few for 12 ranks"),
        ({"on_error": "ignore"}, "raise, skip"),
        ({"where": lambda row: False}, "no samples"),
        ({"cache_dir": "cache", "cache_size": "lots"}, "cache_size"),
    ],
)
def test_invalid_options_are_named_in_the_error(dataset, options, message):
    with pytest.raises(UsageError, match=message):
        iter(open_stream(dataset, **options))


def test_streaming_imports_no_torch_generation_builders_or_cards_and_exits_mid_epoch(dataset):
    program = """
import sys
sys.modules.update(dict.fromkeys(["torch", "generation", "builders", "cards"]))
import avhub
samples = iter(avhub.stream(sys.argv[1], view="qa"))
def read_batch():  # Creates a reference cycle with the globals, so `samples` is finalized after module teardown.
    return avhub.collate([next(samples), next(samples)])
frames = read_batch()["frames"]
print(type(frames).__name__, frames.shape)
"""
    result = subprocess.run([sys.executable, "-c", program, dataset], capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout, result.stderr) == (0, "ndarray (2, 32, 48, 64, 3)\n", "")
