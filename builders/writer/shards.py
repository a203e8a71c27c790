"""Writes one media shard: each video's MP4 followed by its record. Every byte is read once."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from avdc_schema import Record
from avdc_schema.errors import InputError
from avdc_schema.manifest import DatasetFile
from builders.writer import tar
from builders.writer.hashing_writer import HashingWriter, open_hashing_writer
from builders.writer.install import commit_temporary_file
from builders.writer.layout import ShardAssignment, get_shard_path


@dataclass(frozen=True)
class MediaLocation:
    """The location of an MP4: a complete file, or a byte range of an older shard."""

    path: Path
    size: int
    sha256: str
    offset: int = 0
    trusted: bool = False
    """Whether the caller has verified `sha256`, so that the bytes need not be hashed again."""


NO_MEDIA = MediaLocation(Path(), 0, "")
"""The media of a video in a `links` dataset. Only its record is written."""


class ShardMember(NamedTuple):
    """The offsets, sizes and checksums of a sample in its shard. The fields are those of `VideoRow`."""

    id: str
    offset: int
    size: int
    sha256: str
    record_offset: int
    record_size: int
    record_sha256: str


class WrittenShard(NamedTuple):
    file: DatasetFile
    members: list[ShardMember]


def write_shard(
    staging_directory: Path, assignment: ShardAssignment, samples: Iterable[tuple[Record, MediaLocation]]
) -> WrittenShard:
    members, copies_from_shard = [], False
    with open_hashing_writer(staging_directory) as output:
        for record, media in samples:
            offset = 0 if media == NO_MEDIA else _write_video(record, media, output)
            content = record.model_dump_json().encode()
            output.write(tar.build_padding(media.size) + tar.build_header(f"{record.id}.json", len(content)))
            digest = hashlib.sha256(content).hexdigest()
            members.append(ShardMember(record.id, offset, media.size, media.sha256, output.size, len(content), digest))
            output.write(content + tar.build_padding(len(content)))
            copies_from_shard |= media.offset > 0
        output.write(tar.END_OF_ARCHIVE)
        sha256 = output.finalize_digest()
        if copies_from_shard:
            # The older shard is about to be deleted, and may have been the only copy of these videos.
            output.file.flush()
            os.fsync(output.file.fileno())
        path = get_shard_path("default", assignment.split, assignment.shard, sha256)
        commit_temporary_file(output.file, staging_directory, path)
    file_fields = {"config": "default", "split": assignment.split, "part": assignment.part, "rows": len(members)}
    return WrittenShard(
        DatasetFile.model_validate({"path": path, "size": output.size, "sha256": sha256, **file_fields}), members
    )


def _write_video(record: Record, media: MediaLocation, output: HashingWriter) -> int:
    """Write the tar header and the bytes of the MP4, and return the offset of the bytes."""
    output.write(tar.build_header(f"{record.id}.mp4", media.size))
    offset = output.size
    if not _copy_media(media, output):
        raise InputError(
            f"{media.path} no longer contains {record.source.name} as it was annotated. "
            f"If it is a shard, delete it and pack again. If the video is lost: `avhub remove {record.id}`."
        )
    return offset


def _copy_media(media: MediaLocation, output: HashingWriter) -> bool:
    """Copy `media` to `output`. Return False if it is truncated or does not match `media.sha256`."""
    digest = None if media.trusted else hashlib.sha256()
    with media.path.open("rb") as source:
        source.seek(media.offset)
        remaining_size = media.size
        while remaining_size:
            region = output.reserve_region(remaining_size)
            if source.readinto(region) != len(region):
                return False
            if digest:
                digest.update(region)
            remaining_size -= len(region)
    return digest is None or digest.hexdigest() == media.sha256
