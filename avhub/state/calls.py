"""The ledger of model calls and their cost, and the providers' records of remote resources."""

import sqlite3
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from avhub.state.call_log import CallLogRepository, ModelCall
from avhub.state.database import open_transaction

if TYPE_CHECKING:
    from generation.chat.call_log import CallLogEntry, LoggedRequest
    from generation.chat.types import Usage

_FINISHED_VIDEO_USAGE_QUERY = """
SELECT video_id, stage, model, count(*), sum(input_tokens), sum(output_tokens), sum(dollars * (1 + half_price))
FROM calls WHERE input_tokens IS NOT NULL AND recipe = :recipe AND video_id IN (
    SELECT id FROM videos WHERE recipe_version = :recipe AND derived_from IS NULL
    AND id NOT IN (SELECT video_id FROM calls WHERE recipe != :recipe) ORDER BY position DESC LIMIT 1000
) GROUP BY video_id, stage, model
"""
_REQUEST_USAGE_QUERY = """
SELECT cache_key, count(*), sum(input_tokens), sum(output_tokens), sum(dollars * (1 + half_price))
FROM call_log JOIN calls ON calls.id = call_id WHERE call_log.video_id = ? AND input_tokens IS NOT NULL
GROUP BY cache_key
"""


@dataclass(frozen=True)
class Spend:
    stage: str
    model: str
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    dollars: float = 0.0
    unconfirmed: float = 0.0
    """The reserved cost of calls that are in flight or received no response. The cap counts it as spent."""


class StageUsage(NamedTuple):
    calls: float
    input_tokens: float
    output_tokens: float
    dollars: float
    """The cost at full price, regardless of the service tier."""


@dataclass(frozen=True)
class CallRepository:
    """Implements `generation.chat.budget.Ledger`."""

    db: sqlite3.Connection
    recipe_version: str | None = None
    """The recipe version that is recorded with each new call."""

    def with_recipe_version(self, recipe_version: str) -> CallRepository:
        return replace(self, recipe_version=recipe_version)

    def open_transaction(self) -> AbstractContextManager[None]:
        return open_transaction(self.db)

    def list_spend(self) -> list[Spend]:
        rows = {(row[0], row[1]): Spend(*row) for row in self.db.execute("SELECT * FROM spend ORDER BY rowid")}
        for stage, model, reserved_usd in self.db.execute(
            "SELECT stage, model, sum(dollars) FROM calls WHERE input_tokens IS NULL GROUP BY 1, 2 HAVING sum(dollars)"
        ):
            rows[stage, model] = replace(rows.get((stage, model), Spend(stage, model)), unconfirmed=reserved_usd)
        return list(rows.values())

    def get_usage_by_finished_video(self, recipe_version: str) -> dict[str, dict[tuple[str, str], StageUsage]]:
        """Return the usage of up to 1,000 recent videos of `recipe_version`, by video id and (stage, model).

        Videos that reused responses of another recipe version are excluded, because their cost would be too low.
        """
        usage_by_video: dict[str, dict[tuple[str, str], StageUsage]] = {}
        for video_id, stage, model, *totals in self.db.execute(_FINISHED_VIDEO_USAGE_QUERY, {"recipe": recipe_version}):
            usage_by_video.setdefault(video_id, {})[stage, model] = StageUsage(*totals)
        return usage_by_video

    def get_total_cost(self) -> float:
        return sum(row.dollars + row.unconfirmed for row in self.list_spend())

    def get_current_recipe_cost(self) -> float:
        """Return the cost of the calls that were sent under the recipe version that their video has now."""
        query = "SELECT total(dollars) FROM calls JOIN videos ON videos.id = video_id AND recipe_version = recipe"
        return float(self.db.execute(query).fetchone()[0])

    def open_call(self, stage: str, model: str, video_id: str, max_cost_usd: float) -> int:
        query = "INSERT INTO calls (stage, model, video_id, recipe, dollars) VALUES (?, ?, ?, ?, ?)"
        return self.db.execute(query, (stage, model, video_id, self.recipe_version, max_cost_usd)).lastrowid or 0

    def commit_cost(self, call_id: int, usage: Usage, cost_usd: float) -> float:
        if (reserved_usd := self._get_reserved_cost(call_id)) is None:
            return 0.0
        self.db.execute(
            "UPDATE calls SET dollars = ?, input_tokens = ?, output_tokens = ?, half_price = ? WHERE id = ?",
            (cost_usd, usage.input_tokens, usage.output_tokens, usage.half_price, call_id),
        )
        return reserved_usd - cost_usd

    def release_reservation(self, call_id: int) -> float:
        reserved_usd = self._get_reserved_cost(call_id) or 0.0
        self.db.execute("DELETE FROM calls WHERE id = ? AND input_tokens IS NULL", (call_id,))
        return reserved_usd

    def log_call(self, entry: CallLogEntry) -> None:
        CallLogRepository(self.db).append_entry(entry)

    def list_calls(self, video_id: str) -> list[ModelCall]:
        return CallLogRepository(self.db).list_calls(video_id)

    def list_cached_requests(self, video_id: str) -> list[LoggedRequest]:
        return CallLogRepository(self.db).list_cached_requests(video_id)

    def get_usage_by_cache_key(self, video_id: str) -> dict[str, StageUsage]:
        """Return the usage of each logged request of `video_id`, including its repairs."""
        return {key: StageUsage(*totals) for key, *totals in self.db.execute(_REQUEST_USAGE_QUERY, (video_id,))}

    def get_called_stages(self, video_id: str) -> set[tuple[str, str]]:
        """Return the stage and model of each call that was answered for `video_id`."""
        query = "SELECT DISTINCT stage, model FROM calls WHERE video_id = ? AND input_tokens IS NOT NULL"
        return {(stage, model) for stage, model in self.db.execute(query, (video_id,))}

    def get_called_video_ids(self) -> set[str]:
        """Return the ids of the videos for which a call was sent."""
        return {row[0] for row in self.db.execute("SELECT DISTINCT video_id FROM calls")}

    def get_provider_state(self, kind: str) -> dict[str, str]:
        return dict(self.db.execute("SELECT key, value FROM service_notes WHERE kind = ?", (kind,)).fetchall())

    def set_provider_state(self, kind: str, key: str, value: str | None) -> None:
        if value is None:
            self.db.execute("DELETE FROM service_notes WHERE kind = ? AND key = ?", (kind, key))
        else:
            self.db.execute("INSERT OR REPLACE INTO service_notes VALUES (?, ?, ?)", (kind, key, value))

    def _get_reserved_cost(self, call_id: int) -> float | None:
        row = self.db.execute("SELECT dollars FROM calls WHERE id = ? AND input_tokens IS NULL", (call_id,)).fetchone()
        return row[0] if row else None
