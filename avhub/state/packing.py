"""State of `avhub pack`: shard assignments, stored renditions, written files, and the queries that it runs."""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from avdc_schema import Split
from avhub.state.database import open_transaction
from builders.writer.layout import ShardAssignment

type ArtifactKind = Literal["shard", "part"]

_EXCLUSION_REASONS_QUERY = """
SELECT CASE WHEN excluded_by = 'excluded by a reviewer' THEN excluded_by
            WHEN excluded_by IS NOT NULL THEN 'filter: ' || excluded_by
            WHEN outcome = 'rejected' THEN 'rejected by the verifier' ELSE 'annotation failed' END
FROM videos WHERE state IN ('rejected', 'failed')
UNION ALL SELECT iif(video_id IN (SELECT id FROM removed), 'removed by the authors', 'not a usable video')
FROM inputs WHERE state IS NOT NULL
"""


class PackableVideo(NamedTuple):
    """The columns that determine a video's sample. Shard cache keys depend on their order."""

    id: str
    split: Split
    annotation_size: int
    annotation_digest: str
    group_id: str
    derived_from: str | None
    source: str
    manifest_columns: str | None


class RenditionRow(NamedTuple):
    size: int
    stat_signature: str
    sha256: str
    width: int
    height: int


@dataclass(frozen=True)
class PackingRepository:
    db: sqlite3.Connection

    def get_assignments(self, rendition: str, shard_size: int) -> tuple[dict[str, ShardAssignment], dict[str, int]]:
        """Return the shard assignment and MP4 size by video id, if saved for `rendition` and `shard_size`."""
        query = "SELECT video_id, split, part, shard, media_bytes FROM places WHERE layout = ?"
        rows = self.db.execute(query, (_format_layout(rendition, shard_size),)).fetchall()
        return {row[0]: ShardAssignment(*row[1:4]) for row in rows}, {row[0]: row[4] for row in rows}

    def replace_assignments(
        self, rendition: str, shard_size: int, assignments: Mapping[str, ShardAssignment], sizes: Mapping[str, int]
    ) -> None:
        layout = _format_layout(rendition, shard_size)
        rows = ((video_id, layout, *assignment, sizes[video_id]) for video_id, assignment in assignments.items())
        with open_transaction(self.db):
            self.db.execute("DELETE FROM places")
            self.db.executemany("INSERT INTO places VALUES (?, ?, ?, ?, ?, ?)", rows)

    def get_rendition(self, video_id: str, rendition: str) -> RenditionRow | None:
        query = "SELECT size, stamp, sha256, width, height FROM renditions WHERE video_id = ? AND rendition = ?"
        row = self.db.execute(query, (video_id, rendition)).fetchone()
        return RenditionRow(*row) if row else None

    def save_rendition(self, video_id: str, rendition: str, row: RenditionRow) -> None:
        values = (video_id, rendition, row.size, row.sha256, row.stat_signature, row.width, row.height)
        self.db.execute("INSERT OR REPLACE INTO renditions VALUES (?, ?, ?, ?, ?, ?, ?)", values)

    def iter_artifacts(self, kind: ArtifactKind) -> Iterator[tuple[str, bytes]]:
        """Yield the cache key and the JSON result of each written artifact of `kind` (shard or part)."""
        return self.db.execute("SELECT key, result FROM packed WHERE kind = ?", (kind,))

    def save_artifact(self, key: str, kind: ArtifactKind, result_json: bytes) -> None:
        self.db.execute("INSERT OR REPLACE INTO packed VALUES (?, ?, ?)", (key, kind, result_json))

    def delete_artifacts(self, keys: Iterable[str]) -> None:
        self.db.executemany("DELETE FROM packed WHERE key = ?", [(key,) for key in keys])

    def get_file_mtimes(self) -> dict[tuple[str, str], int]:
        """Return `st_mtime_ns` of each written file, by (path, SHA-256)."""
        return {(path, sha256): mtime_ns for path, sha256, mtime_ns in self.db.execute("SELECT * FROM packed_files")}

    def save_file_mtime(self, path: str, sha256: str, mtime_ns: int) -> None:
        self.db.execute("INSERT OR REPLACE INTO packed_files VALUES (?, ?, ?)", (path, sha256, mtime_ns))

    def delete_file_mtimes(self, paths_and_checksums: Iterable[tuple[str, str]]) -> None:
        self.db.executemany("DELETE FROM packed_files WHERE path = ? AND sha256 = ?", paths_and_checksums)

    def iter_packable_videos(self) -> Iterator[PackableVideo]:
        # `+id` sorts the rows, which is faster than a random page access for each entry of the index.
        query = f"SELECT {', '.join(PackableVideo._fields)} FROM videos WHERE state = 'annotated' ORDER BY +id"
        return map(PackableVideo._make, self.db.execute(query))

    def get_annotation_json(self, video_id: str) -> tuple[str, str]:
        """Return the unparsed annotation of `video_id` and the unparsed list of its dropped questions."""
        row = self.db.execute("SELECT body, dropped FROM annotations WHERE video_id = ?", (video_id,)).fetchone()
        return row["body"], row["dropped"]

    def count_videos_by_recipe_version(self) -> Counter[str | None]:
        """Count the annotated videos that are not derived. Imported ones have no recipe version."""
        query = """
            SELECT recipe_version, count(*) FROM videos
            WHERE excluded_by IS NULL AND outcome = 'annotated' AND derived_from IS NULL
            GROUP BY 1 ORDER BY 1
        """
        return Counter(dict(self.db.execute(query).fetchall()))

    def count_exclusions(self) -> Counter[str]:
        """Count excluded videos by category. The full reasons are not used, because they can contain local paths."""
        return Counter(row[0] for row in self.db.execute(_EXCLUSION_REASONS_QUERY))


def _format_layout(rendition: str, shard_size: int) -> str:
    return f"{rendition} {shard_size:d}"
