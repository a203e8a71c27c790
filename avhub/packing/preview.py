"""The `preview` config: a few small videos with their captions, since the Hub's viewer cannot read large ones."""

import hashlib
import tempfile
from dataclasses import dataclass
from pathlib import Path

from pydantic_core import from_json

from avdc_media.types import AUDIO_NAME, PROXY_NAME
from avdc_schema import Split
from avdc_schema.columns import PREVIEW_CONFIG, iter_column_members
from avdc_schema.manifest import DatasetFile
from builders.rows import Fields
from builders.writer import tar
from builders.writer.install import stage_file
from builders.writer.layout import get_shard_path
from builders.writer.shards import ShardMember

PREVIEW_VIDEO_COUNT = 8
_MAX_VIDEO_BYTES = 3_000_000
"""The viewer reads 100 rows at a time, and at most 300 MB."""
_MAX_EXCERPT_SECONDS = 120


@dataclass(frozen=True)
class PreviewSample:
    shard_path: Path
    member: ShardMember
    media_directory: Path

    @property
    def needs_excerpt(self) -> bool:
        return self.member.size > _MAX_VIDEO_BYTES


def write_preview(staging_directory: Path, split: Split, samples: list[PreviewSample]) -> list[DatasetFile]:
    """Write the preview tar file of `samples` to `staging_directory`.

    The result is empty if no sample has a small video.
    """
    content, row_count = bytearray(), 0
    for sample in samples:
        member = sample.member
        record = from_json(_read_range(sample.shard_path, member.record_offset, member.record_size))
        if not sample.needs_excerpt:
            video = _read_range(sample.shard_path, member.offset, member.size)
        elif not (video := _cut_excerpt(sample.media_directory, record)):
            continue
        for name, value in ((f"{member.id}.mp4", video), *iter_column_members(PREVIEW_CONFIG, member.id, record)):
            content += tar.build_member(name, value)
        row_count += 1
    if not row_count:
        return []
    content += tar.END_OF_ARCHIVE
    sha256 = hashlib.sha256(content).hexdigest()
    path = get_shard_path(PREVIEW_CONFIG, split, 0, sha256)
    stage_file(staging_directory, path, content)
    # A file without `config`, such as a chart, is excluded from the comparison of versions.
    return [DatasetFile(path=path, size=len(content), sha256=sha256, split=split, rows=row_count)]


def _read_range(path: Path, offset: int, size: int) -> bytes:
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(size)


def _cut_excerpt(media_directory: Path, record: Fields) -> bytes:
    """Return the start of the proxy and audio in `media_directory`, or empty bytes if these files were deleted."""
    proxy_path, audio_path = media_directory / PROXY_NAME, media_directory / AUDIO_NAME if record["has_audio"] else None
    if not all(path.exists() for path in (proxy_path, audio_path) if path):
        return b""
    from avdc_media.excerpts import cut_excerpt

    with tempfile.TemporaryDirectory(prefix="avhub-") as directory:
        output_path = Path(directory, "excerpt.mp4")
        cut_excerpt(proxy_path, audio_path, 0, min(record["duration"], _MAX_EXCERPT_SECONDS), output_path)
        return output_path.read_bytes()
