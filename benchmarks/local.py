"""Times `avhub annotate` with the `local` preset on the test videos, beside the same command of a baseline commit.

Both use this interpreter and its libraries, and run one after the other, each in a new project. The figures include
imports and model loading, but no download.

- `cpu_seconds`: of the driver and all workers.
- `peak_gb`: the largest sum of their resident memory, sampled ten times per second.
- `has_tagger`: whether the default tagger could be downloaded, and so ran. The baseline has none.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

from huggingface_hub import snapshot_download

import avhub
from benchmarks.scale import get_child_cpu_seconds, measure_process, start_avhub
from benchmarks.videos import get_test_media_directory
from generation.local.registry import TAGGER
from generation.local.tagger_download import download_tagger

BASELINE_COMMIT = "df24205"
QUICK_CLIPS = ("dog_closeup.mp4", "friday_dialogue.mp4", "highway_dashcam.mp4")
REPOSITORY = Path(__file__).parents[1]
_PRINT_PRESET = "from generation.local.registry import LOCAL_PRESET as P; print(*sum(P.values(), ()))"


def run_benchmark(scratch, quick):
    directory = get_test_media_directory() / "videos"
    videos = [directory / name for name in QUICK_CLIPS] if quick else sorted(directory.iterdir())
    has_tagger = download_tagger()
    checkouts = {"current": REPOSITORY, "baseline": extract_baseline(scratch)}
    figures = {name: measure_annotation(checkout, videos, scratch / name) for name, checkout in checkouts.items()}
    video_seconds = sum(row.duration for row in avhub.list_inputs(scratch / "current"))
    for values in figures.values():
        values["times_real_time"] = round(video_seconds / values["wall_seconds"], 2)
    return {
        "video_seconds": round(video_seconds),
        "has_tagger": has_tagger,
        **figures,
        "speedup": round(figures["baseline"]["wall_seconds"] / figures["current"]["wall_seconds"], 2),
    }


def extract_baseline(scratch):
    archive = scratch / "baseline.tar"
    if subprocess.run(["git", "archive", "--output", archive, BASELINE_COMMIT], cwd=REPOSITORY).returncode:
        sys.exit(f"This benchmark needs a clone of the repository that contains commit {BASELINE_COMMIT}.")
    shutil.unpack_archive(archive, scratch / BASELINE_COMMIT)
    return scratch / BASELINE_COMMIT


def measure_annotation(checkout, videos, project):
    """Add `videos` to the new `project` with the code in `checkout`, and return the figures of `annotate`."""
    project.mkdir()
    with mock.patch.dict(os.environ, PYTHONPATH=str(checkout)):
        names = subprocess.check_output([sys.executable, "-c", _PRINT_PRESET], cwd=project, text=True).split()
        for model in {name.partition(":")[2] for name in names} - {TAGGER}:
            snapshot_download(model, allow_patterns=["*.json", "*.txt", "*.model", "model.safetensors"])
        measure_process(start_avhub(project, "add", *(str(video.absolute()) for video in videos)))
        start_cpu_seconds = get_child_cpu_seconds()
        figures = measure_process(start_avhub(project, "annotate"))
    return {
        "wall_seconds": figures["seconds"],
        "cpu_seconds": round(get_child_cpu_seconds() - start_cpu_seconds, 1),
        "peak_gb": round(figures["peak_mb"] / 1000, 2),
    }
