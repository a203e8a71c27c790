"""The inputs of a stage (`Video`) and its resources (`RunContext`). `avhub` provides both."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Protocol, cast

from pydantic import TypeAdapter

from avdc_schema import Split
from avdc_schema.errors import RunStoppedError
from avdc_schema.support.hashing import compute_digest

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class AudioInput:
    """A video's audio track, 16 kHz mono."""

    video_id: str
    path: Path
    duration: float


@dataclass(frozen=True)
class VisualInput:
    """A video's visual track, at one frame per second."""

    video_id: str
    path: Path
    duration: float
    cuts: tuple[float, ...]


@dataclass(frozen=True)
class Video:
    id: str
    duration: float
    split: Split
    visual: VisualInput
    audio: AudioInput | None


class ResultStore(Protocol):
    """A persistent key-value cache of model results."""

    def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, video_id: str, value: bytes) -> None:
        """Store `value` durably. `video_id` lets `avhub remove` delete the video's entries."""


@dataclass(frozen=True)
class RunContext:
    store: ResultStore
    workers: Executor
    """The executor for media processing: one single-threaded process per core."""
    model_workers: Executor
    """The executor for local models: a few long-lived processes, each with one GPU or a subset of the cores."""
    scratch_directory: Path
    """A directory that all workers share, emptied after the run."""
    prompts_directory: Path
    """The directory of the user's prompt overrides. It need not exist."""
    model_worker_count: int = 1
    local_video_concurrency: int = 1
    """The number of videos in progress when all models are local."""

    async def get_or_compute[T](
        self, video_id: str, inputs: object, result_type: type[T], compute: Callable[[], Awaitable[T]]
    ) -> T:
        """Return the cached result for `inputs`, or await `compute` and cache its result.

        `inputs` is JSON-like (models allowed) and contains everything that the result depends on, but no path.
        """
        key = compute_digest([video_id, inputs])
        adapter: TypeAdapter[T] = _get_type_adapter(result_type)  # type: ignore[arg-type]
        if (cached_json := self.store.get(key)) is not None:
            logger.debug("Cache hit for %s of video %s", result_type.__name__, video_id)
            return adapter.validate_json(cached_json)
        result = await compute()
        self.store.put(key, video_id, adapter.dump_json(result))
        return result


async def run_in_executor[**P, T](
    executor: Executor, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
) -> T:
    """Run a module-level `function` in `executor`. Its arguments, result and exceptions must be picklable."""
    return await asyncio.wrap_future(executor.submit(function, *args, **kwargs))


async def gather_all[T](awaitables: Iterable[Awaitable[T]]) -> list[T]:
    """Await all `awaitables` and return their results in order.

    Exceptions are raised only after every awaitable has finished, so that billed responses are cached.
    `RunStoppedError` takes precedence over other exceptions.
    """
    results = await asyncio.gather(*awaitables, return_exceptions=True)
    if errors := [result for result in results if isinstance(result, BaseException)]:
        raise max(errors, key=lambda error: isinstance(error, RunStoppedError))
    return cast(list[T], results)


async def gather_pair[T, U](first: Awaitable[T], second: Awaitable[U]) -> tuple[T, U]:
    """Apply `gather_all` to two awaitables with different result types."""
    return cast(tuple[T, U], tuple(await gather_all([first, second])))


@cache
def _get_type_adapter(result_type: Any) -> TypeAdapter[Any]:
    return TypeAdapter(result_type)
