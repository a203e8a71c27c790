"""Packs the datasets and times each loader on them."""

import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import psutil
import torch

import avhub
from avdc_media.mp4_writer import store_mp4
from avhub.storage.resolver import open_dataset
from benchmarks.loader import peers
from benchmarks.loader.floor import create_floor_loader
from benchmarks.videos import get_concatenated_video
from tests.support.datasets import pack_records
from tests.support.hub_server import run_hub_server
from tests.support.records import make_record

QUESTIONS_PER_VIDEO = 8
# Duration in seconds, count of original videos, count of `train` renditions. Each case takes several seconds.
SIZES = {"short": (15, 8, 64), "long": (120, 4, 32)}
QUICK_SIZES = {"short": (15, 2, 4)}


class Rate(NamedTuple):
    """Samples per second of wall time and of CPU time."""

    wall: float
    cpu: float


class Comparison(NamedTuple):
    avhub_rate: Rate
    peer_rates: dict[str, Rate]
    differences: dict[str, float]


def measure_loaders(scratch, quick):
    torch.set_num_threads(1)
    # For every loader alike. Workers started otherwise would spend most of a short pass importing torch.
    multiprocessing.set_start_method("fork", force=True)
    figures = {"unit": "samples a second", "workers": peers.WORKERS, "questions_per_video": QUESTIONS_PER_VIDEO}
    with run_hub_server(scratch / "hub") as hub:
        for length, (seconds, *counts) in (QUICK_SIZES if quick else SIZES).items():
            # PyAV keeps a threaded scaler for each thread, and a forked worker that inherits one hangs on it.
            with ThreadPoolExecutor(1) as executor:
                original, rendition = executor.submit(
                    _prepare_videos, seconds, scratch / f"{length}_train.mp4"
                ).result()
            directories = {
                case: _pack_dataset(scratch / f"{length}-{case}", video, seconds, count)
                for case, video, count in zip(("videos", "train"), (original, rendition), counts, strict=True)
            }
            repos = {case: f"bench/{length}-{case}" for case in directories}
            for case, repo in repos.items():
                hub.put(repo, directories[case])
            figures[length] = {"disk": _measure_cases(directories, original), "http": _measure_cases(repos, original)}
    return figures


def _prepare_videos(seconds, rendition):
    original = get_concatenated_video(seconds, (1280, 720))
    store_mp4(original, rendition, "train")
    return original, rendition


def _measure_cases(datasets, original):
    originals, renditions = datasets["videos"], datasets["train"]
    midpoint_stream, cheapest_stream = _open_stream(originals), _open_stream(originals, frame_selection="cheapest")
    videos = _compare_loaders(midpoint_stream, peers.create_video_loaders(originals))
    midpoint_floor = _measure_floor(original, midpoint_stream, _read_frame_times(midpoint_stream), videos)

    cheapest_times = _read_frame_times(cheapest_stream)
    cheapest_loaders = {"webdataset": peers.create_webdataset_loader(originals, cheapest_times)}
    cheapest = _compare_loaders(cheapest_stream, cheapest_loaders)
    cheapest_floor = _measure_floor(original, cheapest_stream, cheapest_times, videos)

    question_loaders = {"webdataset": peers.create_webdataset_question_loader(originals, QUESTIONS_PER_VIDEO)}
    questions = _compare_loaders(_open_stream(originals, view="qa"), question_loaders)
    rendition = _compare_loaders(_open_stream(renditions), peers.create_video_loaders(renditions))
    return {
        "videos": _format_figures(videos) | {"floor": midpoint_floor},
        "cheapest_frames": _format_rates(cheapest.avhub_rate, videos.peer_rates) | {"floor": cheapest_floor},
        "both_on_cheapest_frames": _format_figures(cheapest),
        "qa": _format_rates(questions.avhub_rate, questions.peer_rates),
        "train_rendition": _format_rates(rendition.avhub_rate, videos.peer_rates),
        "both_on_rendition": _format_figures(rendition),
    }


def _read_frame_times(samples):
    """Return a time within each frame of a sample. torchcodec can round a frame's start down to the previous frame."""
    sample = next(iter(peers.create_data_loader(samples)))
    return (sample["frame_times"] + 0.001).tolist()


def _measure_floor(video, samples, frame_times, comparison):
    rate, _ = _measure_rate(create_floor_loader(video, frame_times, len(samples)), len(samples))
    figures = _format_rates(rate, comparison.peer_rates)
    return {name: figures[name] for name in ("ratio", "ratio_by_cpu")}


def _open_stream(dataset, **options):
    return avhub.stream(dataset, frames=peers.FRAMES, max_side=peers.WIDTH, **options)


def _format_figures(comparison):
    return _format_rates(comparison.avhub_rate, comparison.peer_rates) | {"frame_difference": comparison.differences}


def _format_rates(avhub_rate, peer_rates):
    return {
        "avhub": round(avhub_rate.wall, 2),
        "peers": {name: round(rate.wall, 2) for name, rate in peer_rates.items()},
        "ratio": round(avhub_rate.wall / max(rate.wall for rate in peer_rates.values()), 2),
        "ratio_by_cpu": round(avhub_rate.cpu / max(rate.cpu for rate in peer_rates.values()), 2),
    }


def _compare_loaders(samples, loaders):
    avhub_rate, reference = _measure_rate(peers.create_data_loader(samples), len(samples))
    rates, differences = {}, {}
    for name, loader in loaders.items():
        rates[name], sample = _measure_rate(loader, len(samples))
        assert sample["frames"].shape == reference["frames"].shape, name
        assert abs(len(sample["audio"]) - len(reference["audio"])) < 1600, name
        differences[name] = round((sample["frames"].float() - reference["frames"]).abs().mean().item(), 2)
    return Comparison(avhub_rate, rates, differences)


def _measure_rate(loader, expected):
    started, start_cpu_seconds, count = time.perf_counter(), _get_cpu_seconds(), 0
    for sample in loader:  # noqa: B007 - the last one is compared
        count, finished = count + 1, time.perf_counter()
    assert count == expected, f"{count} samples of {expected}"
    return Rate(count / (finished - started), count / (_get_cpu_seconds() - start_cpu_seconds)), sample


def _get_cpu_seconds():
    """Return the CPU time of this process and of its running and terminated children."""
    return sum(sum(process.cpu_times()[:4]) for process in (psutil.Process(), *psutil.Process().children()))


def _pack_dataset(directory, video, seconds, count):
    """Pack two shards of equal length, so that loaders that distribute whole shards use both workers."""
    size = {"duration": float(seconds), "segments": seconds // 15, "questions": QUESTIONS_PER_VIDEO, "words": 40}
    records = [make_record(f"video{number}", width=1280, height=720, **size) for number in range(count)]
    sample_bytes = video.stat().st_size + len(records[0].model_dump_json())
    dataset = pack_records(
        directory, [(record, video) for record in records], shard_size=int(sample_bytes * (count / 2 + 0.5))
    )
    assert [shard.rows for shard in open_dataset(dataset).manifest.get_shards()] == [count // 2] * 2
    return dataset
