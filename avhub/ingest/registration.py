"""Records the outcome of each input, and tracks files that were copied, moved or overwritten."""

import logging
import shutil
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path, PurePath

from avdc_media.errors import MediaError, UnsuitableError
from avdc_schema import Source
from avdc_schema.errors import WorkerError
from avdc_schema.support.progress import Progress
from avhub.failures import get_video_failure_reason
from avhub.file_identity import (
    from_stored_location,
    get_stat_signature,
    has_media_directory,
    is_url,
    to_display_path,
    to_stored_location,
)
from avhub.ingest.discovery import describe_skipped_files
from avhub.ingest.entry import InputEntry
from avhub.ingest.manifest_fields import store_manifest_fields
from avhub.ingest.splitting import SplitOutcome, SplitRequest, iter_split_outcomes
from avhub.ingest.video_pages import apply_page_fields, create_downloader
from avhub.media_jobs.archives import is_archive
from avhub.media_jobs.download import get_file_name, redact_url
from avhub.media_jobs.downloader import Downloader
from avhub.media_jobs.scan import ScannedFile, scan_input
from avhub.media_jobs.split import ClipLength, InputPart, PartFile, SplitResult, remove_part_suffix
from avhub.project.project import Project
from avhub.state.inputs import InputSplit, InputStatus, ProblemState
from avhub.state.removals import REMOVED_REASON
from avhub.state.videos import ProjectVideo
from avhub.workers.factory import start_workers
from avhub.workers.pool import WorkerDiedError, map_ordered

logger = logging.getLogger(__name__)

_MAX_END_ERROR_SECONDS = 0.11  # the cutter moves a bound to a frame by up to 0.1 s


@dataclass(frozen=True)
class InputRegistry:
    project: Project
    conflicts: list[str] = field(default_factory=list)
    """A message for each stored value that a manifest row replaced or cleared, and for omitted content."""
    cookies: str | None = field(default=None, repr=False)
    """The content of the cookie file for video sites."""

    @cached_property
    def downloader(self) -> Downloader:
        return create_downloader(self.project, self.cookies)

    def register_entries(
        self,
        entries: Collection[InputEntry],
        *,
        retry_failed: bool,
        restore: bool,
        clip_length: ClipLength | None = None,
        ray: str | None,
        progress: Progress,
    ) -> set[str]:
        """Scan the new and changed `entries`, record all of them, and return the keys that added a new video."""
        pending, requests = self._record_unchanged_entries(entries, retry_failed, restore, clip_length)
        input_count, new_keys = len(pending) + len(requests), set()
        logger.debug("Reading %d of %d inputs", input_count, len(entries))
        with start_workers(ray) as pool:
            scan_location = partial(
                scan_input,
                self.project.state_directory,
                self.project.scratch_directory,
                download=self.downloader.download,
            )
            for completed_count, (location, scan_future) in enumerate(map_ordered(pool, scan_location, pending)):
                progress("Reading videos", completed_count, input_count)
                if self.record_scan_result(pending[location], scan_future, restore=restore):
                    new_keys.add(pending[location].key)
                self.downloader.delete_media(location)
            progress("Reading videos", len(pending), input_count)
            outcomes = iter_split_outcomes(self.project, pool, self.downloader, requests)
            for completed_count, outcome in enumerate(outcomes, len(pending) + 1):
                new_keys |= self._record_split_outcome(outcome, restore)
                self.downloader.delete_media(outcome.request.entries[0].location)
                progress("Reading videos", completed_count, input_count)
        self._merge_copies_in_order(self.list_parts(entry for entry in entries if entry.columns is not None))
        return new_keys

    def get_status(self, entry: InputEntry) -> InputStatus | None:
        return self.project.inputs.get_status(self._get_input_key(entry))

    def list_parts(self, entries: Iterable[InputEntry]) -> list[InputEntry]:
        """Return `entries`, with each archive and each video that `--clip` cut replaced by its recorded parts."""
        return [part for part, _ in self.iter_part_statuses(entries)]

    def iter_part_statuses(self, entries: Iterable[InputEntry]) -> Iterator[tuple[InputEntry, InputStatus | None]]:
        """Yield each entry of `list_parts` with its status."""
        for entry in entries:
            if (status := self.get_status(entry)) or not (parts := self._list_stored_parts(entry)):
                yield entry, status
            else:
                yield from ((part, self.get_status(part)) for part in parts)

    def record_scan_result(self, entry: InputEntry, scan_future: Future[ScannedFile], *, restore: bool = False) -> bool:
        """Record the result or the exception of `scan_future`, and return whether a new video was added."""
        if isinstance(error := scan_future.exception(), Exception):
            self._record_error(entry, error)
            return False
        return self.record_video(entry, scan_future.result(), restore=restore)

    def record_video(self, entry: InputEntry, scanned_file: ScannedFile, *, restore: bool = False) -> bool:
        """Record `entry` as an input with the content of `scanned_file`, and return whether that content is new."""
        page = self.downloader.get_page(entry.location)
        project, file, name = self.project, scanned_file.file, (page and page.id) or _get_source_name(entry)
        content_id = scanned_file.clip_id or file.video_id
        video_id = project.inputs.find_video_id(content_id, file.sha256, PurePath(name).stem) or content_id
        signature = file.stamp if file.path == Path(entry.location) else _get_location_signature(entry.location)
        with project.open_transaction():
            is_removed, split = project.removals.is_removed(video_id), project.removals.get_removed_split(video_id)
            if is_removed and restore:
                video_id = content_id
            if video_id != content_id:
                shutil.rmtree(project.get_media_directory(content_id), ignore_errors=True)
            if is_removed and not restore:
                self._save_status(entry, InputStatus(signature, video_id, "rejected", REMOVED_REASON))
                shutil.rmtree(project.get_media_directory(video_id), ignore_errors=True)
                return False
            existing = project.videos.get(video_id)
            self._save_status(entry, InputStatus(signature, video_id))
            if existing is None:
                source = Source(name=name, url=entry.public_url)
                video = ProjectVideo(
                    id=video_id, file=file, source=source, scan=scanned_file.scan, requested_split=split
                )
                project.videos.insert_video(video)
                if is_removed:
                    project.removals.mark_video_restored(video_id)
            elif existing.file.sha256 == file.sha256 and (
                existing.replaced_by or not existing.file.has_same_stat_signature()
            ):
                project.videos.update_location(video_id, file)
                if file.path != existing.file.path:
                    project.videos.update_source(video_id, {"name": name})
                    project.inputs.delete_inputs(
                        filter(self._is_location_missing, project.inputs.get_fields_by_location(video_id))
                    )
            if entry.part.start is not None and (existing is None or existing.source.start is None):
                project.videos.update_source(video_id, _get_source_range(entry.part, scanned_file))
            if scanned_file.source_id:
                project.videos.set_clip_source(video_id, scanned_file.source_id)
            self._merge_manifest_fields(entry, video_id)
        return existing is None

    def _record_unchanged_entries(
        self, entries: Collection[InputEntry], retry_failed: bool, restore: bool, clip_length: ClipLength | None
    ) -> tuple[dict[str, InputEntry], list[SplitRequest]]:
        """Record the `entries` that need no scan.

        Return the entries to scan by location, and the entries to split first.
        """
        pending, requests = dict[str, InputEntry](), dict[tuple[str, bool], SplitRequest]()
        with self.project.open_transaction():
            self._delete_stale_problems(entries)
            whole_input, split_keys = InputPart(), self.project.inputs.get_split_locations()
            for entry in entries:
                if entry.problem:
                    self._record_problem(entry, "failed", entry.problem, is_permanent=False)
                    continue
                has_range, key = entry.part != whole_input, self._get_input_key(entry)
                split = self.project.inputs.get_split(key) if key in split_keys else None
                # An input keeps its stored clip length, so that a later `add` does not also add the uncut video.
                stored_length = ClipLength(*split.clip_length) if split and split.clip_length else None
                length = None if has_range else clip_length or stored_length
                parts = self.list_parts([entry]) if split else [entry]
                must_cut = length != stored_length if split else self._exceeds_clip_length(entry, length)
                if not (must_cut or any(self._needs_scan(part, retry_failed, restore) for part in parts)):
                    # Only manifest rows, info files and video pages have fields to merge.
                    for part in parts if entry.columns is not None or entry.page or is_url(entry.location) else ():
                        if (status := self.get_status(part)) and status.state is None and status.video_id:
                            self._merge_manifest_fields(part, status.video_id)
                elif has_range or length or is_archive(entry.location):
                    requests.setdefault((entry.location, has_range), SplitRequest([], length)).entries.append(entry)
                else:
                    pending[entry.location] = entry
        return pending, list(requests.values())

    def _needs_scan(self, entry: InputEntry, retry_failed: bool, restore: bool) -> bool:
        status = self.get_status(entry)
        return (
            status is None
            or (retry_failed and status.state == "failed")
            or (restore and status.reason == REMOVED_REASON)
            or not self._is_status_current(entry, status)
        )

    def _exceeds_clip_length(self, entry: InputEntry, length: ClipLength | None) -> bool:
        status = self.get_status(entry) if length else None
        video = self.project.videos.get(status.video_id or "") if status else None
        return bool(length and video and video.scan.duration > length.max_seconds)

    def _list_stored_parts(self, entry: InputEntry) -> list[InputEntry]:
        split = self.project.inputs.get_split(self._get_input_key(entry))
        return [replace(entry, part=InputPart(*part)) for part in split.parts] if split else []

    def _record_split_outcome(self, outcome: SplitOutcome, restore: bool) -> set[str]:
        entries = outcome.request.entries
        if isinstance(error := outcome.split_future.exception(), Exception):
            for entry in entries:
                self._record_error(entry, error)
            return set()
        if not outcome.request.has_ranges:
            entries = self._record_parts(entries[0], outcome.request.clip_length, outcome.split_future.result())
        return {
            entry.key
            for entry in entries
            if self.record_scan_result(entry, outcome.scan_futures[entry.part], restore=restore)
        }

    def _record_parts(self, entry: InputEntry, length: ClipLength | None, result: SplitResult) -> list[InputEntry]:
        """Store and return the parts of `entry` in `result`, replacing the earlier parts of the same video."""
        inputs, key, name = self.project.inputs, self._get_input_key(entry), entry.display_location
        self.conflicts.extend(describe_skipped_files(name, result.skipped_names))
        self.conflicts.extend(f"{name}: {note}." for note in result.notes)
        if not result.files:
            self._record_problem(entry, "failed", "the archive contains no videos", is_permanent=True)
            return []
        replacement_ids = {
            part.member: file.video_id or "uncut" for part, file in result.files.items() if isinstance(file, PartFile)
        }
        with self.project.open_transaction():
            stale_entries = [old for old in (entry, *self._list_stored_parts(entry)) if old.part not in result.files]
            if replaced_count := sum(
                inputs.replace_input(self._get_input_key(old), replacement_ids.get(old.part.member))
                for old in stale_entries
                if old is entry or old.part.member in replacement_ids
            ):
                self.conflicts.append(f"{name} is cut anew. Earlier videos of it are excluded: {replaced_count:,}.")
            if InputPart() in result.files:
                inputs.delete_split(key)
            else:
                inputs.save_split(key, InputSplit(length, list(result.files)))
        return [replace(entry, part=part) for part in result.files]

    def _record_error(self, entry: InputEntry, error: Exception) -> None:
        if isinstance(error, UnsuitableError):
            self._record_problem(entry, "rejected", str(error), is_permanent=True)
        else:
            is_permanent = isinstance(error, MediaError | WorkerError) and not isinstance(error, WorkerDiedError)
            self._record_problem(entry, "failed", get_video_failure_reason(error, entry.key), is_permanent=is_permanent)

    def _is_status_current(self, entry: InputEntry, status: InputStatus) -> bool:
        """Return whether the recorded `status` is still valid, so that `entry` needs no scan."""
        if status.stat_signature is None or status.stat_signature != _get_location_signature(entry.location):
            return False
        if status.state is not None:
            return True
        if not (status.video_id and (source := self.project.videos.get_source_location(status.video_id))):
            return False
        # A copy must become the video's source file if the previous one was modified or deleted.
        location, signature = source
        return (
            (location, signature) == (self._get_input_key(entry), status.stat_signature)
            or get_stat_signature(from_stored_location(self.project.root, location)) == signature
        ) and has_media_directory(self.project.state_directory, status.video_id)

    def _record_problem(self, entry: InputEntry, state: ProblemState, reason: str, *, is_permanent: bool) -> None:
        """Record a problem, which the next `add` retries unless `is_permanent`. The input keeps its video id."""
        previous = self.get_status(entry)
        signature = _get_location_signature(entry.location) if is_permanent else None
        video_id = previous.video_id if previous else None
        self._save_status(entry, InputStatus(signature, video_id, state, to_display_path(reason)))

    def _merge_manifest_fields(self, entry: InputEntry, video_id: str) -> None:
        if page := entry.page or self.downloader.get_page(entry.location):
            entry = apply_page_fields(entry, page, self.project.videos.get_manifest_fields(video_id).source)
        if entry.columns is not None:
            conflicts = store_manifest_fields(self.project, entry, self._get_input_key(entry), video_id)
            self.conflicts.extend(f"{entry.display_location} (video {video_id}): {conflict}." for conflict in conflicts)

    def _merge_copies_in_order(self, entries: Iterable[InputEntry]) -> None:
        """Merge the `entries` of identical copies again in row order.

        The first merge processes unchanged files before new files.
        """
        entries_by_video: dict[str, list[InputEntry]] = {}
        for entry in entries:
            if (status := self.get_status(entry)) and status.state is None:
                entries_by_video.setdefault(str(status.video_id), []).append(entry)
        with self.project.open_transaction():
            for video_id, copies in entries_by_video.items():
                for entry in copies if len(copies) > 1 else ():
                    store_manifest_fields(self.project, entry, self._get_input_key(entry), video_id)

    def _delete_stale_problems(self, entries: Collection[InputEntry]) -> None:
        """Delete the problems of inputs whose directory or manifest no longer lists them, or no longer exists."""
        if not (problem_origins := self.project.inputs.get_problem_origins()):
            return
        origins = {self._encode_location(origin) for origin in {entry.origin for entry in entries}}
        listed_locations = {self._get_input_key(entry) for entry in self.list_parts(entries)}
        self.project.inputs.delete_problems(
            location
            for location, origin in problem_origins.items()
            if location not in listed_locations and (origin in origins or self._is_location_missing(origin))
        )

    def _save_status(self, entry: InputEntry, status: InputStatus) -> None:
        self.project.inputs.save_status(self._get_input_key(entry), self._encode_location(entry.origin), status)

    def _is_location_missing(self, key: bytes) -> bool:
        location = from_stored_location(self.project.root, key)
        return not any(map(_get_location_signature, {location, remove_part_suffix(location)}))

    def _get_input_key(self, entry: InputEntry) -> bytes:
        return to_stored_location(self.project.root, entry.key)

    def _encode_location(self, location: str) -> bytes:
        return to_stored_location(self.project.root, redact_url(location))


def _get_location_signature(location: str) -> str | None:
    """Return the stat signature of `location`. The signature of a URL is constant, so a URL is downloaded only once."""
    return "fetched" if is_url(location) else get_stat_signature(location)


def _get_source_name(entry: InputEntry) -> str:
    return to_display_path(get_file_name(entry.part.member or entry.location))


def _get_source_range(part: InputPart, scanned_file: ScannedFile) -> dict[str, float | None]:
    """Return the time range of `part` to publish, truncated if the source ends before the requested end."""
    content_end = round((part.start or 0) + scanned_file.scan.duration, 3)
    is_shorter = part.end is None or (scanned_file.clip_id and part.end - content_end > _MAX_END_ERROR_SECONDS)
    return {"start": part.start, "end": content_end if is_shorter else part.end}
