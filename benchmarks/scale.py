"""Every command on 10,000 and on 100,000 videos.

The videos are copies of one two-second clip, made distinct by a few bytes, so that what is measured is avhub's
bookkeeping and not decoding. Each has a generated record of full size (10 segments, 20 questions, about 30 kB), put
straight into the project's state. Every command is the real program in a process of its own. Memory is the largest
sum of the resident sizes of that process and its workers, sampled ten times a second. CPU time includes the workers
too. `publish` uploads to the loopback Hub of the tests. `diff` compares that release with the project after 1% of its
videos were corrected.
The full run needs 50 GB of disk and 25 GB of memory for the Hub; `--quick` takes 1,000 and 10,000 videos.
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import httpx2
import psutil

from avdc_media.scan import scan_video
from avdc_schema import Annotation
from avhub.file_identity import SourceFile
from avhub.ingest.entry import InputEntry
from avhub.ingest.registration import InputRegistry
from avhub.media_jobs.scan import ScannedFile
from avhub.project.project import open_project
from generation.provenance import compute_recipe_version
from tests.support.clips import make_clip
from tests.support.hub_server import run_hub_server
from tests.support.records import make_annotation

DISTINCT_ANNOTATION_COUNT = 500
REVIEW_REQUESTS = (
    "info",
    "totals",
    "videos",
    "videos?text=bicycle+river",
    "videos?split=test&facet=sound:off_screen",
    "overview",
)


def run_benchmark(scratch, quick):
    figures = {}
    for video_count in (1_000, 10_000) if quick else (10_000, 100_000):
        figures[str(video_count)] = measure_commands(scratch / "project", video_count)
        shutil.rmtree(scratch / "project")
    return figures


def measure_commands(root, video_count):
    populate_project(root, video_count)
    figures = {}

    def time_command(name, *arguments):
        cpu_seconds = get_child_cpu_seconds()
        figures[name] = measure_process(start_avhub(root, *arguments))
        figures[name]["cpu_seconds"] = round(get_child_cpu_seconds() - cpu_seconds, 2)
        print(video_count, name, figures[name], file=sys.stderr)

    time_command("status", "status")
    time_command("list", "list", "--json")
    time_command("pack", "pack")
    time_command("build_with_nothing_to_do", "build", "videos")
    time_command("validate", "validate", "dataset")
    figures["review"] = measure_review_server(root)
    print(video_count, "review", figures["review"], file=sys.stderr)
    with run_hub_server(root / "hf_home"):
        time_command("publish", "publish", "--version", "1.0.0")
        correct_annotations(root, video_count // 100)
        time_command("pack_after_correcting", "pack")
        time_command("diff", "diff", "org/scale@v1.0.0", "dataset")
    figures["dataset_gb"] = round(sum(file.stat().st_size for file in (root / "dataset").rglob("*.*")) / 1e9, 2)
    return figures


def populate_project(root, video_count):
    clip = make_clip(root / "clip.mp4")
    content, scan = clip.read_bytes(), scan_video(clip, root)
    (root / "videos").mkdir()
    (root / "avhub.toml").write_text('[dataset]\nrepo = "org/scale"\nlicense = "cc0-1.0"\n')
    size = {"duration": scan.duration, "segments": 10, "questions": 20, "words": 12}
    annotation_bodies = [
        make_annotation(f"wording{n}x", **size).model_dump_json() for n in range(DISTINCT_ANNOTATION_COUNT)
    ]
    with open_project(root, write=True, create=True) as project, project.open_transaction():
        version = compute_recipe_version(project.settings, project.prompts_directory)
        for number in range(video_count):
            path = root / "videos" / f"{number:06d}.mp4"
            path.write_bytes(content + b"\0\0\0\x10free" + number.to_bytes(8))
            file = SourceFile.read(path)
            entry = InputEntry(location=str(path), origin=str(path.parent))
            InputRegistry(project).record_video(entry, ScannedFile(file, replace(scan, fingerprint=b"")))
            project.get_media_directory(file.video_id).mkdir(parents=True)
            body = annotation_bodies[number % DISTINCT_ANNOTATION_COUNT].replace(
                f"wording{number % DISTINCT_ANNOTATION_COUNT}x", file.video_id
            )
            project.annotations.save_annotation(
                file.video_id, Annotation.model_validate_json(body), recipe_version=version
            )
        split = "CASE position % 20 WHEN 0 THEN 'test' WHEN 1 THEN 'validation' ELSE 'train' END"
        project.db.execute(f"UPDATE videos SET compared = 1, group_id = id, split = {split}")


def correct_annotations(root, video_count):
    with open_project(root, write=True) as project, project.open_transaction():
        for video in list(islice(project.videos.iter_by_state(), video_count)):
            corrected = project.annotations.get(video.id).replace(summary=hashlib.sha256(video.id.encode()).hexdigest())
            project.annotations.save_annotation(video.id, corrected, recipe_version=video.recipe_version)


def measure_review_server(root):
    """Time two starts of the review server. The first builds the search index."""
    figures = {}
    for start_name in ("first_start", "next_start"):
        process = start_avhub(root, "review", "--port", "0")
        try:
            figures[start_name] = measure_process(process, until=lambda output: "http://" in output)
            with httpx2.Client(follow_redirects=True, timeout=600) as client:
                url = re.search(r"http://\S+", read_stderr(process))[0]
                client.get(url).raise_for_status()
                latencies = [
                    client.get(httpx2.URL(url).join(f"/api/{path}")).raise_for_status().elapsed
                    for path in REVIEW_REQUESTS
                ]
            figures["slowest_request_seconds"] = round(max(latencies).total_seconds(), 2)
        finally:
            process.terminate()
            process.wait()
    return figures


def start_avhub(root, *arguments):
    log = tempfile.TemporaryFile("a+")  # noqa: SIM115 - read after the process has ended
    command = [sys.executable, "-m", "avhub", *arguments]
    process = psutil.Popen(command, cwd=root, stdout=subprocess.DEVNULL, stderr=log)
    process.log = log
    return process


def get_child_cpu_seconds():
    times = os.times()
    return times.children_user + times.children_system


def read_stderr(process):
    process.log.seek(0)
    return process.log.read()


def measure_process(process, until=lambda output: False):
    start_time, peak = time.perf_counter(), 0
    while not until(read_stderr(process)):
        with suppress(psutil.Error):
            peak = max(peak, sum(member.memory_info().rss for member in (process, *process.children(recursive=True))))
        with suppress(psutil.TimeoutExpired):
            if process.wait(0.1):
                raise SystemExit(read_stderr(process))
            break
    return {"seconds": round(time.perf_counter() - start_time, 2), "peak_mb": round(peak / 1e6)}
