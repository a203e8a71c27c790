"""Curation state: near-duplicate pairs, group names and their digests, exclusions and splits."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from avdc_schema import Split
from avhub.state.database import open_transaction

UNKNOWN_GROUP = ""
"""The salt and digest of videos from a release without a group file, whose group names are unknown."""

type GroupDigest = tuple[str, str, str]
"""A video id, a salt, and the digest of one of the video's group names."""


@dataclass(frozen=True)
class GroupRepository:
    db: sqlite3.Connection

    def get_uncompared_ids(self) -> set[str]:
        """Return the ids of the videos that the near-duplicate search has not covered yet."""
        return {row[0] for row in self.db.execute("SELECT id FROM videos WHERE NOT compared")}

    def mark_video_uncompared(self, video_id: str) -> None:
        self.db.execute("UPDATE videos SET compared = 0 WHERE id = ?", (video_id,))

    def get_fingerprints(self) -> dict[str, bytes]:
        """Return the fingerprints by video id in insertion order, misaligned copies excluded."""
        query = "SELECT id, fingerprint FROM videos JOIN fingerprints ON id = video_id WHERE derived_from IS NULL"
        return dict(self.db.execute(f"{query} ORDER BY position"))

    def save_near_duplicates(self, pairs: Iterable[Sequence[str]]) -> None:
        """Store (later id, earlier id) `pairs`, and mark every video as compared."""
        self._execute_batch("INSERT OR IGNORE INTO near_duplicates VALUES (?, ?)", pairs)
        self.db.execute("UPDATE videos SET compared = 1 WHERE NOT compared")

    def get_near_duplicates(self) -> dict[str, list[str]]:
        """Return, by video id, the ids of its near-duplicates that were added before it."""
        earlier_ids = defaultdict(list)
        for later_id, earlier_id in self.db.execute("SELECT later, earlier FROM near_duplicates"):
            earlier_ids[later_id].append(earlier_id)
        return dict(earlier_ids)

    def save_curation(self, rows: Iterable[Sequence[str | None]]) -> None:
        """Store `rows` of (video id, group id, filter name, exclusion reason)."""
        self._execute_batch("UPDATE videos SET group_id = ?2, excluded_by = ?3, exclusion = ?4 WHERE id = ?1", rows)

    def get_group_splits(self) -> dict[str, Split]:
        """Return the split of each group that has one. An assigned split overrides a requested one."""
        query = (
            "SELECT group_id, coalesce(split, asked_split) AS group_split FROM videos"
            " WHERE group_split IS NOT NULL AND group_id IS NOT NULL ORDER BY split IS NOT NULL"
        )
        return dict(self.db.execute(query))

    def count_videos_by_split(self) -> dict[Split, int]:
        return dict(self.db.execute("SELECT split, count(*) FROM videos WHERE state != 'rejected' GROUP BY split"))

    def save_splits(self, splits_by_video: Mapping[str, Split]) -> None:
        self._execute_batch("UPDATE videos SET split = ?2 WHERE id = ?1", splits_by_video.items())

    def set_requested_split(self, video_id: str, split: Split) -> None:
        self.db.execute("UPDATE videos SET asked_split = ? WHERE id = ?", (split, video_id))

    def clear_unannotated_splits(self, video_id: str) -> None:
        """Unassign the split of each video in the group of `video_id` that has no annotation."""
        self.db.execute(
            "UPDATE videos SET split = NULL"
            " WHERE group_id = (SELECT group_id FROM videos WHERE id = ?) AND annotation_digest IS NULL",
            (video_id,),
        )

    def list_local_names(self) -> list[tuple[str, str]]:
        """Return a (video id, group name) pair for each group from a local manifest or a shared source."""
        # With `UNION`, SQLite would read each table in id order, which is a random page access for every row.
        query = """
            SELECT id, asked_group FROM videos WHERE asked_group NOT NULL
            UNION ALL SELECT video_id, value FROM inputs CROSS JOIN json_each(group_names)
                WHERE group_names NOT NULL AND +video_id IN (SELECT id FROM videos)
            UNION ALL SELECT id, 'clips of ' || clip_of FROM videos WHERE clip_of NOT NULL
            UNION ALL SELECT id, 'clips of ' || id FROM videos
                WHERE id IN (SELECT clip_of FROM videos WHERE clip_of NOT NULL)
        """
        return sorted(set(map(tuple, self.db.execute(query))))

    def list_imported_digests(self) -> list[GroupDigest]:
        """Return the imported digests, except for videos whose group a local manifest overrides."""
        query = "SELECT video_id, salt, digest FROM release_groups JOIN videos ON id = video_id WHERE salt != ?"
        return [tuple(row) for row in self.db.execute(f"{query} AND asked_group IS NULL", (UNKNOWN_GROUP,))]

    def replace_imported_digests(self, video_ids: Iterable[str], digests: Iterable[GroupDigest]) -> None:
        with open_transaction(self.db):
            self._execute_batch("DELETE FROM release_groups WHERE video_id = ?", zip(video_ids))
            self._execute_batch("INSERT OR IGNORE INTO release_groups VALUES (?, ?, ?)", digests)

    def mark_groups_unknown(self, video_ids: Iterable[str]) -> None:
        """Record an unknown group for each of `video_ids` that has no imported digest."""
        self._execute_batch(
            "INSERT INTO release_groups SELECT ?1, ?2, ?2"
            " WHERE NOT EXISTS (SELECT 1 FROM release_groups WHERE video_id = ?1)",
            ((video_id, UNKNOWN_GROUP) for video_id in video_ids),
        )

    def get_unknown_group_ids(self) -> set[str]:
        """Return the ids of imported videos whose group neither their release nor a local manifest states."""
        query = "SELECT id FROM release_groups JOIN videos ON id = video_id WHERE salt = ? AND manifest_columns IS NULL"
        return {row[0] for row in self.db.execute(query, (UNKNOWN_GROUP,))}

    def get_cached_salt(self) -> str | None:
        salt: str | None = self.db.execute("SELECT min(salt) FROM group_digests").fetchone()[0]
        return salt

    def get_cached_digests(self, salt: str) -> dict[str, str]:
        return dict(self.db.execute("SELECT name, digest FROM group_digests WHERE salt = ?", (salt,)))

    def cache_digests(self, salt: str, digests_by_name: Mapping[str, str]) -> None:
        rows = [(salt, name, digest) for name, digest in digests_by_name.items()]
        self._execute_batch("INSERT OR IGNORE INTO group_digests VALUES (?, ?, ?)", rows)

    def _execute_batch(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        with open_transaction(self.db):
            self.db.executemany(statement, rows)
