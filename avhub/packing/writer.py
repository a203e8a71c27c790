"""Incremental build of the data files: only those whose inputs changed are written.

Each video has an input digest over everything that determines its sample, computed without parsing the annotation.
A shard's cache key is the digest of its videos' input digests, and a part's key is the digest of its shards'
checksums. A file that is cached under its key is neither read nor written.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from avdc_schema import SCHEMA_VERSION, SPLITS, Split
from avdc_schema.errors import InputError, ProjectError
from avdc_schema.manifest import FORMAT_VERSION, DatasetFile
from avdc_schema.support.hashing import compute_digest
from avdc_schema.support.progress import Progress
from avhub.packing.artifact_cache import ArtifactCache
from avhub.packing.jobs import PartJob, ShardJob, ShardSample, pack_part, pack_shard, write_spool_file
from avhub.packing.links import require_linkable_videos
from avhub.packing.media_resolver import MediaFailure, MediaResolver, format_failures
from avhub.packing.preview import PREVIEW_VIDEO_COUNT, PreviewSample, write_preview
from avhub.project.project import Project
from avhub.workers.pool import WorkerPool, map_unordered
from builders.writer.layout import SampleSize, ShardAssignment, assign_shards
from builders.writer.shards import WrittenShard
from cards.statistics import Statistics

WRITER_VERSION = 2
"""Increment when the same project would produce different data files or statistics, to invalidate the cache."""
COPY_STATISTICS_VERSION = 2
"""Increment when only the statistics of misaligned copies change. Only shards that contain a copy are rewritten."""

_WORKER_START_BYTES = 500_000_000
"""The media bytes that can be packed in the time that a worker takes to start and import its modules."""
_TEXT_COST_FACTOR = 30
"""A byte of a record takes about this many times as long to pack as a byte of media."""

logger = logging.getLogger(__name__)


class _VideoInputs(NamedTuple):
    split: Split
    text_bytes: int
    input_digest: str


class _ShardPlan(NamedTuple):
    assignment: ShardAssignment
    video_ids: tuple[str, ...]
    media_bytes: int
    text_bytes: int


@dataclass(frozen=True)
class WriteResult:
    files: list[DatasetFile]
    keys: list[str]
    statistics: Statistics
    failures: list[MediaFailure]
    """Videos that were excluded because their media is unavailable."""
    video_sizes: dict[Split, list[int]]
    """The byte size of each MP4, in row order."""
    preview: DatasetFile | None


class DataWriter:
    def __init__(self, project: Project, cache: ArtifactCache, pool: WorkerPool, progress: Progress) -> None:
        self._project, self._cache, self._pool, self._progress = project, cache, pool, progress
        self._settings = project.settings.dataset
        self._resolver = MediaResolver(project, cache, pool, progress)
        self._decisions = project.decisions.get_decisions_by_video()
        self._videos: dict[str, _VideoInputs] = {}
        has_links = self._settings.media == "links"
        self._variant = "links" if has_links else self._settings.rendition
        self._omitted_copy_count = 0
        for video in project.packing.iter_packable_videos():
            if has_links and video.derived_from:
                self._omitted_copy_count += 1
                continue
            copy_version = [COPY_STATISTICS_VERSION] if video.derived_from else []
            inputs = [*video, self._settings.metadata_columns, self._decisions.get(video.id), *copy_version]
            self._videos[video.id] = _VideoInputs(video.split, video.annotation_size, compute_digest(inputs))

    def write(self) -> WriteResult:
        if not self._videos:
            raise ProjectError(
                "Nothing to pack: no video is annotated and passes the filters. Run `avhub status` for the reasons."
            )
        if self._variant == "links":
            require_linkable_videos(self._project, self._cache, self._videos)
        if self._omitted_copy_count:
            logger.warning('media = "links" omits %d misaligned copies, which have no URL.', self._omitted_copy_count)
        plans, missing_keys = self._plan_shards()
        logger.debug("Reusing %d of %d shards", len(plans) - len(missing_keys), len(plans))
        jobs = (self._create_shard_job(key, plans[key]) for key in missing_keys)
        job_sizes = [plans[key].media_bytes + _TEXT_COST_FACTOR * plans[key].text_bytes for key in missing_keys]
        for completed_count, (job, packed_shard) in enumerate(self._run_jobs(pack_shard, jobs, job_sizes), 1):
            self._cache.put_shard(job.key, packed_shard)
            job.spool_path.unlink()
            self._progress("Writing shards", completed_count, len(missing_keys))

        shards = {key: self._cache.shards[key].shard for key in plans}
        statistics = Statistics()
        shards_by_part = defaultdict(list)
        for key, plan in plans.items():
            statistics.merge_statistics(self._cache.shards[key].statistics)
            shards_by_part[plan.assignment.split, plan.assignment.part].append(shards[key])
        parts = {
            compute_digest([WRITER_VERSION, [shard.file for shard in part_shards]]): part_shards
            for part_shards in shards_by_part.values()
        }
        self._write_parts(parts)

        files = [shard.file for shard in shards.values()] + [
            file for key in parts for file in self._cache.files_by_part_key[key]
        ]
        video_sizes: dict[Split, list[int]] = defaultdict(list)
        for key in sorted(plans, key=lambda key: shards[key].file.path):
            video_sizes[plans[key].assignment.split] += [member.size for member in shards[key].members]
        preview_key, preview = self._write_preview(list(shards.values()))
        failures = list(self._resolver.failures.values())
        return WriteResult(files, [*plans, *parts, preview_key], statistics, failures, video_sizes, preview)

    def _write_preview(self, shards: list[WrittenShard]) -> tuple[str, DatasetFile | None]:
        """Write the preview of the first split of `shards` unless it is cached, and return its cache key and file."""
        cache = self._cache
        split = next(split for split in SPLITS if any(shard.file.split == split for shard in shards))
        candidates = ((shard, member) for shard in shards if shard.file.split == split for member in shard.members)
        members = list(islice(candidates, PREVIEW_VIDEO_COUNT))
        checksums = [(member.sha256, member.record_sha256) for _, member in members]
        key = compute_digest([WRITER_VERSION, "preview", checksums])
        if self._variant == "links":
            return key, None
        if key not in cache.files_by_part_key or not all(map(cache.find_valid_path, cache.files_by_part_key[key])):
            samples = [
                PreviewSample(self._get_shard_path(shard), member, self._project.get_media_directory(member.id))
                for shard, member in members
            ]
            write_files = partial(write_preview, cache.staging_directory, split, samples)
            needs_decoder = any(sample.needs_excerpt for sample in samples)
            cache.put_part(key, self._pool.submit(write_files).result() if needs_decoder else write_files())
        return key, next(iter(cache.files_by_part_key[key]), None)

    def _get_shard_path(self, shard: WrittenShard) -> Path:
        return self._cache.find_valid_path(shard.file) or self._cache.dataset_directory / shard.file.path

    def _plan_shards(self) -> tuple[dict[str, _ShardPlan], list[str]]:
        """Return the shard plans by cache key, and the keys that are not cached, whose media is then resolved."""
        repository, resolver, cache = self._project.packing, self._resolver, self._cache
        layout = self._variant, self._settings.shard_size
        existing_assignments, sizes = repository.get_assignments(*layout)
        resolver.resolve_media(video_id for video_id in self._videos if video_id not in existing_assignments)
        while True:
            self._exclude_failures()
            sizes |= {video_id: media.size for video_id, media in resolver.media_by_video.items()}
            sample_sizes = [
                SampleSize(video_id, video.split, sizes[video_id], video.text_bytes)
                for video_id, video in self._videos.items()
            ]
            assignments = assign_shards(sample_sizes, existing_assignments, self._settings.shard_size)
            plans = self._group_by_cache_key(assignments, sample_sizes)
            missing_keys = [
                key
                for key in plans
                if not (key in cache.shards and cache.find_valid_path(cache.shards[key].shard.file))
            ]
            resolver.resolve_media(video_id for key in missing_keys for video_id in plans[key].video_ids)
            if resolver.failures.keys().isdisjoint(self._videos):
                if assignments != existing_assignments:
                    repository.replace_assignments(*layout, assignments, sizes)
                return plans, missing_keys

    def _exclude_failures(self) -> None:
        """Skip videos without media. Raise `InputError` if any of them is already packed, or if no video remains."""
        if not (failures := self._resolver.failures):
            return
        packed_ids = {member.id for packed in self._cache.shards.values() for member in packed.shard.members}
        if not packed_ids.isdisjoint(failures) or failures.keys() >= self._videos.keys():
            raise InputError(f"Nothing was packed: {format_failures(failures.values())}")
        self._videos = {video_id: video for video_id, video in self._videos.items() if video_id not in failures}

    def _group_by_cache_key(
        self, assignments: dict[str, ShardAssignment], samples: list[SampleSize]
    ) -> dict[str, _ShardPlan]:
        samples_by_shard = defaultdict(list)
        for sample in samples:
            samples_by_shard[assignments[sample.id]].append(sample)
        versions = [WRITER_VERSION, FORMAT_VERSION, SCHEMA_VERSION, self._variant]
        plans = {}
        for assignment, shard_samples in sorted(samples_by_shard.items()):
            video_ids, _, media_sizes, text_sizes = zip(*shard_samples, strict=True)
            key = compute_digest(
                [versions, assignment, [self._videos[video_id].input_digest for video_id in video_ids]]
            )
            plans[key] = _ShardPlan(assignment, video_ids, sum(media_sizes), sum(text_sizes))
        return plans

    def _run_jobs[Job, Result](
        self, function: Callable[[Job], Result], jobs: Iterable[Job], job_sizes: list[int]
    ) -> Iterator[tuple[Job, Result]]:
        """Yield each of `jobs` with its result. They run in this process unless workers would finish them sooner."""
        if sum(job_sizes) - max(job_sizes, default=0) < _WORKER_START_BYTES:
            return ((job, function(job)) for job in jobs)
        return ((job, future.result()) for job, future in map_unordered(self._pool, function, jobs))

    def _create_shard_job(self, key: str, plan: _ShardPlan) -> ShardJob:
        spool_path = write_spool_file(self._iter_samples(plan), self._project.scratch_directory / f"shard-{key}")
        return ShardJob(key, self._cache.staging_directory, plan.assignment, self._settings.rendition, spool_path)

    def _iter_samples(self, plan: _ShardPlan) -> Iterator[ShardSample]:
        for video in filter(None, map(self._project.videos.get, plan.video_ids)):
            yield ShardSample(
                self._resolver.get_identity(video),
                *self._project.packing.get_annotation_json(video.id),
                self._decisions.get(video.id, []),
                self._resolver.media_by_video[video.id],
            )

    def _write_parts(self, parts: dict[str, list[WrittenShard]]) -> None:
        cache = self._cache
        missing_keys = [
            key
            for key in parts
            if key not in cache.files_by_part_key or not all(map(cache.find_valid_path, cache.files_by_part_key[key]))
        ]
        logger.debug("Reusing %d of %d parts", len(parts) - len(missing_keys), len(parts))
        jobs = (self._create_part_job(key, parts[key]) for key in missing_keys)
        job_sizes = [
            _TEXT_COST_FACTOR * sum(member.record_size for shard in parts[key] for member in shard.members)
            for key in missing_keys
        ]
        for completed_count, (job, files) in enumerate(self._run_jobs(pack_part, jobs, job_sizes), 1):
            cache.put_part(job.key, files)
            self._progress("Writing tables", completed_count, len(missing_keys))

    def _create_part_job(self, key: str, shards: list[WrittenShard]) -> PartJob:
        cache, videos = self._cache, self._project.videos
        paths = [self._get_shard_path(shard) for shard in shards]
        fingerprints = {member.id: videos.get_fingerprint(member.id) for shard in shards for member in shard.members}
        return PartJob(key, cache.staging_directory, list(zip(paths, shards, strict=True)), fingerprints)
