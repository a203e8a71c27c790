"""Enforces the spending cap with cost reservations.

Before a call is sent, its maximum cost is written to the ledger, and its response replaces that with the actual cost.
The ledger's total is therefore never below the billed cost, with any number of calls in flight and after a crash, so
the cap only has to limit that total. A call that exceeds the headroom waits for the calls in flight to settle below
their reservations. If none is in flight, the cap is reached.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager
from typing import Protocol

from avdc_schema.errors import CostCapError
from generation.chat.call_log import CallLogEntry
from generation.chat.types import Usage


class Ledger(Protocol):
    """A persistent record of calls. Each write outside a transaction is durable when it returns."""

    def open_transaction(self) -> AbstractContextManager[None]:
        """Return a context whose writes are committed together, with those of a result store in the same database."""

    def get_total_cost(self) -> float:
        """Return the total in US dollars, counting each unsettled call at its maximum cost."""

    def open_call(self, stage: str, model: str, video_id: str, max_cost_usd: float) -> int:
        """Reserve `max_cost_usd` for a new call and return the call id."""

    def commit_cost(self, call_id: int, usage: Usage, cost_usd: float) -> float:
        """Replace the reservation with `cost_usd` and return the total's decrease. A settled call is unchanged."""

    def release_reservation(self, call_id: int) -> float:
        """Delete an unbilled call and return the total's decrease."""

    def log_call(self, entry: CallLogEntry) -> None:
        """Record the prompt and the outcome of a call."""

    def get_provider_state(self, kind: str) -> dict[str, str]:
        """Return a provider's records of remote resources, such as uploads and batch jobs, by key."""

    def set_provider_state(self, kind: str, key: str, value: str | None) -> None:
        """Store `value` under `key`, or delete the record if `value` is None."""


class Budget:
    def __init__(self, ledger: Ledger, max_cost: float | None) -> None:
        self._ledger = ledger
        self._max_cost_usd = float("inf") if max_cost is None else max_cost
        self._total_usd = ledger.get_total_cost()
        self._in_flight_count = 0
        self._expected_video_costs: dict[str, float] = {}
        self._changed = asyncio.Event()

    async def wait_for_headroom(self, max_cost_usd: float) -> None:
        """Wait until `max_cost_usd` fits under the cap. The caller must call `open_call` before its next await."""
        while max_cost_usd and self._total_usd + max_cost_usd > self._max_cost_usd:
            if not self._in_flight_count:
                raise CostCapError(
                    f"Stopped at the spending cap: ${self._total_usd:.3f} of ${self._max_cost_usd:g} is used, and the "
                    f"next call could cost up to ${max_cost_usd:.3f}. Finished videos are ready for `avhub pack`. To "
                    "continue, run the same command with a higher --max-cost (the project's total); cached responses "
                    "are reused."
                )
            await self._changed.wait()

    def open_call(self, stage: str, model: str, video_id: str, max_cost_usd: float) -> int:
        call_id = self._ledger.open_call(stage, model, video_id, max_cost_usd)
        self._total_usd += max_cost_usd
        return call_id

    def begin_request(self) -> None:
        self._in_flight_count += 1

    def end_request(self) -> None:
        self._in_flight_count -= 1
        self._notify_waiters()

    def commit_cost(self, call_id: int, usage: Usage, cost_usd: float) -> None:
        self._total_usd -= self._ledger.commit_cost(call_id, usage, cost_usd)
        self._notify_waiters()

    def add_video_cost(self, video_id: str, cost_usd: float) -> None:
        if video_id in self._expected_video_costs:
            self._expected_video_costs[video_id] = max(0.0, self._expected_video_costs[video_id] - cost_usd)

    def release_reservation(self, call_id: int) -> None:
        self._total_usd -= self._ledger.release_reservation(call_id)

    @asynccontextmanager
    async def admit_video(self, video_id: str, expected_cost_usd: float) -> AsyncIterator[None]:
        """Wait until the cap covers this video and all admitted ones, so that a capped run finishes its videos."""
        while (
            expected_cost_usd
            and self._expected_video_costs
            and self._total_usd + sum(self._expected_video_costs.values()) + expected_cost_usd > self._max_cost_usd
        ):
            await self._changed.wait()
        self._expected_video_costs[video_id] = expected_cost_usd
        try:
            yield
        finally:
            self._expected_video_costs.pop(video_id, None)
            self._notify_waiters()

    def _notify_waiters(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
