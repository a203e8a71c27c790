"""Worker jobs that write one shard or one part."""

import pickle
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from avdc_media.types import Rendition
from avdc_schema import Annotation, Identity, Question, Record
from avdc_schema.errors import InputError
from avdc_schema.manifest import DatasetFile
from avhub.corrections.apply import build_reviewed_annotation
from avhub.corrections.decisions import Decision
from avhub.file_identity import SourceFile
from builders.writer.layout import ShardAssignment
from builders.writer.shards import MediaLocation, WrittenShard, write_shard
from cards.statistics import Statistics

_CARD_OUTCOMES = ("withheld_texts", "pairs_with_")
_QUESTIONS_ADAPTER = TypeAdapter(list[Question], config={"defer_build": True})


@dataclass(frozen=True)
class ShardSample:
    """The inputs of one sample. The JSON is parsed in the worker."""

    identity: Identity
    annotation_json: str
    dropped_questions_json: str
    decisions: list[Decision]
    media: SourceFile | MediaLocation


@dataclass(frozen=True)
class ShardJob:
    key: str
    staging_directory: Path
    assignment: ShardAssignment
    rendition: Rendition
    spool_path: Path
    """The file from `write_spool_file`. The annotations of all queued jobs would exceed the driver's memory."""


@dataclass(frozen=True)
class PackedShard:
    shard: WrittenShard
    rendition: Rendition
    statistics: Statistics


@dataclass(frozen=True)
class PartJob:
    key: str
    staging_directory: Path
    shards: list[tuple[Path, WrittenShard]]
    fingerprints: dict[str, bytes]


def pack_shard(job: ShardJob) -> PackedShard:
    statistics = Statistics()
    return PackedShard(
        write_shard(job.staging_directory, job.assignment, _iter_records(_read_spool_file(job.spool_path), statistics)),
        job.rendition,
        statistics,
    )


def pack_part(job: PartJob) -> list[DatasetFile]:
    # A worker that writes only shards does not import Arrow.
    from builders.writer.parts import write_part

    return write_part(job.staging_directory, job.shards, job.fingerprints)


def write_spool_file(samples: Iterable[ShardSample], path: Path) -> Path:
    with path.open("wb") as file:
        for sample in samples:
            pickle.dump(sample, file)
    return path


def _read_spool_file(path: Path) -> Iterator[ShardSample]:
    with path.open("rb") as file:
        while file.peek(1):
            yield pickle.load(file)


def _iter_records(samples: Iterable[ShardSample], statistics: Statistics) -> Iterator[tuple[Record, MediaLocation]]:
    for sample in samples:
        annotation = Annotation.model_validate_json(sample.annotation_json)
        outcomes: Counter[str] = Counter()
        if sample.decisions or any(item.review or item.find_order_problem() for item in annotation.questions):
            reviewed = build_reviewed_annotation(annotation, sample.decisions)
            record, outcomes = Record.from_parts(sample.identity, reviewed.annotation), reviewed.count_outcomes()
        else:
            # Both parts are validated, and the condition above checked the only further rule of `Record`.
            record = Record.model_construct(**vars(sample.identity), **vars(annotation))
        dropped_questions = _QUESTIONS_ADAPTER.validate_json(sample.dropped_questions_json)
        statistics.add_record(record, dropped_questions, outcomes["rejected"], outcomes["withheld"])
        statistics.totals.update({name: count for name, count in outcomes.items() if name.startswith(_CARD_OUTCOMES)})
        if isinstance(file := sample.media, MediaLocation):
            yield record, file
            continue
        yield record, MediaLocation(file.path, file.size, file.sha256, trusted=True)
        # The copy skips the checksum, so the stat signature must also match after it.
        if not file.has_same_stat_signature():
            raise InputError(f"{file.path} changed while it was being packed. Run the command again.")
