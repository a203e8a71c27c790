"""Resolves the model names in the settings to the models of each role, and defines the context of a stage."""

import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate, Protocol

from avdc_schema import Timeline
from avdc_schema.errors import UsageError
from generation.chat.providers.base import require_modalities
from generation.chat.types import ChatModel, Modality
from generation.local.listeners import connect_listeners
from generation.local.registry import LOCAL_PRESET, create_local_model
from generation.prompts import render_prompt
from generation.roles import Linker, Listener, LocalModel, Transcriber, Viewer
from generation.runtime import AudioInput, RunContext, Video
from generation.settings import COMPOSE, GenerationSettings, Role
from generation.timeline.rendering import render_timeline
from generation.timeline.windows import Window, split_at_boundaries, split_at_pauses

logger = logging.getLogger(__name__)

REQUIRED_MODALITIES: dict[Role, frozenset[Modality]] = {
    "transcriber": frozenset({"sound"}),
    "listener": frozenset({"sound"}),
    "viewer": frozenset({"picture"}),
    "linker": frozenset({"picture", "sound"}),
    "writer": frozenset(),
    "verifier": frozenset({"picture", "sound"}),
    "solver": frozenset(),
}


@dataclass(frozen=True, kw_only=True)
class RoleModels:
    """The models of each role. None disables an optional role."""

    transcriber: Transcriber | ChatModel | None
    listeners: tuple[Listener | ChatModel, ...]
    viewer: Viewer | ChatModel
    linker: Linker | ChatModel | None
    writer: ChatModel | None
    """None selects the rule-based `compose` writer."""
    verifier: ChatModel | None
    solver: ChatModel | None
    video_concurrency: int = 1

    @property
    def chat_listeners(self) -> list[ChatModel]:
        """The listeners that accept prompts."""
        return [listener for listener in self.listeners if isinstance(listener, ChatModel)]


class ChatModelSource(Protocol):
    """The part of `ChatSession` that resolves model names."""

    @property
    def video_concurrency(self) -> int: ...

    def get_client(self, name: str) -> ChatModel: ...


def resolve_role_models(
    settings: GenerationSettings, session: ChatModelSource, local_video_concurrency: int = 1
) -> RoleModels:
    """Return the models of each role, without sending a request or loading weights.

    Raises `UsageError` if a model does not support its role.
    """
    role_models = {
        role: [_resolve_model(role, name, settings, session) for name in names]
        for role, names in settings.get_role_models().items()
    }
    has_chat_model = any(isinstance(model, ChatModel) for models in role_models.values() for model in models)
    listeners = tuple(role_models.pop("listener"))
    connect_listeners(listeners)
    single_models: dict[str, Any] = {role: models[0] if models else None for role, models in role_models.items()}
    concurrency = session.video_concurrency if has_chat_model else local_video_concurrency
    return RoleModels(listeners=listeners, video_concurrency=concurrency, **single_models)


def uses_only_preset_models(settings: GenerationSettings) -> bool:
    """Return whether every model is one of the `local` preset, whose memory use is known."""
    return set().union(*settings.get_role_models().values()) <= {COMPOSE}.union(*LOCAL_PRESET.values())


def _resolve_model(role: Role, name: str, settings: GenerationSettings, session: ChatModelSource) -> Any:
    setting = "models.listeners" if role == "listener" else f"models.{role}"
    if name == COMPOSE:
        if role != "writer":
            raise UsageError(f'{setting}: "{COMPOSE}" can only be the writer. Name a model as "provider:model".')
        return None
    if local_model := create_local_model(role, name):
        return local_model
    require_modalities(name, settings.services, REQUIRED_MODALITIES[role], f"The {role} ({setting})")
    return session.get_client(name)


@dataclass(frozen=True)
class StageContext:
    """The video, models, settings and run resources that every stage receives."""

    run: RunContext
    models: RoleModels
    settings: GenerationSettings
    video: Video
    track_stage: Callable[[str], AbstractContextManager[object]] = nullcontext
    """Returns the context manager that encloses a stage, given the name of the stage's module."""

    @property
    def audio(self) -> AudioInput:
        """The audio input. Valid only in stages that require audio."""
        assert self.video.audio is not None
        return self.video.audio

    def render_prompt(self, name: str, /, **values: object) -> str:
        return render_prompt(self.run, name, **values)

    async def get_or_compute[T](
        self, stage: str, model: LocalModel, inputs: object, result_type: type[T], compute: Callable[[], Awaitable[T]]
    ) -> T:
        """Return the cached result of a local `model` for `inputs`, or compute it.

        Chat responses are cached by `ChatClient`.
        """
        return await self.run.get_or_compute(
            self.video.id, [stage, model.name, model.version, inputs], result_type, compute
        )

    async def get_audio_windows(self) -> list[Window]:
        return await split_at_pauses(self.run, self.audio, self.settings.recipe.window_seconds)

    def get_segment_windows(self, timeline: Timeline) -> list[Window]:
        """Return windows that consist of complete segments."""
        borders = [segment.start for segment in timeline.segments[1:]]
        return split_at_boundaries(borders, timeline.duration, self.settings.recipe.window_seconds)

    def render_scripts(self, timeline: Timeline) -> list[str]:
        """Return the full view of `timeline` for each window."""
        return [
            render_timeline(
                timeline, "full", [segment.id for segment in window.filter_starting_items(timeline.segments)]
            )
            for window in self.get_segment_windows(timeline)
        ]


def log_stage_duration[**P, T](
    stage: Callable[Concatenate[StageContext, P], Awaitable[T]],
) -> Callable[Concatenate[StageContext, P], Awaitable[T]]:
    """Decorate a stage function to track it and log its duration, including waits for workers and rate limits."""

    @wraps(stage)
    async def run_stage(context: StageContext, /, *args: P.args, **kwargs: P.kwargs) -> T:
        start_time = time.monotonic()
        with context.track_stage(stage.__module__.rpartition(".")[2]):
            result = await stage(context, *args, **kwargs)
        logger.debug("%s took %.2f s for video %s", stage.__name__, time.monotonic() - start_time, context.video.id)
        return result

    return run_stage
