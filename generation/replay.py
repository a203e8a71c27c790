"""Runs the recipe on cached results alone, to find the chat calls that a real run would not repeat.

The replay ends at the first result that is not cached, because later prompts may depend on it. Given the video's logged
requests, it instead substitutes the response to the most similar one and continues, which finds the later requests that
change even if the new response equals the old one. It sends no request, runs no local model and stores nothing.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from avdc_media.errors import MediaError
from avdc_schema import Timeline
from avdc_schema.errors import AvhubError, RunStoppedError
from generation.chat.call_log import LoggedRequest
from generation.chat.prompt_builder import PromptBuilder
from generation.chat.providers.base import Provider, create_provider
from generation.chat.response_parser import validate_response
from generation.chat.types import ChatModel, InvalidResponseError, Prompt, Request
from generation.context import StageContext, resolve_role_models
from generation.recipe import annotate_video
from generation.runtime import ResultStore, RunContext, Video
from generation.settings import GenerationSettings
from generation.stages.transcribe import transcribe_speech
from generation.stages.view import describe_video

logger = logging.getLogger(__name__)

_STAGE_MODULES = {"voices": "audio_details", "music": "audio_details", "audit": "caption"}
"""The module name of each stage whose name differs from its module's."""


@dataclass(frozen=True)
class ReplayedCall:
    stage: str
    model: str
    is_cached: bool
    equivalent_key: str | None
    """The cache key of an earlier request that differs at most in its task text, if there is one."""


@dataclass
class Replay:
    calls: dict[str, ReplayedCall] = field(default_factory=dict)
    """The chat requests of one video, by cache key."""
    finished_modules: set[str] = field(default_factory=set)
    is_complete: bool = False

    def is_stage_finished(self, stage: str) -> bool:
        return self.is_complete or _STAGE_MODULES.get(stage, stage) in self.finished_modules

    @contextmanager
    def track_stage(self, module: str) -> Iterator[None]:
        yield
        self.finished_modules.add(module)


async def replay_video(
    settings: GenerationSettings,
    video: Video,
    store: ResultStore,
    prompts_directory: Path,
    substitutes: Sequence[LoggedRequest] = (),
) -> Replay:
    replay = Replay()
    models = resolve_role_models(settings, _CachedModelSource(settings, store, substitutes, replay))
    with ThreadPoolExecutor(1) as workers, suppress(AvhubError, MediaError, OSError):
        run = RunContext(_StoreOverlay(store), workers, _CacheMissExecutor(), Path(), prompts_directory)
        context = StageContext(run, models, settings, video, replay.track_stage)
        try:
            await annotate_video(context)
            replay.is_complete = True
        except _CacheMissError as error:
            logger.debug("The replay of video %s ended: %s", video.id, error)
            # The viewer depends only on the transcript, so it may be cached after a miss in another audio stage.
            if "transcribe" in replay.finished_modules and "view" not in replay.finished_modules:
                timeline = Timeline(duration=video.duration, has_audio=True)
                await describe_video(context, timeline.replace(speech=(await transcribe_speech(context)).speech))
    return replay


class _CacheMissError(RunStoppedError):
    """Raised on a cache miss. It subclasses `RunStoppedError`, which stages never catch."""


class _CachedChatModel(PromptBuilder):
    def __init__(self, provider: Provider, source: _CachedModelSource) -> None:
        super().__init__(provider)
        self._source = source

    async def generate_response[T: BaseModel](self, request: Request[T]) -> T:
        prompt, calls = self.build_prompt(request), self._source.replay.calls
        if (response := self._load_response(prompt.key, request)) is not None:
            calls[prompt.key] = ReplayedCall(request.stage, self.name, True, prompt.key)
            return response
        for earlier in self._list_similar_requests(request, prompt):
            if (response := self._load_response(earlier.cache_key, request)) is not None:
                is_equivalent = self.build_prompt(replace(request, task=earlier.task)).key == earlier.cache_key
                calls[prompt.key] = ReplayedCall(
                    request.stage, self.name, False, earlier.cache_key if is_equivalent else None
                )
                return response
        calls[prompt.key] = ReplayedCall(request.stage, self.name, False, None)
        raise _CacheMissError(f"{self.name} has no cached response for {request.stage}.")

    def _load_response[T: BaseModel](self, key: str, request: Request[T]) -> T | None:
        if (cached_json := self._source.store.get(key)) is not None:
            with suppress(InvalidResponseError):
                return validate_response(cached_json, request)
        return None

    def _list_similar_requests(self, request: Request[Any], prompt: Prompt) -> list[LoggedRequest]:
        """Return the logged requests with the stage, context and media of `request`, most similar first."""
        media, lines = prompt.media, set(request.task.splitlines())
        inputs = (
            request.stage,
            request.context,
            media and (bool(media.visual), bool(media.audio), media.start, media.end),
        )
        return sorted(
            (item for item in self._source.substitutes if (item.stage, item.context, item.media) == inputs),
            key=lambda item: (item.model != self.name, len(lines.symmetric_difference(item.task.splitlines()))),
        )


@dataclass(frozen=True)
class _CachedModelSource:
    settings: GenerationSettings
    store: ResultStore
    substitutes: Sequence[LoggedRequest]
    replay: Replay
    video_concurrency: int = 1

    def get_client(self, name: str) -> ChatModel:
        return _CachedChatModel(create_provider(name, self.settings.services), self)


@dataclass(frozen=True)
class _StoreOverlay:
    """Reads from `store`, and keeps new values in memory."""

    store: ResultStore
    values: dict[str, bytes] = field(default_factory=dict)

    def get(self, key: str) -> bytes | None:
        return self.values.get(key) or self.store.get(key)

    def put(self, key: str, video_id: str, value: bytes) -> None:
        self.values[key] = value


class _CacheMissExecutor(Executor):
    def submit[T](self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        raise _CacheMissError("The result of a local model is not cached.")
