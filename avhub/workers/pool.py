"""An executor over long-lived workers, in which one worker's crash does not affect the others.

`ProcessPoolExecutor` breaks as a whole when one worker crashes, cannot kill a busy worker, outlives a killed parent
and re-imports the user's script. Here one thread drives each worker, starts it on first use and replaces it after a
crash. A call whose worker died is retried once, because the cause may be external.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import suppress
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any, Protocol

from avdc_schema.errors import WorkerError

Call = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]


class WorkerDiedError(WorkerError):
    """The worker terminated during a call."""


class Worker(Protocol):
    def run(self, call: Call) -> Any:
        """Execute `call` and return its result, starting the worker if it is not running.

        Raises:
            WorkerDiedError: The worker terminated during the call.
        """

    def stop(self) -> None:
        """Terminate the worker permanently, also during a call."""


class WorkerPool(Executor):
    def __init__(self, workers: Sequence[Worker], uses_gpus: bool = False) -> None:
        self.size, self.uses_gpus = len(workers), uses_gpus
        self._workers = workers
        self._calls: SimpleQueue[tuple[Future[Any], Call] | None] = SimpleQueue()
        self._threads = [
            threading.Thread(target=self._run_worker_loop, args=(worker,), daemon=True) for worker in workers
        ]
        for thread in self._threads:
            thread.start()

    def submit[**P, T](self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()
        self._calls.put((future, (fn, args, kwargs)))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Cancel all unfinished calls and stop the workers. Callers must wait for the results that they need first."""
        with suppress(Empty):
            while queued := self._calls.get_nowait():
                queued[0].cancel()
        for worker in self._workers:
            self._calls.put(None)
            worker.stop()
        for thread in self._threads:
            thread.join()

    def _run_worker_loop(self, worker: Worker) -> None:
        while queued := self._calls.get():
            _execute_call(worker, *queued)
            del queued  # An idle thread must not keep a large call and its result alive.


def _execute_call(worker: Worker, future: Future[Any], call: Call) -> None:
    if not future.set_running_or_notify_cancel():
        return
    try:
        try:
            result = worker.run(call)
        except WorkerDiedError:
            result = worker.run(call)
    except Exception as error:  # noqa: BLE001 - re-raised by the future
        future.set_exception(error)
    else:
        future.set_result(result)


_MAX_QUEUED_CALLS_PER_WORKER = 500


def map_unordered[Item, T](
    pool: WorkerPool, function: Callable[[Item], T], items: Iterable[Item]
) -> Iterator[tuple[Item, Future[T]]]:
    """Yield each of `items` with its completed future, in completion order, with three calls queued per worker."""
    pending_items = iter(items)
    running: dict[Future[T], Item] = {}
    while True:
        running |= {pool.submit(function, item): item for item in islice(pending_items, 3 * pool.size - len(running))}
        if not running:
            return
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            yield running.pop(future), future


def map_ordered[Item, T](
    pool: WorkerPool, function: Callable[[Item], T], items: Iterable[Item]
) -> Iterator[tuple[Item, Future[T]]]:
    """Yield each of `items` with its future, in input order. Many calls are queued, so results must be small."""
    submitted: deque[tuple[Item, Future[T]]] = deque()
    for item in items:
        submitted.append((item, pool.submit(function, item)))
        if len(submitted) > _MAX_QUEUED_CALLS_PER_WORKER * pool.size:
            yield submitted.popleft()
    while submitted:
        yield submitted.popleft()
