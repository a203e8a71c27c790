"""Factories of small datasets. They run the real `pack` in process, because starting workers would dominate."""

import random
from pathlib import Path
from unittest import mock

from avdc_media.types import Scan
from avdc_schema import Annotation
from avhub.api.pack import pack
from avhub.api.validate import validate
from avhub.file_identity import SourceFile
from avhub.project.project import open_project
from avhub.state.videos import ProjectVideo
from avhub.workers.pool import WorkerPool
from tests.support.clips import make_clip
from tests.support.records import make_record

SPLITS = ("train", "train", "train", "train", "validation", "test")


def make_dataset(directory, videos=6, *, splits=SPLITS, shard_size="1GB", version=None, repo=None, **annotation):
    """Create a project of two-second clips `video0`, `video1`, ... and return its packed `dataset/`.

    `annotation` is passed to `make_annotation`. A `shard_size` of 1 gives one shard per video.
    """
    samples = [
        (
            make_record(f"video{index}", split=splits[index % len(splits)], **annotation),
            make_clip(
                Path(directory) / "videos" / f"video{index}.mp4", seed=index, sound=annotation.get("has_audio", True)
            ),
        )
        for index in range(videos)
    ]
    return pack_records(directory, samples, shard_size=shard_size, version=version, repo=repo)


def make_random_samples(directory, numbers, *, size=10_000, split="train", **annotation):
    """Create samples whose video files are random bytes, for tests that do not decode."""
    (directory / "videos").mkdir(parents=True, exist_ok=True)
    paths = {number: directory / "videos" / f"video{number}.mp4" for number in numbers}
    for path in paths.values():
        path.write_bytes(random.Random(path.name).randbytes(size))
    return [(make_record(path.stem, split=split, **annotation), path) for path in paths.values()]


def pack_records(directory, samples, *, shard_size="1GB", **options):
    """Pack `(Record, MP4 path)` pairs without remuxing and return `dataset/`. `options` are passed to `pack`."""
    with open_project(directory, write=True, create=True) as project:
        project.save_options({"dataset": {"shard_size": shard_size, "license": "cc-by-4.0"}})
    add_records(directory, samples)
    pack_in_process(directory, **options)
    return Path(directory) / "dataset"


def add_records(directory, samples, fingerprints=None):
    """Insert annotated videos without decoding them. A record with an existing id replaces its annotation."""
    with open_project(directory, write=True, create=True) as project:
        project.db.execute("PRAGMA synchronous = OFF")
        for record, path in samples:
            if not project.videos.get(record.id):
                project.videos.insert_video(
                    _create_project_video(record, Path(path), (fingerprints or {}).get(record.id, b""))
                )
            annotation = Annotation(**{name: getattr(record, name) for name in Annotation.model_fields})
            project.annotations.save_annotation(record.id, annotation, recipe_version=None)
        project.db.execute("UPDATE videos SET compared = 1")


def pack_in_process(directory, **options):
    """Call `pack` with its jobs in this process. Remuxing requires real workers."""
    with mock.patch("avhub.api.pack.start_workers", start_in_process_workers):
        return pack(directory, **options)


def validate_in_process(target, **options):
    with mock.patch("avhub.api.validate.start_workers", start_in_process_workers):
        return validate(target, **options)


def start_in_process_workers(ray=None, share_gpus=False):
    return WorkerPool([_InProcessWorker()])


class _InProcessWorker:
    def run(self, call):
        function, args, kwargs = call
        return function(*args, **kwargs)

    def stop(self):
        pass


def _create_project_video(record, path, fingerprint):
    scan = Scan(record.duration, record.width, record.height, record.has_audio, (), None, 0.0, fingerprint, "copy")
    return ProjectVideo(
        id=record.id,
        file=SourceFile.read(path.resolve()),
        source=record.source,
        scan=scan,
        derived_from=record.derived_from,
        group=record.group,
        split=record.split,
    )
