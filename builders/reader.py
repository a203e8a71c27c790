"""Reading records, text rows and videos from a packed dataset, local or on the Hub."""

import hashlib
import io
import tarfile
from collections import defaultdict
from collections.abc import Collection, Container, Iterator
from itertools import groupby
from pathlib import Path
from typing import IO, TYPE_CHECKING

from pydantic import ValidationError
from pydantic_core import from_json

from avdc_schema import Record
from avdc_schema.base import format_validation_error
from avdc_schema.columns import is_row_member
from avdc_schema.dataset_reader import (
    DatasetReader,
    read_file,
    read_table,
    read_video_rows,
    require_media,
    verify_checksum,
)
from avdc_schema.errors import CorruptSampleError, DatasetError
from avdc_schema.manifest import FORMAT_VERSION, VIDEOS_TABLE, DatasetFile, VideoRow
from avdc_schema.support.hashing import compute_digest
from builders.rows import LIST_TABLES, TEXT_CONFIGS, VIDEO_TABLES, Fields, join_rows
from builders.writer import tar
from builders.writer.install import commit_temporary_file, open_temporary_file

if TYPE_CHECKING:
    import pyarrow as pa

_CHUNK_BYTES = 1 << 20


def read_records(
    reader: DatasetReader, split: str | None = None, ids: Collection[str] | None = None
) -> Iterator[Record]:
    """Yield the records in shard order. Only the tables are read, so no video is transferred."""
    for _, record in read_indexed_records(reader, split, ids):
        yield record


def read_indexed_records(
    reader: DatasetReader, split: str | None = None, ids: Collection[str] | None = None
) -> Iterator[tuple[VideoRow, Record]]:
    """Yield each record with its index row, which `read_video` takes."""
    requested_ids = None if ids is None else set(ids)
    for index_file in reader.manifest.get_table_parts(VIDEOS_TABLE, split):
        videos = [
            row for row in read_video_rows(reader, [index_file]) if requested_ids is None or row.id in requested_ids
        ]
        if not videos:
            continue
        tables = {
            table: _group_rows_by_video(reader, index_file, table, requested_ids)
            for table in (*VIDEO_TABLES, *LIST_TABLES)
        }
        for video in videos:
            try:
                fields = join_rows(video, {table: rows.pop(video.id, []) for table, rows in tables.items()})
                yield video, Record.model_validate(fields)
            except ValueError as error:
                error_message = (
                    format_validation_error(error)
                    if isinstance(error, ValidationError)
                    else "its table rows are inconsistent"
                )
                raise DatasetError(
                    f"{reader.name}: video {video.id}: {error_message}. Run `avhub validate` on it."
                ) from error


def read_text_rows(reader: DatasetReader, file: DatasetFile) -> Iterator[Fields]:
    """Yield the rows of one tar file of a text config, with the fields of the current format."""
    for name, view in tar.iter_members(read_file(reader, file)):
        if not is_row_member(name):
            continue
        content = bytes(view)
        if reader.manifest.format_version == FORMAT_VERSION:
            yield from_json(content)
            continue
        try:
            yield TEXT_CONFIGS[str(file.config)].model_validate_json(content).model_dump()
        except ValidationError as error:
            raise DatasetError(f"{reader.name}: {file.path}: {name}: {format_validation_error(error)}") from error


def read_content_digests(reader: DatasetReader, ids: Collection[str] | None = None) -> dict[str, str]:
    """Return a digest of each video's MP4 and record, by id. The digest is independent of the format version."""
    return {
        row.id: compute_digest([row.sha256, record.model_dump(exclude={"schema_version"})])
        for row, record in read_indexed_records(reader, ids=ids)
    }


def iter_tar_members(archive: bytes | bytearray) -> Iterator[tuple[str, bytes]]:
    with tarfile.open(fileobj=io.BytesIO(archive), mode="r:") as members:
        for member in members:
            yield member.name, bytes(archive[member.offset_data : member.offset_data + member.size])


def filter_files_by_part(files: list[DatasetFile], reference_file: DatasetFile) -> list[DatasetFile]:
    return [file for file in files if (file.split, file.part) == (reference_file.split, reference_file.part)]


def select_video_rows(table: pa.Table, video_ids: Container[str]) -> pa.Table:
    """Return the rows of `table` whose `video_id` is in `video_ids`, without converting the other columns."""
    if all(is_selected := [video_id in video_ids for video_id in table["video_id"].to_pylist()]):
        return table
    return table.filter(is_selected)


def _group_rows_by_video(
    reader: DatasetReader, index_file: DatasetFile, table: str, video_ids: Container[str] | None
) -> dict[str, list[Fields]]:
    rows = defaultdict(list)
    for file in filter_files_by_part(reader.manifest.get_table_parts(table), index_file):
        file_rows = read_table(reader, file)
        for row in (file_rows if video_ids is None else select_video_rows(file_rows, video_ids)).to_pylist():
            rows[row.pop("video_id")].append(row)
    return rows


def get_video_path(video_id: str) -> str:
    return f"videos/{video_id}.mp4"


def unpack_videos(
    reader: DatasetReader, directory: Path, split: str | None = None, skip: Collection[str] = ()
) -> Iterator[tuple[Record, str]]:
    """Write each video whose id is not in `skip` under `directory`, and yield its record and relative path.

    Each shard is read sequentially in one request, with bounded memory.
    """
    require_media(reader)
    (directory / "videos").mkdir(exist_ok=True)
    rows = read_video_rows(reader, reader.manifest.get_table_parts(VIDEOS_TABLE, split))
    for shard, shard_rows in groupby((row for row in rows if row.id not in skip), key=lambda row: row.shard):
        with reader.open(shard) as stream:
            position = 0
            for row in shard_rows:
                name, record_json = f"{reader.name}: {shard}: {row.id}", io.BytesIO()
                with open_temporary_file(directory) as video:
                    verify_checksum(_copy_range(stream, row.offset - position, row.size, video), row.sha256, name)
                    gap_size = row.record_offset - row.offset - row.size
                    verify_checksum(
                        _copy_range(stream, gap_size, row.record_size, record_json), row.record_sha256, name
                    )
                    try:
                        record = Record.model_validate_json(record_json.getvalue())
                    except ValueError as error:
                        raise CorruptSampleError(f"{name} has an invalid record. Run `avhub validate`.") from error
                    # Unlike `row.id`, `record.id` is validated to be a safe file name.
                    commit_temporary_file(video, directory, get_video_path(record.id))
                position = row.record_offset + row.record_size
                yield record, get_video_path(record.id)


def _copy_range(stream: IO[bytes], skip_size: int, size: int, destination: IO[bytes]) -> str:
    """Discard `skip_size` bytes of `stream`, copy the next `size` to `destination`, and return their SHA-256."""
    for _ in _iter_chunks(stream, skip_size):
        pass
    digest = hashlib.sha256()
    for chunk in _iter_chunks(stream, size):
        digest.update(chunk)
        destination.write(chunk)
    return digest.hexdigest()


def _iter_chunks(stream: IO[bytes], size: int) -> Iterator[bytes]:
    while size > 0 and (chunk := stream.read(min(size, _CHUNK_BYTES))):
        size -= len(chunk)
        yield chunk
