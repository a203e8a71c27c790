"""The `inputs` table: one row for each path or URL that was added. Locations are in their stored form, as bytes."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from pydantic_core import from_json, to_json

ProblemState = Literal["rejected", "failed"]

_HAS_PROBLEM_SQL = "(video_id IS NULL OR state = 'failed')"
# A row for each input, then for each video without one: a misaligned copy, or a video whose file was overwritten.
_LISTING_QUERY = """
    SELECT *, coalesce(input_state, iif(is_copy, 'rejected', state)) AS listed_state FROM (
        SELECT i.location, i.video_id AS input_id, i.state AS input_state, i.reason AS input_reason, EXISTS (
            SELECT 1 FROM inputs o WHERE o.video_id = i.video_id AND o.position < i.position AND o.state IS NULL
        ) AS is_copy, v.*
        FROM inputs i LEFT JOIN videos v ON v.id = i.video_id AND i.state IS NULL
        UNION ALL
        SELECT v.file, v.id, NULL, NULL, 0, v.* FROM videos v
        WHERE NOT EXISTS (SELECT 1 FROM inputs i WHERE i.video_id = v.id AND i.state IS NULL)
    ) WHERE ?1 IS NULL OR listed_state = ?1
"""


class InputStatus(NamedTuple):
    stat_signature: str | None
    """The stat signature at the last scan, or None if the next `add` must scan the input again."""
    video_id: str | None
    state: ProblemState | None = None
    """The problem state, or None if the input was scanned and is the video `video_id`."""
    reason: str | None = None


class InputSplit(NamedTuple):
    """The parts of an archive, or of a video that `--clip` cut."""

    clip_length: Sequence[float] | None
    parts: Sequence[Sequence[Any]]


@dataclass(frozen=True)
class InputRepository:
    db: sqlite3.Connection

    def get_status(self, location: bytes) -> InputStatus | None:
        query = "SELECT stamp, video_id, state, reason FROM inputs WHERE location = ?"
        row = self.db.execute(query, (location,)).fetchone()
        return InputStatus(*row) if row else None

    def save_status(self, location: bytes, origin: bytes, status: InputStatus) -> None:
        """Insert or update the input at `location`.

        If it was the last input of another video, mark that video as replaced.
        """
        previous = self.get_status(location)
        self.db.execute(
            "INSERT INTO inputs (location, origin, stamp, video_id, state, reason) VALUES (?1, ?2, ?3, ?4, ?5, ?6)"
            " ON CONFLICT (location) DO UPDATE SET origin = ?2, stamp = ?3, video_id = ?4, state = ?5, reason = ?6",
            (location, origin, *status),
        )
        if previous and previous.video_id not in (None, status.video_id):
            self.db.execute("UPDATE inputs SET fields = NULL, group_names = NULL WHERE location = ?", (location,))
            self._mark_video_replaced(previous.video_id, status.video_id)

    def replace_input(self, location: bytes, video_id: str | None) -> bool:
        """Delete an input that the video `video_id` supersedes. Return whether the input had a video."""
        previous = self.get_status(location)
        self.delete_inputs([location])
        if previous is None or previous.state or previous.video_id in (None, video_id):
            return False
        self._mark_video_replaced(previous.video_id, video_id)
        return True

    def _mark_video_replaced(self, video_id: str | None, replacement_id: str | None) -> None:
        self.db.execute(
            "UPDATE videos SET replaced_by = ?1 WHERE id = ?2 AND id NOT IN"
            " (SELECT video_id FROM inputs WHERE video_id = ?2)",
            (replacement_id, video_id),
        )

    def get_split_locations(self) -> set[bytes]:
        return {row[0] for row in self.db.execute("SELECT location FROM split_inputs")}

    def get_split(self, location: bytes) -> InputSplit | None:
        query = "SELECT clip_length, parts FROM split_inputs WHERE location = ?"
        row = self.db.execute(query, (location,)).fetchone()
        return InputSplit(from_json(row["clip_length"]), from_json(row["parts"])) if row else None

    def save_split(self, location: bytes, split: InputSplit) -> None:
        self.db.execute(
            "INSERT OR REPLACE INTO split_inputs VALUES (?, ?, ?)",
            (location, to_json(split.clip_length).decode(), to_json(split.parts).decode()),
        )

    def delete_split(self, location: bytes) -> None:
        self.db.execute("DELETE FROM split_inputs WHERE location = ?", (location,))

    def get_fields_by_location(self, video_id: str) -> dict[bytes, dict[str, Any]]:
        """Return the manifest fields of each input of `video_id`, most recently added input first."""
        query = "SELECT location, fields FROM inputs WHERE video_id = ? ORDER BY position DESC"
        return {location: from_json(fields or "{}") for location, fields in self.db.execute(query, (video_id,))}

    def save_fields(self, location: bytes, fields: Mapping[str, Any], group_names: Sequence[str] | None) -> None:
        """Replace the manifest fields of an input, and its group names unless `group_names` is None."""
        self.db.execute(
            "UPDATE inputs SET fields = ?, group_names = coalesce(?, group_names) WHERE location = ?",
            (to_json(fields).decode(), None if group_names is None else to_json(group_names).decode(), location),
        )

    def get_problem_origins(self) -> dict[bytes, bytes]:
        """Return the origin of each failed or unsuitable input, by location."""
        return dict(self.db.execute(f"SELECT location, origin FROM inputs WHERE {_HAS_PROBLEM_SQL}"))

    def find_problems(self, *locations: bytes) -> list[bytes]:
        """Return the locations of the failed or unsuitable inputs that are at, or listed by, one of `locations`."""
        placeholders = ", ".join("?" * len(locations))
        condition = f"{_HAS_PROBLEM_SQL} AND (location IN ({placeholders}) OR origin IN ({placeholders}))"
        return [row[0] for row in self.db.execute(f"SELECT location FROM inputs WHERE {condition}", locations * 2)]

    def delete_problems(self, locations: Iterable[bytes]) -> None:
        """Delete the inputs at `locations` that have no video, and reset the state of the others."""
        rows = [(location,) for location in locations]
        self.db.executemany(
            "DELETE FROM inputs WHERE location = ? AND NOT EXISTS (SELECT 1 FROM videos WHERE id = video_id)", rows
        )
        self.db.executemany("UPDATE inputs SET state = NULL, reason = NULL, stamp = NULL WHERE location = ?", rows)

    def delete_inputs(self, locations: Iterable[bytes]) -> None:
        self.db.executemany("DELETE FROM inputs WHERE location = ?", [(location,) for location in locations])

    def find_video_id(self, content_id: str, sha256: str, file_stem: str) -> str | None:
        """Return the id of the video that a file is or was exported from, removed videos included.

        Exports name each MP4 by its video id, so `file_stem` identifies a removed video without a recorded checksum.
        """
        query = """
            SELECT id FROM videos WHERE id = :id
            UNION ALL SELECT id FROM removed WHERE id = :id
            UNION ALL SELECT id FROM videos WHERE sha256 = :sha256
            UNION ALL SELECT video_id FROM renditions WHERE sha256 = :sha256
            UNION ALL SELECT id FROM removed JOIN removed_checksums ON id = video_id WHERE sha256 = :sha256
            UNION ALL SELECT id FROM videos JOIN removed_checksums AS c ON id = video_id WHERE c.sha256 = :sha256
            UNION ALL SELECT id FROM removed WHERE id = :stem
        """
        row = self.db.execute(query, {"id": content_id, "sha256": sha256, "stem": file_stem}).fetchone()
        return str(row[0]) if row else None

    def iter_listing(self, state: str | None) -> Iterator[tuple[bytes, dict[str, Any]]]:
        """Yield the location and the `avhub list` columns of each input in `state`, or of all inputs."""
        for row in self.db.execute(_LISTING_QUERY, (state,)):
            columns = {"id": row["input_id"], "state": row["listed_state"], "reason": row["input_reason"]}
            if row["id"] is not None:
                scan = from_json(row["scan"])
                columns |= {name: scan[name] for name in ("duration", "width", "height", "has_audio", "cuts")}
                columns |= {"reason": row["reason"], "split": row["split"], "group": row["group_id"]}
                if row["is_copy"]:
                    columns["reason"] = f"duplicate: the same content as {from_json(row['source'])['name']}"
            yield row["location"], columns
