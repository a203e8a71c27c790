"""Combines the requests that wait for a model worker into one call.

No request waits for a batch to fill. Batches form while the workers are busy, so their size follows the backlog.
"""

import asyncio
import logging
import math
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from avdc_schema.errors import MissingExtraError, RunStoppedError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _QueuedRequest:
    key: Hashable
    request: Any
    weight: float
    future: asyncio.Future[Any]


class RequestBatcher:
    """Runs at most `worker_count` batches at a time, starting with the key of the oldest request.

    Args:
        run_batch: Called with a key and its requests. Returns one result per request.
    """

    def __init__(self, run_batch: Callable[[Any, list[Any]], Awaitable[Sequence[Any]]], worker_count: int) -> None:
        self._run_batch, self._worker_count = run_batch, worker_count
        self._queue: deque[_QueuedRequest] = deque()
        self._tasks: set[asyncio.Task[None]] = set()
        self._busy_count = 0

    async def run_request(self, key: Hashable, request: Any, weight: float) -> Any:
        """Return the result of `request`. A batch of several requests has one `key` and a total `weight` up to 1."""
        future = asyncio.get_running_loop().create_future()
        self._queue.append(_QueuedRequest(key, request, weight, future))
        if len(self._tasks) < self._worker_count:
            self._tasks.add(asyncio.create_task(self._process_queue()))
        return await future

    async def _process_queue(self) -> None:
        try:
            while batch := self._pop_batch():
                self._busy_count += 1
                try:
                    await self._process_batch(batch)
                finally:
                    self._busy_count -= 1
                    for item in batch:
                        item.future.cancel()  # has an effect only if the executor has cancelled the call
        finally:
            self._tasks.remove(asyncio.current_task())  # type: ignore[arg-type]

    def _pop_batch(self) -> list[_QueuedRequest]:
        pending = [item for item in self._queue if not item.future.done()]
        candidates = [item for item in pending if item.key == pending[0].key]
        # Idle workers get equal shares of the queue.
        max_count = math.ceil(len(pending) / (self._worker_count - self._busy_count))
        batch: list[_QueuedRequest] = []
        total_weight = 0.0
        for item in candidates[:max_count]:
            total_weight += item.weight
            if batch and total_weight > 1:
                break
            batch.append(item)
        futures = {item.future for item in batch}
        self._queue = deque(item for item in pending if item.future not in futures)
        return batch

    async def _process_batch(self, batch: list[_QueuedRequest]) -> None:
        """Resolve the future of each item. If the batch fails, each request is retried alone to isolate the cause."""
        try:
            results = await self._run_batch(batch[0].key, [item.request for item in batch])
            for item, result in list(zip(batch, results, strict=True)):
                if not item.future.done():
                    item.future.set_result(result)
        except Exception as error:  # noqa: BLE001 - re-raised by the futures
            is_final = len(batch) == 1 or isinstance(error, RunStoppedError | MissingExtraError)
            logger.debug("A batch of %d requests failed: %r", len(batch), error)
            for item in (item for item in batch if not item.future.done()):
                if is_final:
                    item.future.set_exception(error)
                else:
                    await self._process_batch([item])
