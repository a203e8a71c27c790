"""Checksums and stat signatures of source files, and the stored form of their paths."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from avdc_schema.errors import InputError
from avdc_schema.support.hashing import compute_file_sha256

VIDEO_SUFFIXES = tuple(
    f".{suffix}"
    for suffix in (
        *("mp4", "m4v", "mov", "qt", "mkv", "webm", "avi", "divx", "wmv", "asf", "flv", "f4v", "3gp", "3g2"),
        *("mpg", "mpeg", "mpe", "vob", "mod", "ts", "mts", "m2ts", "m2t", "mxf", "dv", "ogv", "ogg", "ogm", "rmvb"),
    )
)


def get_stat_signature(path: Path | str) -> str | None:
    """Return the size, mtime and ctime of `path`, or None if it is missing. Programs cannot reset the ctime."""
    try:
        stat = os.stat(path)  # noqa: PTH116 - also accepts str, which is faster
    except OSError:
        return None
    return f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"


@dataclass(frozen=True, slots=True)
class SourceFile:
    """The path, size, stat signature (`stamp`) and checksum of a file at the time when it was read."""

    path: Path
    size: int
    stamp: str
    sha256: str

    @classmethod
    def read(cls, path: Path) -> Self:
        stamp = get_stat_signature(path)
        size, sha256 = path.stat().st_size, compute_file_sha256(path)
        if stamp is None or stamp != get_stat_signature(path):
            raise InputError("the file changed while it was being read. Add it again once it is complete")
        return cls(path, size, stamp, sha256)

    @property
    def video_id(self) -> str:
        return self.sha256[:16]

    def has_same_stat_signature(self) -> bool:
        """Return True if the file is unchanged. After False, only a new checksum shows whether the content changed."""
        return get_stat_signature(self.path) == self.stamp


def is_url(location: str) -> bool:
    return "://" in location


def to_stored_location(root: Path, location: str | Path) -> bytes:
    """Encode a URL or an absolute path. Paths inside `root` become relative, so that the project can be moved."""
    text = str(location).removeprefix(f"{root}{os.sep}")
    return text.encode(errors="surrogateescape") if is_url(text) else os.fsencode(text)


def from_stored_location(root: Path, stored: bytes) -> str:
    location = os.fsdecode(stored)
    return location if is_url(location) else os.path.join(root, location)  # noqa: PTH118 - ten times as fast


def get_media_directory(state_directory: Path, video_id: str) -> Path:
    return Path(_format_media_directory(state_directory, video_id))


def has_media_directory(state_directory: Path, video_id: str) -> bool:
    return os.path.isdir(_format_media_directory(state_directory, video_id))  # noqa: PTH112 - four times as fast


def _format_media_directory(state_directory: Path, video_id: str) -> str:
    return f"{state_directory}/media/{video_id[:2]}/{video_id}"


def to_display_path(location: str | Path) -> str:
    """Return `location` with bytes that are not UTF-8 replaced, so that it can be written to JSON or a terminal."""
    return str(location).encode(errors="surrogateescape").decode(errors="replace")


def has_video_suffix(name: str) -> bool:
    return name.lower().endswith(VIDEO_SUFFIXES)
