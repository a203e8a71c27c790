"""The stall timeout, which terminates a worker process whose decoder or encoder hangs inside FFmpeg.

`open_demuxer` and the encoding functions enter `watch_for_stalls()` themselves, so callers only run them in a worker.
The kernel delivers SIGALRM, so the timeout also fires while a C library holds the GIL.
A process that must not be terminated, such as a user's training job, uses `call_with_stall_timeout` instead.
"""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar

from avdc_media.errors import MediaError

DEFAULT_STALL_SECONDS = 60.0

_POLL_COUNT = 10

_timeout_seconds = 0.0
_nesting_depth = 0
_heartbeat: ContextVar[threading.Event | None] = ContextVar("heartbeat", default=None)


def enable_stall_timeout() -> None:
    """Allow `watch_for_stalls()` to terminate this process. Only a worker process may call this."""
    global _timeout_seconds
    _timeout_seconds = get_stall_seconds()
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGALRM, signal.SIG_DFL)


def get_stall_seconds() -> float:
    return float(os.environ.get("AVHUB_STALL_SECONDS", DEFAULT_STALL_SECONDS))


def reset_stall_timer() -> None:
    """Restart the timeout if a `watch_for_stalls()` block is active, and cancel it otherwise."""
    if (heartbeat := _heartbeat.get()) and not heartbeat.is_set():
        heartbeat.set()
    if _timeout_seconds:
        signal.setitimer(signal.ITIMER_REAL, _timeout_seconds if _nesting_depth else 0)


@contextmanager
def watch_for_stalls() -> Iterator[Callable[[], None]]:
    """Terminate the worker unless `reset_stall_timer` is called within every timeout. Blocks may be nested.

    This has no effect in a process that has not called `enable_stall_timeout`.
    """
    global _nesting_depth
    _nesting_depth += 1
    reset_stall_timer()
    try:
        yield reset_stall_timer
    finally:
        _nesting_depth -= 1
        reset_stall_timer()


def call_with_stall_timeout[**P, T](function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Call `function` in a daemon thread. Raise `MediaError` unless it calls `reset_stall_timer` within every timeout.

    A stalled thread cannot be stopped, so it is abandoned. PyAV releases the GIL while it demuxes and decodes.
    """
    future: Future[T] = Future()
    heartbeat, timeout_seconds = threading.Event(), get_stall_seconds()

    def run_function() -> None:
        _heartbeat.set(heartbeat)
        try:
            future.set_result(function(*args, **kwargs))
        except BaseException as error:  # noqa: BLE001 - raised in the calling thread
            future.set_exception(error)

    threading.Thread(target=run_function, daemon=True).start()
    # Polls are counted instead of seconds, so that suspending the process does not expire the timeout.
    idle_poll_count = 0
    while not wait([future], timeout_seconds / _POLL_COUNT or None).done:
        idle_poll_count = 0 if heartbeat.is_set() else idle_poll_count + 1
        heartbeat.clear()
        if idle_poll_count == _POLL_COUNT:
            raise MediaError(f"the decoder made no progress for {timeout_seconds:g} s (AVHUB_STALL_SECONDS)")
    return future.result()
