"""The commands and Python calls around a build, on a small input and on one ten times as large.

Each figure is the CPU time of one call of `avhub.*` and of its workers, after a warm-up run that does the imports.
`start_up` has the CPU time of whole programs on the small project. A floor is the least work on the same input: adding
the same videos from a directory, or parsing the same JSON. Videos are 64x48, so that avhub's own work is not hidden by
decoding. Models are simulated, and the video site is the loopback site of the tests. `--quick` measures the small
input only.
"""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from pathlib import Path
from resource import RUSAGE_CHILDREN, RUSAGE_SELF, getrusage
from unittest.mock import patch

import avhub
from avhub.corrections.submissions import ItemSubmission
from avhub.corrections.timeline import create_item_reference
from avhub.project.project import open_project
from avhub.project.reviewing import record_submission
from benchmarks.cost import DEFAULT_SETTINGS, run_server_process
from benchmarks.scale import populate_project
from tests.support.clips import make_clip
from tests.support.projects import make_project
from tests.support.records import make_annotation
from tests.support.simulation.models import Simulation
from tests.support.simulation.projects import start_project
from tests.support.simulation.questions import QUESTION_RESPONDERS
from tests.support.simulation.world import make_random_story

YT_DLP_PLUGINS = str(Path(__file__).parents[1] / "tests" / "support" / "video_site" / "plugins")


def run_benchmark(scratch, quick):
    figures = {}
    for measure_group in GROUPS:
        for run_name, scale in {"warm-up": 1, "small": 1, **({} if quick else {"large": 10})}.items():
            for name, seconds in run_group(measure_group, scratch / "run", scale).items():
                if run_name != "warm-up":
                    figures.setdefault(name, {})[run_name] = seconds
    return figures | {"start_up": measure_start_up(scratch / "start_up")}


def run_group(measure_group, root, scale):
    """Return the CPU seconds of each block that `measure_group` times."""
    figures = {}

    @contextmanager
    def time_block(name):
        start_seconds = get_cpu_seconds()
        yield
        figures[name] = round(get_cpu_seconds() - start_seconds, 3)

    root.mkdir()
    measure_group(root, scale, time_block)
    shutil.rmtree(root)
    return figures


def get_cpu_seconds():
    return sum(usage.ru_utime + usage.ru_stime for usage in map(getrusage, (RUSAGE_SELF, RUSAGE_CHILDREN)))


def measure_many_inputs(root, scale, time_block):
    """20 videos of 2 s, with 50 questions each."""
    paths = [make_clip(root / "videos" / f"{index}.mp4", seed=index) for index in range(20 * scale)]
    with time_block("floor: add a directory"):
        assert avhub.add(root / "videos", project=root / "plain").new == len(paths)
    with zipfile.ZipFile(root / "videos.zip", "w") as archive:
        for path in paths:
            archive.write(path, path.name)
    for name, path in {
        "zip": root / "videos.zip",
        "tar.gz": shutil.make_archive(root / "videos", "gztar", root / "videos"),
    }.items():
        with time_block(f"add a {name}"):
            assert avhub.add(path, project=root / name).new == len(paths)
    with time_block("add a tar.gz again"):
        assert avhub.add(path, project=root / name).new == 0
    rows = [
        {"video": path.name, "question": f"What is event {number}?", "options": ["a bell", "rain"], "answer": "rain"}
        for path in paths
        for number in range(50)
    ]
    write_json_lines(root / "qa.jsonl", rows)
    with time_block("import qa"):
        assert avhub.import_("qa", root / "qa.jsonl", project=root / "imported").questions == len(rows)
    measure_site_commands(root, paths, time_block)


def measure_site_commands(root, paths, time_block):
    # The plugin replaces all of yt-dlp's extractors with those of the loopback site, also in the workers.
    with patch.object(sys, "path", [*sys.path, YT_DLP_PLUGINS]), patch.dict(os.environ, PYTHONPATH=YT_DLP_PLUGINS):
        from tests.support.video_site import run_video_site

        with run_video_site(root) as site:
            for path in paths:
                site.add_video("dogs", content=path.read_bytes())
            (project := root / "collected").mkdir()
            (project / "avhub.toml").write_text(
                '[collect]\nrequest_interval = 0\n[dataset]\nmedia = "links"\nlicense = "cc-by-4.0"\n'
            )
            with time_block("collect"):
                assert avhub.collect("dogs", limit=len(paths), project=project).new == len(paths)
            with open_project(project, write=True) as instance, instance.open_transaction():
                instance.db.execute("UPDATE videos SET split = 'train'")
                for video in list(instance.videos.iter_by_state("added")):
                    annotation = make_annotation(video.id, duration=video.scan.duration)
                    instance.annotations.save_annotation(video.id, annotation, recipe_version=None)
            avhub.pack(project, "1.0.0")
            for name in ("fetch", "fetch again"):
                with time_block(name):
                    assert avhub.fetch(project / "dataset", root / "fetched", request_interval=0).videos == len(paths)


def measure_long_video(root, scale, time_block):
    """One video of 3 minutes, cut into clips of about 15 s."""
    seconds = 180 * scale
    path = make_clip(root / "long.mp4", seconds=seconds, cuts=range(7, seconds, 7), codec_options={"g": "50"})
    with time_block("floor: add a long video"):
        assert avhub.add(path, project=root / "whole").new == 1
    with time_block("add --clip"):
        assert avhub.add(path, clip="10-20", project=root / "clips").new >= seconds / 20
    rows = [{"video": path.name, "start": start, "end": start + 10} for start in range(0, seconds, 15)]
    with time_block("add time ranges"):
        assert avhub.add(write_json_lines(root / "ranges.jsonl", rows), project=root / "ranges").new == len(rows)


def measure_many_records(root, scale, time_block):
    """300 full-size records. A tenth of them are edited."""
    (project := root / "first").mkdir()
    populate_project(project, 300 * scale)
    with open_project(project) as instance:
        video_ids = sorted(instance.videos.get_ids())
        texts = [instance.annotations.get(video_id).model_dump_json() for video_id in video_ids]
    with time_block("floor: parse the records"):
        for text in texts:
            json.loads(text)
    with time_block("iter_records"):
        question_ids = {record.id: record.questions[0].id for record in avhub.iter_records(project)}
    with time_block("show by file name"):
        avhub.show("000007.mp4", project, calls=True)
    with time_block("prompt"):
        avhub.copy_prompt("view", project)
    avhub.pack(project)
    shutil.copytree(project, root / "second")
    for video_id in video_ids[5::10]:
        avhub.correct_caption(video_id, "summary", "A window.", reviewer="colleague", project=root / "second")
    avhub.pack(root / "second")
    with time_block("diff of two projects"):
        assert avhub.diff(project, root / "second").fields
    with time_block("export a subset"):
        avhub.export("llamafactory", root / "exported", dataset=project / "dataset", split="train", max_questions=50)
    with time_block("stream a subset"):
        assert len(list(avhub.stream(project / "dataset", view="qa", max_questions=50))) == 50
    with time_block("import dataset, merging"):
        result = avhub.import_("dataset", root / "second" / "dataset", project=project)
    assert not result.problems, result.problems[0]
    edited_ids = video_ids[::10]
    with time_block("drop_question"):
        for video_id in edited_ids:
            avhub.drop_question(video_id, question_ids[video_id], reviewer="script", project=project)
    with time_block("correct_caption"):
        for video_id in edited_ids:
            avhub.correct_caption(video_id, "joint", "A door.", reviewer="script", segment="segment1", project=project)
    with time_block("correct a sound"):
        for video_id in edited_ids:
            correct_sounds(project, video_id, 1)
    with time_block("estimate with corrections"):
        assert avhub.estimate(project, models="gemini").videos == len(edited_ids)


def measure_long_record(root, scale, time_block):
    """One record of 24 segments (six minutes) and 20 questions, in which a quarter of the sounds are corrected."""
    (video_id,) = make_project(root, 1)
    with open_project(root, write=True) as project:
        annotation = make_annotation(video_id, duration=360 * scale, segments=24 * scale, questions=20, has_shots=True)
        project.annotations.save_annotation(video_id, annotation, recipe_version=None)
    correct_sounds(root, video_id, 6 * scale)
    with time_block("show a long record with corrections"):
        assert avhub.show(video_id, root).excluded
    with time_block("correct_caption of a long record"):
        avhub.correct_caption(video_id, "summary", "A door.", reviewer="script", project=root)


def measure_external_benchmarks(root, scale, time_block):
    """2,000 questions of Daily-Omni's format, and 30 captions of UGC-VideoCap's."""
    options = ["A. A bell", "B. A horn", "C. A dog", "D. Rain"]
    rows = [
        {"Question": f"What is sound {index}?", "Choice": options, "Answer": "ABCD"[index % 4], "Type": f"t{index % 6}"}
        | {"video_id": f"video{index // 2}", "video_duration": "60s"}
        for index in range(2000 * scale)
    ]
    (root / "qa.json").write_text(json.dumps(rows, indent=1))
    answers = [{"question_id": index, "answer": f"The answer is {'ABC'[index % 3]}."} for index in range(len(rows))]
    write_json_lines(root / "answers.jsonl", answers)
    with time_block("floor: parse the questions"):
        json.loads((root / "qa.json").read_text())
        [json.loads(line) for line in (root / "answers.jsonl").read_text().splitlines()]
    with time_block("eval qa of an external benchmark"):
        assert avhub.evaluate_qa(root / "qa.json", predictions=root / "answers.jsonl")[0].accuracy > 0
    indices = range(30 * scale)
    write_json_lines(root / "ugc.json", [{"video_id": f"v{i}", "answer": f"Dog {i} barks."} for i in indices])
    write_json_lines(root / "captions.jsonl", [{"video_id": f"v{i}", "caption": f"Cat {i} purrs."} for i in indices])
    with run_server_process(rate_caption) as (env, _), patch.dict(os.environ, env):
        arguments = {"predictions": root / "captions.jsonl", "judge": "gemini:gemini-3.8-flash", "max_cost": 100}
        with time_block("eval captions of an external benchmark"):
            assert avhub.evaluate_captions(root / "ugc.json", root, **arguments)[0].videos == len(indices)


def measure_tuning(root, scale, time_block):
    """3 videos of 16 s with the `gemini` preset, and a pilot among 300 pending videos."""
    with run_server_process(Simulation(QUESTION_RESPONDERS)) as (env, _), patch.dict(os.environ, env):
        project = start_project(root / "tuned", [make_random_story(seed, 16) for seed in range(3 * scale)])
        with time_block("floor: annotate"):
            assert avhub.annotate(project).annotated == 3 * scale
        with avhub.copy_prompt("caption_joint", project).open("a") as file:
            file.write("Be brief.")
        with time_block("estimate --redo after a prompt edit"):
            assert avhub.estimate(project, redo=True).conditional_dollars
        with time_block("annotate --redo"):
            assert avhub.annotate(project, redo=True).annotated == 3 * scale
        for record in list(avhub.iter_records(project)):
            correct_sounds(project, record.id, 1)
        with time_block("annotate after corrections"):
            assert avhub.annotate(project).rewritten == 3 * scale
        (project := root / "pilot").mkdir()
        populate_project(project, 300 * scale)
        (project / "avhub.toml").write_text(DEFAULT_SETTINGS)
        avhub.annotate(project, redo=True, videos="000001.mp4", max_cost=100)
        with time_block("annotate --sample 1"):
            assert avhub.annotate(project, redo=True, sample=1, max_cost=100).annotated == 1
        with time_block("estimate --redo of all"):
            assert avhub.estimate(project, redo=True).dollars


def measure_start_up(root):
    make_project(root, 4)
    avhub.pack(root)
    figures = {}
    for arguments in ("--help", "prompt", "show clip1.mp4", "estimate --models gemini", "diff dataset dataset"):
        start_seconds = get_cpu_seconds()
        subprocess.run([sys.executable, "-m", "avhub", *arguments.split()], cwd=root, check=True, capture_output=True)
        figures[arguments] = round(get_cpu_seconds() - start_seconds, 2)
    return figures


def correct_sounds(root, video_id, count):
    """Relabel every fourth sound of `video_id`, up to `count`, as the review page does."""
    with open_project(root) as project:
        for sound in project.annotations.get(video_id).sounds[::4][:count]:
            values, target = {"label": "zither music", "heard_as": "zither music"}, create_item_reference(sound)
            record_submission(
                project, video_id, ItemSubmission(kind="sound", reviewer="script", target=target, values=values)
            )


def rate_caption(call):
    return {"visual": 3, "audio": 2, "details": 4}


def write_json_lines(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


GROUPS = (
    measure_many_inputs,
    measure_long_video,
    measure_many_records,
    measure_long_record,
    measure_external_benchmarks,
    measure_tuning,
)
