"""Derives a part's text configs and tables from the records in its media shards.

The validator derives them the same way, and compares the result with a dataset's actual files.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from itertools import starmap
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic_core import from_json, to_json

from avdc_schema.arrow import to_arrow_schema
from avdc_schema.columns import iter_column_members
from avdc_schema.manifest import FORMAT_VERSION, VIDEOS_TABLE, DatasetFile
from builders.rows import TABLES, Fields, iter_config_rows, iter_table_rows
from builders.writer import tar
from builders.writer.hashing_writer import HashingWriter, open_hashing_writer
from builders.writer.install import commit_temporary_file, stage_file
from builders.writer.layout import get_shard_path, get_table_path
from builders.writer.shards import ShardMember, WrittenShard

_ARROW_BATCH_ROW_COUNT = 2_000
"""The row count per conversion to Arrow. Rows use many times more memory as Python objects."""
_PARQUET_THREAD_COUNT = 2


class PartBuilder:
    def __init__(self, write_tar_bytes: Callable[[str, bytes], object], format_version: int = FORMAT_VERSION) -> None:
        """`write_tar_bytes` receives a config name and the next bytes of that config's tar file."""
        self._write_tar_bytes, self._format_version = write_tar_bytes, format_version
        self.counts: Counter[str] = Counter()
        self._rows: dict[str, list[Fields]] = {table: [] for table in TABLES}
        self._batches: dict[str, list[pa.RecordBatch]] = {table: [] for table in TABLES}

    def add_record(self, content: bytes, shard: str, member: ShardMember, fingerprint: bytes | None) -> None:
        """Add the rows of one record. `content` is its JSON as stored in `shard`."""
        record = from_json(content, cache_strings="keys")
        for config, key, row in iter_config_rows(record):
            members = (f"{key}.json", to_json(row)), *iter_column_members(config, key, row, self._format_version)
            self._write_tar_bytes(config, b"".join(starmap(tar.build_member, members)))
            self.counts[config] += 1
        video = {name: record[name] for name in TABLES[VIDEOS_TABLE].model_fields if name in record} | member._asdict()
        video |= {"segments": len(record["segments"]), "questions": len(record["questions"])}
        video |= {"name": record["source"]["name"], "shard": shard, "fingerprint": fingerprint}
        video["captions"] = sum(any(part["captions"].values()) for part in (record, *record["segments"]))
        for table, rows in [(VIDEOS_TABLE, [video]), *iter_table_rows(record)]:
            self._rows[table] += rows
            if len(self._rows[table]) >= _ARROW_BATCH_ROW_COUNT:
                self._flush_rows(table)

    def build_table(self, table: str) -> pa.Table:
        self._flush_rows(table)
        return pa.Table.from_batches(self._batches[table])

    def _flush_rows(self, table: str) -> None:
        rows = pa.array(self._rows[table], pa.struct(get_table_schema(table, self._format_version)))
        self._batches[table].append(pa.RecordBatch.from_struct_array(rows))
        self._rows[table].clear()


def write_part(
    staging_directory: Path, shards: Iterable[tuple[Path, WrittenShard]], fingerprints: Mapping[str, bytes | None]
) -> list[DatasetFile]:
    """Write the files of the part that consists of `shards`. A config or table without rows has no file."""
    outputs: dict[str, HashingWriter] = {}

    def write_tar_bytes(config: str, content: bytes) -> None:
        if config not in outputs:
            outputs[config] = stack.enter_context(open_hashing_writer(staging_directory))
        outputs[config].write(content)

    with ExitStack() as stack:
        part = PartBuilder(write_tar_bytes)
        for shard_path, shard in shards:
            with shard_path.open("rb") as stream:
                for member in shard.members:
                    stream.seek(member.record_offset)
                    part.add_record(stream.read(member.record_size), shard.file.path, member, fingerprints[member.id])
        files = []
        for config, output in outputs.items():
            output.write(tar.END_OF_ARCHIVE)
            sha256 = output.finalize_digest()
            files.append(_describe_part_file(shard.file, output.size, sha256, part.counts[config], config=config))
            commit_temporary_file(output.file, staging_directory, files[-1].path)
    tables = {name: table for name in TABLES if (table := part.build_table(name))}
    with ThreadPoolExecutor(_PARQUET_THREAD_COUNT) as executor:
        for name, content in zip(tables, executor.map(_encode_parquet, tables.values()), strict=True):
            sha256 = hashlib.sha256(content).hexdigest()
            files.append(_describe_part_file(shard.file, len(content), sha256, len(tables[name]), table=name))
            stage_file(staging_directory, files[-1].path, content)
    return files


@cache
def get_table_schema(table: str, format_version: int = FORMAT_VERSION) -> pa.Schema:
    return pa.schema(_replace_json_with_string(pa.struct(to_arrow_schema(TABLES[table], format_version))))


def _replace_json_with_string(data_type: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(data_type):
        return pa.struct([(field.name, _replace_json_with_string(field.type)) for field in data_type])
    return pa.string() if data_type == pa.json_() else data_type


def _encode_parquet(table: pa.Table) -> bytes:
    buffer = pa.BufferOutputStream()
    # Chunking by content lets the Hub's storage share the unchanged pages of a rewritten file.
    pq.write_table(
        table, buffer, compression="zstd", store_schema=False, write_statistics=False, use_content_defined_chunking=True
    )
    return bytes(buffer.getvalue())


def _describe_part_file(
    shard: DatasetFile, size: int, sha256: str, row_count: int, config: str = "", table: str = ""
) -> DatasetFile:
    assert shard.split is not None
    assert shard.part is not None
    path = (get_shard_path if config else get_table_path)(config or table, shard.split, shard.part, sha256)
    return shard.replace(
        path=path, size=size, sha256=sha256, config=config or None, table=table or None, rows=row_count
    )
