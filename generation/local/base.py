"""Base class of the local model providers, and cached, batched execution of their jobs in a model worker."""

import asyncio
import logging
import math
import time
from collections.abc import Hashable
from functools import cached_property
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar, NamedTuple
from weakref import WeakValueDictionary

from avdc_schema.support.extras import require_extra
from avdc_schema.support.hashing import compute_digest
from generation.local.batching import RequestBatcher
from generation.roles import Span
from generation.runtime import RunContext, run_in_executor

logger = logging.getLogger(__name__)


class _Job(NamedTuple):
    function: str
    """An import path in `generation.local.models`."""
    max_batch_size: int
    """Bounds a worker's memory, and the work that an interruption loses."""


# The keys are part of stored cache keys and never change.
_JOBS = {
    "voice.find_voice": _Job("vad.detect_speech_spans", 600),  # seconds
    "speech.transcribe": _Job("asr.transcribe_windows", 32),  # windows
    "captions.listen": _Job("sound_captioner.caption_sounds", 600),  # seconds
    "tagger.tag": _Job("tagger.tag_sounds", 600),  # seconds
    "describer.describe": _Job("scene_captions.caption_scenes", 128),  # frames
    "detector.detect": _Job("detector.detect_objects_in_frames", 128),  # frames
}
_batchers: WeakValueDictionary[object, RequestBatcher] = WeakValueDictionary()
_job_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


class BaseLocalModel:
    method: ClassVar[object]
    """Part of `version`. It must change whenever the same weights could produce a different result."""

    def __init__(self, name: str) -> None:
        provider, _, model = name.partition(":")
        directory = Path(model).expanduser().absolute()
        self._directory = directory if directory.is_dir() else None
        self.model = str(self._directory or model)
        # `name` is published, so it must not contain the directory's path.
        self.name = f"{provider}:{directory.name}" if self._directory else name

    @property
    def version(self) -> str:
        return self._weights_version

    @cached_property
    def _weights_version(self) -> str:
        if self._directory is None:
            return compute_digest([self.method, self.model])
        files = sorted(file for file in (*self._directory.iterdir(), *self._directory.glob("onnx/*")) if file.is_file())
        return compute_digest(
            [self.method, [(file.name, file.stat().st_size, int(file.stat().st_mtime)) for file in files]]
        )


def split_evenly(duration: float, max_seconds: int) -> list[Span]:
    """Split `duration` at integer seconds into the spans of jobs, each about `max_seconds` long at most."""
    job_count = math.ceil(duration / max_seconds)
    return list(pairwise([*(float(round(duration * index / job_count)) for index in range(job_count)), duration]))


async def get_or_run_job[T](
    run: RunContext,
    video_id: str,
    inputs: object,
    result_type: type[T],
    job: str,
    shared_arguments: tuple[Hashable, ...],
    request: object,
    size: float,
) -> T:
    """Return the cached result of `job`, a key of `_JOBS`, or compute it in a worker.

    Waiting requests with equal `job` and `shared_arguments` run as one call, `function(*shared_arguments, requests)`,
    which returns one result per request. A result must not depend on the other requests. Concurrent calls with the same
    `video_id`, `job` and `inputs` share one execution.

    Args:
        size: The size of `request`, in the unit of the job's `max_batch_size`.
    """

    async def run_batch(key: tuple[Any, ...], requests: list[Any]) -> Any:
        return await run_in_executor(run.model_workers, _run_job, key, requests)

    async def submit_request() -> Any:
        new_batcher = RequestBatcher(run_batch, run.model_worker_count)
        batcher = _batchers.setdefault((asyncio.get_running_loop(), run.model_workers), new_batcher)
        return await batcher.run_request((job, *shared_arguments), request, size / _JOBS[job].max_batch_size)

    async with _job_locks.setdefault(compute_digest([video_id, job, inputs]), asyncio.Lock()):
        return await run.get_or_compute(video_id, [job, inputs], result_type, submit_request)


def _run_job(key: tuple[Any, ...], requests: list[Any]) -> Any:
    require_extra("local", "Running models on this machine", "torch", "transformers", "silero_vad", "onnxruntime")
    from generation.torch_runtime.loading import release_free_memory

    job, *shared_arguments = key
    module, _, function = _JOBS[job].function.partition(".")
    start_time = time.monotonic()
    results = getattr(import_module(f"generation.local.models.{module}"), function)(*shared_arguments, requests)
    logger.debug("%s.%s took %.1f s for %d requests", module, function, time.monotonic() - start_time, len(requests))
    release_free_memory()
    return results
