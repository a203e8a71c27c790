"""Expands files, directories, manifests and URLs into input entries."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from avdc_schema.errors import InputError
from avhub.file_identity import has_video_suffix, is_url, to_display_path
from avhub.ingest.entry import InputEntry
from avhub.ingest.manifest import read_manifest
from avhub.ingest.manifest_fields import merge_entries
from avhub.ingest.video_pages import read_info_file, skip_partial_downloads
from avhub.media_jobs.archives import is_archive
from avhub.media_jobs.download import get_file_name, list_remote_directory, redact_url
from avhub.project.project import SETTINGS_NAME, STATE_NAME
from avhub.tabular import is_manifest

_MAX_EXAMPLES_PER_SUFFIX = 3
_PROJECT_FILE_NAMES = {SETTINGS_NAME, "card.md", "dataset", "prompts"}


type SourceLike = str | os.PathLike[str]


@dataclass(frozen=True)
class DiscoveredInputs:
    entries: list[InputEntry]
    failures: list[str]
    notes: list[str] = field(default_factory=list)


def find_inputs(sources: Sequence[SourceLike]) -> DiscoveredInputs:
    """Return the entries of all `sources`, merged by location and range. Raise `InputError` if every source fails."""
    entries: dict[str, InputEntry] = {}
    failures = []
    notes: list[str] = []
    for source in sources:
        try:
            for entry in discover_inputs(source, notes):
                if earlier := entries.get(entry.key):
                    entries[entry.key], conflicts = merge_entries(earlier, entry)
                    notes += [
                        f"{entry.display_location} is listed more than once: {conflict}." for conflict in conflicts
                    ]
                else:
                    entries[entry.key] = entry
        except InputError as error:
            failures.append(str(error))
    if failures and not entries:
        raise InputError(" ".join(failures))
    return DiscoveredInputs(list(entries.values()), failures, notes)


def discover_inputs(source: SourceLike, notes: list[str] | None = None) -> list[InputEntry]:
    """Return the entries of `source` in a deterministic order, or raise `InputError` if there are none.

    Append a message to `notes` for files and rows that are skipped.
    """
    skipped_names: list[str] = []
    messages: list[str] = []
    argument = os.fspath(source)
    if argument.startswith("file://"):
        argument = unquote(argument.removeprefix("file://"))
    location = argument if is_url(argument) else os.path.abspath(os.path.expanduser(argument))
    display_name = to_display_path(redact_url(argument))
    if not is_url(location) and not os.path.exists(location):
        raise InputError(f"{display_name} does not exist. Specify a video, a directory of videos, a manifest or a URL.")
    if os.path.isdir(location):
        entries = _select_videos_or_archives(_walk_directory(location, location, set(), skipped_names), skipped_names)
    elif is_manifest(get_file_name(location)):
        entries = read_manifest(location, messages)
    elif is_url(location):
        entries = _list_url_entries(location, display_name, skipped_names)
    else:
        entries = [_create_file_entry(location, location, os.path.isfile(location))]
    if os.path.isdir(location):
        entries, skipped_names = skip_partial_downloads(entries, skipped_names, display_name, messages)
    entries = list(map(read_info_file, entries))
    messages += describe_skipped_files(display_name, skipped_names)
    if not entries:
        raise InputError(
            " ".join([f"{display_name} contains no videos (files such as .mp4, .mov, .mkv or .webm).", *messages])
        )
    if notes is not None:
        notes += messages
    return entries


def describe_skipped_files(source_name: str, file_names: list[str]) -> list[str]:
    names_by_kind: dict[str, list[str]] = {}
    for name in map(to_display_path, file_names):
        kind = "hidden" if name.startswith(".") else Path(name).suffix.lower() or "no suffix"
        names_by_kind.setdefault(kind, []).append(name)
    parts = []
    for kind, names in sorted(names_by_kind.items()):
        remaining_count = len(names) - _MAX_EXAMPLES_PER_SUFFIX
        remainder = f" and {remaining_count:,} more ({kind})" if remaining_count > 0 else ""
        parts.append(", ".join(names[:_MAX_EXAMPLES_PER_SUFFIX]) + remainder)
    return (
        [f"{source_name}: skipped files that are hidden or have no video suffix: {'; '.join(parts)}."] if parts else []
    )


def _select_file(name: str, skipped_names: list[str]) -> bool:
    """Return whether the file is added, or append `name` to `skipped_names`. Hidden system files are not reported."""
    is_hidden, is_video = name.startswith("."), has_video_suffix(name) or is_archive(name)
    if is_hidden == is_video and not name.startswith("._"):
        skipped_names.append(name)
    return is_video and not is_hidden


def _list_url_entries(url: str, display_name: str, skipped_names: list[str]) -> list[InputEntry]:
    try:
        file_urls = list_remote_directory(url)
    except InputError as error:
        raise InputError(f"{display_name} {error}.") from error
    if file_urls is None:
        return [InputEntry(location=url, origin=url)]
    names = ((file_url, get_file_name(file_url)) for file_url in sorted(file_urls))
    entries = (
        InputEntry(location=file_url, origin=url) for file_url, name in names if _select_file(name, skipped_names)
    )
    return _select_videos_or_archives(entries, skipped_names)


def _select_videos_or_archives(entries: Iterable[InputEntry], skipped_names: list[str]) -> list[InputEntry]:
    """Return the videos in `entries`, or the archives if there are none. Archives next to videos are often backups."""
    archives, videos = list[InputEntry](), list[InputEntry]()
    for entry in entries:
        (archives if is_archive(entry.location) else videos).append(entry)
    if all(entry.problem for entry in videos):
        return videos + archives
    skipped_names += (get_file_name(entry.location) for entry in archives)
    return videos


def _walk_directory(
    directory: str, origin: str, visited_paths: set[str], skipped_names: list[str]
) -> Iterator[InputEntry]:
    if (real_path := os.path.realpath(directory)) in visited_paths:
        return
    visited_paths.add(real_path)
    try:
        children = sorted(os.scandir(directory), key=lambda child: child.name)
    except OSError as error:
        yield InputEntry(
            location=directory, origin=origin, problem=f"{directory}: the directory cannot be read ({error.strerror})"
        )
        return
    is_project = any(child.name in (STATE_NAME, SETTINGS_NAME) for child in children)
    for child in children:
        child_skipped = [] if is_project and child.name in _PROJECT_FILE_NAMES else skipped_names
        # `DirEntry` needs no system call, but it raises `OSError` for a symbolic link that cannot be resolved.
        target = Path(child) if child.is_symlink() else child
        if target.is_dir():
            if not child.name.startswith("."):
                entries = _walk_directory(child.path, origin, visited_paths, child_skipped)
                is_output = child_skipped is not skipped_names  # the shards of a project are not inputs
                yield from (entry for entry in entries if not (is_output and is_archive(entry.location)))
        elif _select_file(child.name, child_skipped):
            yield _create_file_entry(child.path, origin, target.is_file())


def _create_file_entry(path: str, origin: str, is_file: bool) -> InputEntry:
    problem = None if is_file else f"{path}: not a regular file (a broken link, a pipe or a device)"
    return InputEntry(location=path, origin=origin, problem=problem)
