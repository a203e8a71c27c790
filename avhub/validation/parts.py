"""Worker job that validates one part of a dataset.

The text configs and tables are rebuilt from the records in the shards, with the code that `pack` uses. If a rebuilt
file equals the stored one, all its rows are valid. Otherwise the rows are compared to report the row and the field.
"""

import hashlib
import tarfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import ValidationError
from pydantic_core import from_json

from avdc_schema import Split
from avdc_schema.base import format_validation_error
from avdc_schema.columns import is_row_member
from avdc_schema.dataset_reader import DatasetReader
from avdc_schema.errors import DatasetError
from avdc_schema.manifest import MANIFEST_PATH, VIDEOS_TABLE, DatasetFile
from avhub.validation.problems import Problem, find_first_difference, truncate_problems
from avhub.validation.shards import check_row_count, check_shard, check_size_and_checksum, create_unreadable_problem
from builders.reader import iter_tar_members
from builders.rows import TABLES, TEXT_CONFIGS, Fields
from builders.writer.parts import PartBuilder
from builders.writer.tar import END_OF_ARCHIVE


@dataclass(frozen=True)
class PartCheckJob:
    reader: DatasetReader
    files: list[DatasetFile]
    deep: bool


class CheckedVideo(NamedTuple):
    """The fields of a video that the checks across parts use."""

    id: str
    split: Split
    group: str
    derived_from: str | None
    sha256: str
    shard: str
    row: int
    question_ids: list[str]


@dataclass
class PartCheckResult:
    problems: list[Problem] = field(default_factory=list)
    videos: list[CheckedVideo] = field(default_factory=list)
    fingerprints: dict[str, bytes] = field(default_factory=dict)


class _ExpectedPart(PartBuilder):
    """A part whose tar files are kept in memory."""

    def __init__(self, format_version: int) -> None:
        self._tars = tars = defaultdict[str, bytearray](bytearray)
        super().__init__(lambda config, content: tars[config].extend(content), format_version)

    def build_tar(self, config: str) -> bytearray:
        return self._tars[config] + END_OF_ARCHIVE

    def matches_tar(self, config: str, content: bytes) -> bool:
        """Return whether `content` equals `build_tar(config)`, which would copy hundreds of megabytes."""
        members = self._tars[config]
        return content.startswith(members) and content[len(members) :] == END_OF_ARCHIVE


def check_part(job: PartCheckJob) -> PartCheckResult:
    result, part = PartCheckResult(), _ExpectedPart(job.reader.manifest.format_version)
    for file in job.files:
        for item in check_shard(job.reader, file, job.deep) if file.config == "default" else ():
            if isinstance(item, Problem):
                result.problems.append(item)
                continue
            part.add_record(item.content, file.path, item.member, None)
            record, question_ids = item.record, [question.id for question in item.record.questions]
            location = item.member.sha256, file.path, item.row
            result.videos.append(
                CheckedVideo(record.id, record.split, record.group, record.derived_from, *location, question_ids)
            )
    # Rows of an unreadable sample are not reported as additional problems.
    is_complete = len(result.videos) == sum(file.rows or 0 for file in job.files if file.config == "default")
    for file in job.files:
        if file.config != "default":
            result.problems += _check_file(
                job.reader, file, part, is_complete or not result.problems, result.fingerprints
            )
    result.problems = truncate_problems([*result.problems, *_check_missing_files(job.files, part)])
    return result


def _check_file(
    reader: DatasetReader, file: DatasetFile, part: _ExpectedPart, is_complete: bool, fingerprints: dict[str, bytes]
) -> list[Problem]:
    try:
        with reader.open(file.path) as stream:
            content = stream.read()
    except DatasetError as error:
        return [create_unreadable_problem(reader, file, error)]
    problems = list(check_size_and_checksum(file, len(content), hashlib.sha256(content).hexdigest()))
    try:
        if file.config in TEXT_CONFIGS:
            problems += _check_tar(file, file.config, content, part, is_complete)
        elif file.table in TABLES:
            problems += _check_table(file, file.table, content, part, is_complete, fingerprints)
    except (tarfile.TarError, pa.ArrowException, OSError, ValueError) as error:
        problems.append(Problem(file.path, f"is not readable as {'tar' if file.config else 'Parquet'} ({error})"))
    return problems


def _check_tar(
    file: DatasetFile, config: str, content: bytes, part: _ExpectedPart, is_complete: bool
) -> Iterator[Problem]:
    if part.matches_tar(config, content):
        yield from check_row_count(file, part.counts[config])
        return
    rows: list[tuple[str, Fields | None]] = []
    members, columns = _split_members(content)
    expected_members, expected_columns = _split_members(part.build_tar(config))
    for row_index, (name, row) in enumerate(members):
        key = name.removesuffix(".json")
        try:
            TEXT_CONFIGS[config].model_validate_json(row)
            rows.append((key, from_json(row)))
        except ValidationError as error:
            rows.append((key, None))
            yield Problem(file.path, format_validation_error(error), row_index, key)
    expected = [(name.removesuffix(".json"), from_json(row)) for name, row in expected_members]
    yield from _compare_rows(file, rows, expected, is_complete)
    if rows == expected:
        for name in sorted(columns.keys() | expected_columns.keys()):
            if columns.get(name) != expected_columns.get(name):
                key, _, column = name.partition(".")
                yield Problem(file.path, f"{column}: the column does not match the row's json", key=key)


def _split_members(archive: bytes | bytearray) -> tuple[list[tuple[str, bytes]], dict[str, bytes]]:
    """Return the members of `archive` that are rows, and the members that are columns by name."""
    members = list(iter_tar_members(archive))
    columns = {name: value for name, value in members if not is_row_member(name)}
    return [(name, value) for name, value in members if name not in columns], columns


def _check_table(
    file: DatasetFile, name: str, content: bytes, part: _ExpectedPart, is_complete: bool, fingerprints: dict[str, bytes]
) -> Iterator[Problem]:
    table, expected_table = pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False), part.build_table(name)
    table.validate(full=True)
    types, expected_types = (
        {column.name: column.type for column in schema} for schema in (table.schema, expected_table.schema)
    )
    if difference := find_first_difference(types, expected_types, "the schema"):
        yield Problem(file.path, difference)
        return
    if name == VIDEOS_TABLE:
        # The shards do not contain the fingerprints.
        pairs = zip(table["id"].to_pylist(), table["fingerprint"].to_pylist(), strict=True)
        fingerprints |= {video_id: fingerprint for video_id, fingerprint in pairs if fingerprint}
        table, expected_table = table.drop_columns("fingerprint"), expected_table.drop_columns("fingerprint")
    if table.equals(expected_table):
        yield from check_row_count(file, len(table))
    else:
        yield from _compare_rows(file, _to_keyed_rows(table), _to_keyed_rows(expected_table), is_complete)


def _to_keyed_rows(table: pa.Table) -> list[tuple[str, Fields]]:
    keys = [column for column in ("video_id", "id") if column in table.column_names]
    return [(" ".join(str(row[key]) for key in keys), row) for row in table.to_pylist()]


def _compare_rows(
    file: DatasetFile, rows: Iterable[tuple[str, Fields | None]], expected: list[tuple[str, Fields]], is_complete: bool
) -> Iterator[Problem]:
    """Compare `rows` with `expected`. A row that is None is invalid and has already been reported."""
    expected_by_key = dict(expected)
    indices_by_key: defaultdict[str, list[int]] = defaultdict(list)
    for row_index, (key, row) in enumerate(rows):
        indices_by_key[key].append(row_index)
        if len(indices_by_key[key]) > 1:
            yield Problem(file.path, f"id: the key is a duplicate of row {indices_by_key[key][0]}", row_index, key)
        elif key not in expected_by_key:
            if is_complete:
                yield Problem(file.path, "id: no record in the shards has this row", row_index, key)
        elif row is not None and (difference := find_first_difference(row, expected_by_key[key], "the shard")):
            yield Problem(file.path, difference, row_index, key)
    yield from (
        Problem(file.path, "the row is missing, though the shards have it", key=key)
        for key in expected_by_key
        if key not in indices_by_key
    )
    if indices_by_key.keys() == expected_by_key.keys() and list(indices_by_key) != list(expected_by_key):
        yield Problem(file.path, "the rows are not in the order of the shards")
    yield from check_row_count(file, sum(map(len, indices_by_key.values())))


def _check_missing_files(files: list[DatasetFile], part: _ExpectedPart) -> Iterator[Problem]:
    missing_names = [f"config {name}" for name in +part.counts if all(file.config != name for file in files)]
    missing_names += [
        f"table {name}" for name in TABLES if part.build_table(name) and all(file.table != name for file in files)
    ]
    for description in missing_names:
        yield Problem(
            MANIFEST_PATH, f"files: part {files[0].part} of {files[0].split} has no file of the {description}"
        )
