"""Computes the difference between two versions of a dataset.

Only the table files that the two versions do not share are read. Versions in different formats share none, and are
compared by their records' content.
"""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field

from pydantic_core import to_json

from avdc_schema.dataset_reader import DatasetReader, read_table
from avdc_schema.manifest import VIDEOS_TABLE, DatasetFile
from avdc_schema.support.hashing import compute_digest
from avhub.validation.metadata import read_card_metadata
from avhub.validation.record_comparison import FieldChange
from builders.reader import read_content_digests, read_records, select_video_rows


@dataclass(frozen=True)
class IdChanges:
    """The sorted ids that were added, removed and changed."""

    added: list[str]
    removed: list[str]
    changed: list[str]

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.changed)

    def __str__(self) -> str:
        counts = [f"{len(ids):,} {kind}" for kind, ids in vars(self).items() if ids]
        return ", ".join(counts) or "no change"


@dataclass(frozen=True)
class Difference:
    """The changes from one version of a dataset to another."""

    videos: IdChanges
    """The video ids. A video counts as changed if its MP4 or its record differs."""
    questions: IdChanges
    schema_changes: list[str]
    fields: list[FieldChange] = field(default_factory=list)
    """The changed values in the records of the first changed videos."""
    metrics: dict[str, tuple[float | None, float | None]] = field(default_factory=dict)
    """Old and new counts and lengths of the differing videos; for two projects, of all videos, with yield and cost."""

    def lines(self) -> list[str]:
        return [f"Videos: {self.videos}", f"Questions: {self.questions}", *self.schema_changes]


def compare_datasets(old: DatasetReader | None, new: DatasetReader) -> Difference:
    if old and old.manifest.format_version != new.manifest.format_version:
        videos = _compare_mappings(read_content_digests(old), read_content_digests(new))
        questions = _compare_mappings(_read_question_digests(old), _read_question_digests(new))
        return Difference(videos, questions, list(_iter_schema_changes(old, new)))
    before, after = dict(_iter_video_checksums(old, new)), dict(_iter_video_checksums(new, old))
    videos = _compare_mappings(before, after)
    affected_ids = {*videos.added, *videos.removed, *videos.changed}
    common_ids = set(videos.changed)
    questions = _compare_mappings(
        dict(_iter_question_hashes(old, new, affected_ids, common_ids)),
        dict(_iter_question_hashes(new, old, affected_ids, common_ids)),
    )
    return Difference(videos, questions, list(_iter_schema_changes(old, new)) if old else [])


def _compare_mappings(before: Mapping[str, object], after: Mapping[str, object]) -> IdChanges:
    return IdChanges(
        added=sorted(key for key in after if key not in before),
        removed=sorted(key for key in before if key not in after),
        changed=sorted(key for key in after if key in before and before[key] != after[key]),
    )


def _read_question_digests(reader: DatasetReader) -> dict[str, str]:
    return {question.id: compute_digest(question) for record in read_records(reader) for question in record.questions}


def _list_unshared_files(reader: DatasetReader, other_reader: DatasetReader | None, table: str) -> list[DatasetFile]:
    shared_checksums = {file.sha256 for file in other_reader.manifest.get_table_parts(table)} if other_reader else set()
    return [file for file in reader.manifest.get_table_parts(table) if file.sha256 not in shared_checksums]


def _iter_video_checksums(
    reader: DatasetReader | None, other_reader: DatasetReader | None
) -> Iterator[tuple[str, str]]:
    if reader is None:
        return
    for file in _list_unshared_files(reader, other_reader, VIDEOS_TABLE):
        for row in read_table(reader, file, ["id", "sha256", "record_sha256"]).to_pylist():
            yield row["id"], row["sha256"] + row["record_sha256"]


def _iter_question_hashes(
    reader: DatasetReader | None, other_reader: DatasetReader | None, video_ids: Set[str], common_ids: Set[str]
) -> Iterator[tuple[str, int]]:
    """Yield the id and content hash of each question on `video_ids`. The hash is 0 outside `common_ids`."""
    if reader is None or not video_ids:
        return
    for file in _list_unshared_files(reader, other_reader, "questions"):
        table = read_table(reader, file, None if common_ids else ["id", "video_id"])
        for question_id, video_id in zip(table["id"].to_pylist(), table["video_id"].to_pylist(), strict=True):
            if video_id in video_ids and video_id not in common_ids:
                yield question_id, 0
        for batch in select_video_rows(table, common_ids).to_batches(2_000) if common_ids else ():
            yield from ((row["id"], hash(to_json(row))) for row in batch.to_pylist())


def _iter_schema_changes(old: DatasetReader, new: DatasetReader) -> Iterator[str]:
    for setting in ("format_version", "rendition", "media", "license"):
        before, after = getattr(old.manifest, setting), getattr(new.manifest, setting)
        if before != after:
            yield f"{setting.replace('_', ' ').capitalize()}: {before or 'none'} became {after or 'none'}"
    old_fields, new_fields = (
        {info.config_name: info.fields for info in read_card_metadata(reader).dataset_info} for reader in (old, new)
    )
    configs = _compare_mappings(old_fields, new_fields)
    yield from (f"Config {config} was added" for config in configs.added)
    yield from (f"Config {config} was removed" for config in configs.removed)
    for config in configs.changed:
        fields = _compare_mappings(old_fields[config], new_fields[config])
        yield from (f"Config {config}: field {path} was added" for path in fields.added)
        yield from (f"Config {config}: field {path} was removed" for path in fields.removed)
        for path in fields.changed:
            yield f"Config {config}: field {path} was {old_fields[config][path]} and is now {new_fields[config][path]}"
