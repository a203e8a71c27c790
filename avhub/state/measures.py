"""Cached model measurements of the filters, so that changing a threshold recomputes nothing."""

import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json

SCAN_VALUE_NAMES = ("duration", "short_side", "loudness", "motion")
# The expressions must equal those of the index `video_scan_values`.
_SCAN_VALUES_QUERY = """
    SELECT id, duration, min(scan ->> 'width', scan ->> 'height'), scan ->> 'loudness', scan ->> 'motion'
    FROM videos WHERE derived_from IS NULL
"""


@dataclass(frozen=True)
class MeasurementRepository:
    db: sqlite3.Connection

    def save_measure(self, video_id: str, name: str, values: Mapping[str, object]) -> None:
        self.db.execute("INSERT OR REPLACE INTO measures VALUES (?, ?, ?)", (video_id, name, to_json(values).decode()))

    def list_scan_values(self) -> list[tuple[Any, ...]]:
        """Return the id and the `SCAN_VALUE_NAMES` values of each video that is not derived."""
        cursor = self.db.cursor()
        cursor.row_factory = None
        return cursor.execute(_SCAN_VALUES_QUERY).fetchall()

    def get_measures(self, name: str) -> dict[str, str]:
        """Return the JSON values of the measurement `name`, by video id."""
        return dict(self.db.execute("SELECT video_id, value FROM measures WHERE name = ?", (name,)).fetchall())
