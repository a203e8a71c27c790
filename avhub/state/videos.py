"""The `videos` table: one row for each distinct file content."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from avdc_media.types import Scan
from avdc_schema import Identity, Source, Split
from avhub.file_identity import SourceFile, from_stored_location, to_stored_location
from avhub.state.database import open_transaction
from avhub.tabular import normalize_column_name

VideoState = Literal["added", "annotated", "rejected", "failed"]

_SCAN_ADAPTER = TypeAdapter(Scan)
_PAGE_ROW_COUNT = 1000


@dataclass(frozen=True, slots=True, kw_only=True)
class ProjectVideo:
    id: str
    file: SourceFile
    source: Source
    scan: Scan
    """The scan result, loaded without its fingerprint; `VideoRepository.get_fingerprint` returns it."""
    derived_from: str | None = None
    audio_source_id: str | None = None
    """The id of the video whose audio was mixed into this one."""
    requested_group: str | None = None
    requested_split: Split | None = None
    replaced_by: str | None = None
    """The id of the video that overwrote this video's only source file."""
    group: str | None = None
    split: Split | None = None
    """The assigned split. `group` and `split` are set for every annotated video."""
    state: VideoState = "added"
    reason: str | None = None
    annotation_digest: str | None = None
    """A digest that changes with the stored annotation."""
    annotation_size: int = 0
    """The length of the annotation's JSON, in characters."""
    recipe_version: str | None = None

    def to_identity(self) -> Identity:
        return Identity.model_validate(
            {
                "id": self.id,
                "split": self.split,
                "group": self.group,
                "derived_from": self.derived_from,
                "width": self.scan.width,
                "height": self.scan.height,
                "source": self.source,
            }
        )


class CurationRow(NamedTuple):
    """The fields of a video that curation reads. Parsing a `ProjectVideo` takes ten times as long."""

    id: str
    name: str
    scan_json: str
    derived_from: str | None
    audio_source_id: str | None
    replaced_by: str | None
    recipe_version: str | None
    requested_split: Split | None
    split: Split | None
    group: str | None
    exclusion_filter: str | None
    exclusion_reason: str | None

    def parse_scan(self) -> Scan:
        return _SCAN_ADAPTER.validate_json(self.scan_json)


@dataclass(frozen=True)
class ManifestFields:
    """The stored values of a video that manifest rows can set. `group` and `split` are the requested ones."""

    source: Source
    columns: dict[str, Any]
    group: str | None
    split: Split | None


@dataclass(frozen=True)
class VideoRepository:
    db: sqlite3.Connection
    root: Path
    published_columns: Sequence[str]

    def get(self, video_id: str) -> ProjectVideo | None:
        row = self.db.execute("SELECT * FROM videos WHERE id = ?", (video_id,)).fetchone()
        return self._parse_row(row) if row else None

    def iter_by_state(self, *states: VideoState) -> Iterator[ProjectVideo]:
        """Yield the videos in `states`, or all videos, in insertion order. The caller may write while iterating."""
        return self._select_videos(f"state IN ({', '.join('?' * len(states))})" if states else "1", *states)

    def get_curation_rows(self) -> dict[str, CurationRow]:
        """Return the rows of all videos by id, in insertion order."""
        query = """
            SELECT id, source ->> 'name', scan, derived_from, borrows_from, replaced_by, recipe_version, asked_split,
                split, group_id, excluded_by, exclusion
            FROM videos ORDER BY position
        """
        return {row.id: row for row in map(CurationRow._make, self.db.execute(query))}

    def get_source_location(self, video_id: str) -> tuple[bytes, str] | None:
        """Return the stored location and the stat signature of the source file of `video_id`."""
        row = self.db.execute("SELECT file, stamp FROM videos WHERE id = ?", (video_id,)).fetchone()
        return (row[0], row[1]) if row else None

    def iter_derived_videos(self, video_id: str) -> Iterator[ProjectVideo]:
        """Yield the copies that were derived from `video_id` or contain its audio."""
        return self._select_videos("? IN (derived_from, borrows_from)", video_id)

    def iter_videos_by_source_name(self, name: str) -> Iterator[ProjectVideo]:
        """Yield the videos whose source name or source id equals `name`."""
        return self._select_videos("? IN (source ->> 'name', source ->> 'id')", name)

    def iter_split_conflicts(self) -> Iterator[ProjectVideo]:
        """Yield the annotated videos that are excluded because of a split conflict."""
        return self._select_videos("excluded_by = 'split conflict' AND outcome = 'annotated'")

    def iter_pending_rescans(self) -> Iterator[ProjectVideo]:
        return self._select_videos("id IN (SELECT video_id FROM pending_rescans)")

    def list_pending_videos(
        self,
        *,
        limit: int | None = None,
        retry_failed: bool = False,
        redo_version: str | None = None,
        include_imported: bool = False,
    ) -> list[ProjectVideo]:
        """Return the videos that `annotate` would process. Misaligned copies follow their parents and are omitted.

        With `redo_version`, select the videos with a different recipe version instead of the new ones.
        Requeued videos come last, so that they block no others.
        """
        condition = (
            "excluded_by IS NULL AND derived_from IS NULL AND ((? AND outcome = 'added') OR (? AND outcome = 'failed')"
            " OR recipe_version != ? OR (? AND outcome = 'annotated' AND recipe_version IS NULL))"
            " AND (outcome = 'added' AND outcome_reason IS NOT NULL) = ?"
        )
        parameters = redo_version is None, retry_failed, redo_version, include_imported
        batches = (self._select_videos(condition, *parameters, is_requeued) for is_requeued in (False, True))
        return list(islice(chain.from_iterable(batches), limit))

    def count_new_videos(self) -> int:
        """Return the number of videos that await annotation, misaligned copies excluded."""
        query = "SELECT count(*) FROM videos WHERE state = 'added' AND derived_from IS NULL"
        return int(self.db.execute(query).fetchone()[0])

    def get_ids(self, state: VideoState | None = None) -> set[str]:
        """Return the ids of the videos in `state`, or of all videos."""
        return {row[0] for row in self.db.execute("SELECT id FROM videos WHERE ?1 IS NULL OR state = ?1", (state,))}

    def get_annotation_digests(self) -> dict[str, str]:
        return dict(self.db.execute("SELECT id, annotation_digest FROM videos WHERE annotation_digest NOT NULL"))

    def get_exclusion_reasons(self) -> dict[str, str]:
        return dict(self.db.execute("SELECT id, exclusion FROM videos WHERE exclusion NOT NULL"))

    def get_split(self, video_id: str) -> Split | None:
        split: Split | None = self.db.execute("SELECT split FROM videos WHERE id = ?", (video_id,)).fetchone()[0]
        return split

    def is_rejected_by_verifier(self, video_id: str) -> bool:
        query = "SELECT 1 FROM videos WHERE id = ? AND outcome = 'rejected'"
        return self.db.execute(query, (video_id,)).fetchone() is not None

    def has_manifest_column(self, name: str) -> bool:
        query = "SELECT 1 FROM videos, json_each(manifest_columns) WHERE key = ?"
        return self.db.execute(query, (normalize_column_name(name),)).fetchone() is not None

    def get_manifest_fields(self, video_id: str) -> ManifestFields:
        query = "SELECT source, manifest_columns, asked_group, asked_split FROM videos WHERE id = ?"
        source, columns, group, split = self.db.execute(query, (video_id,)).fetchone()
        return ManifestFields(Source.model_validate_json(source), from_json(columns or "{}"), group, split)

    def save_manifest_fields(self, video_id: str, fields: ManifestFields) -> None:
        self.db.execute(
            "UPDATE videos SET source = ?, manifest_columns = ?, asked_group = ?, asked_split = ? WHERE id = ?",
            (fields.source.model_dump_json(), to_json(fields.columns).decode(), fields.group, fields.split, video_id),
        )

    def update_source(self, video_id: str, fields: Mapping[str, str | float | None]) -> None:
        """Set the named `fields` of the video's stored `Source`."""
        self.db.executemany(
            "UPDATE videos SET source = json_set(source, ?, ?) WHERE id = ?",
            [(f"$.{name}", value, video_id) for name, value in fields.items()],
        )

    def set_clip_source(self, video_id: str, source_id: str) -> None:
        self.db.execute("UPDATE videos SET clip_of = ? WHERE id = ?", (source_id, video_id))

    def set_recipe_version(self, video_id: str, recipe_version: str | None) -> None:
        self.db.execute("UPDATE videos SET recipe_version = ? WHERE id = ?", (recipe_version, video_id))

    def requeue_failed_videos(self, video_ids: Iterable[str]) -> None:
        """Reset the failed videos in `video_ids` to pending.

        They keep `outcome_reason`, which marks them as requeued.
        """
        statement = "UPDATE videos SET outcome = 'added' WHERE id = ? AND outcome = 'failed'"
        with open_transaction(self.db):
            self.db.executemany(statement, ((video_id,) for video_id in video_ids))

    def delete_video(self, video_id: str) -> None:
        self.db.execute("DELETE FROM videos WHERE id = ?", (video_id,))

    def _select_videos(self, condition: str, *values: object) -> Iterator[ProjectVideo]:
        query = f"SELECT * FROM videos WHERE position > ? AND ({condition}) ORDER BY position LIMIT {_PAGE_ROW_COUNT}"
        position = 0
        while rows := self.db.execute(query, (position, *values)).fetchall():
            yield from map(self._parse_row, rows)
            position = rows[-1]["position"]

    def insert_video(self, video: ProjectVideo) -> None:
        columns = {
            "id": video.id,
            "file": to_stored_location(self.root, video.file.path),
            "size": video.file.size,
            "stamp": video.file.stamp,
            "sha256": video.file.sha256,
            "source": video.source.model_dump_json(),
            "scan": _SCAN_ADAPTER.dump_json(replace(video.scan, fingerprint=b"")).decode(),
            "duration": video.scan.duration,
            "derived_from": video.derived_from,
            "borrows_from": video.audio_source_id,
            "asked_group": video.requested_group,
            "asked_split": video.requested_split,
            "compared": video.group is not None,
            "group_id": video.group,
            "split": video.split,
        }
        with open_transaction(self.db):
            placeholders = ", ".join(f":{name}" for name in columns)
            self.db.execute(f"INSERT INTO videos ({', '.join(columns)}) VALUES ({placeholders})", columns)
            self.db.execute("INSERT INTO fingerprints VALUES (?, ?)", (video.id, video.scan.fingerprint))

    def update_location(self, video_id: str, file: SourceFile) -> None:
        self.db.execute(
            "UPDATE videos SET file = ?, size = ?, stamp = ?, replaced_by = NULL WHERE id = ?",
            (to_stored_location(self.root, file.path), file.size, file.stamp, video_id),
        )

    def update_scan(self, video_id: str, scan: Scan) -> None:
        """Replace the stored scan of `video_id` with `scan`, except for its fingerprint."""
        self.db.execute(
            "UPDATE videos SET scan = ?, duration = ? WHERE id = ?",
            (_SCAN_ADAPTER.dump_json(replace(scan, fingerprint=b"")).decode(), scan.duration, video_id),
        )

    def update_timeline_fingerprint(self, video_id: str, fingerprint: bytes) -> None:
        """Store the `fingerprint` of the corrected timeline of `video_id`, and delete results of the old timeline."""
        self.db.execute("UPDATE fingerprints SET fingerprint = ? WHERE video_id = ?", (fingerprint, video_id))
        self.db.execute("UPDATE videos SET compared = 0 WHERE id = ?", (video_id,))
        # Cache keys identify media by video id, so these entries would be returned for the corrected media.
        self.db.execute("DELETE FROM measures WHERE video_id = ?", (video_id,))
        self.db.execute("DELETE FROM results WHERE video_id = ?", (video_id,))

    def delete_renditions(self, video_id: str) -> None:
        self.db.execute("DELETE FROM renditions WHERE video_id = ?", (video_id,))

    def mark_video_rescanned(self, video_id: str) -> None:
        self.db.execute("DELETE FROM pending_rescans WHERE video_id = ?", (video_id,))

    def mark_failed(self, video_id: str, reason: str) -> None:
        """Mark `video_id` as failed with `reason`, unless it is annotated.

        An annotated video keeps its annotation and stays in the dataset.
        """
        self.db.execute(
            "UPDATE videos SET outcome = 'failed', outcome_reason = ? WHERE id = ? AND outcome != 'annotated'",
            (reason, video_id),
        )

    def get_fingerprint(self, video_id: str) -> bytes:
        row = self.db.execute("SELECT fingerprint FROM fingerprints WHERE video_id = ?", (video_id,)).fetchone()
        return bytes(row["fingerprint"])

    def _parse_source(self, row: sqlite3.Row) -> Source:
        source = Source.model_validate_json(row["source"])
        if not (self.published_columns and row["manifest_columns"]):
            return source
        columns = from_json(row["manifest_columns"])
        published = {
            name: columns[key] for name in self.published_columns if (key := normalize_column_name(name)) in columns
        }
        return source.replace(metadata=source.metadata | published)

    def _parse_row(self, row: sqlite3.Row) -> ProjectVideo:
        return ProjectVideo(
            id=row["id"],
            file=SourceFile(
                Path(from_stored_location(self.root, row["file"])), row["size"], row["stamp"], row["sha256"]
            ),
            source=self._parse_source(row),
            scan=_SCAN_ADAPTER.validate_json(row["scan"]),
            derived_from=row["derived_from"],
            audio_source_id=row["borrows_from"],
            requested_group=row["asked_group"],
            requested_split=row["asked_split"],
            replaced_by=row["replaced_by"],
            group=row["group_id"],
            split=row["split"],
            state=row["state"],
            reason=row["reason"],
            annotation_digest=row["annotation_digest"],
            annotation_size=row["annotation_size"],
            recipe_version=row["recipe_version"],
        )
