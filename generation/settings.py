"""The tables of `avhub.toml` that configure annotation."""

from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, model_validator

from avdc_schema.base import Model
from avdc_schema.timeline import check_unique_values
from generation.chat.providers.base import get_provider_classes
from generation.chat.settings import ServiceSettings
from generation.local.registry import LOCAL_PRESET
from generation.questions.settings import QuestionSettings
from generation.timeline.segmentation import DEFAULT_SEGMENT_SECONDS

Role = Literal["transcriber", "listener", "viewer", "linker", "writer", "verifier", "solver"]
ROLES: tuple[Role, ...] = get_args(Role)

COMPOSE = "compose"
"""The name of the rule-based writer, which needs no model."""
NO_MODEL = "none"


def _validate_preset(preset: str) -> str:
    if preset not in (presets := list_presets()):
        raise ValueError(f"must be one of {', '.join(presets)}, not {preset!r}")
    return preset


def list_presets() -> list[str]:
    """Return "local" and the prefix of each chat provider that has a preset."""
    return ["local", *(prefix for prefix, provider in get_provider_classes().items() if provider.preset_model)]


def _validate_model_name(name: str) -> str:
    provider, _, model = name.partition(":")
    if name not in (COMPOSE, NO_MODEL) and not (provider and model):
        raise ValueError(f'{name!r} is not written as "provider:model", like "gemini:gemini-3.8-flash"')
    return name


ModelName = Annotated[str, AfterValidator(_validate_model_name)]


class ModelSettings(Model):
    preset: Annotated[str, AfterValidator(_validate_preset)] = "local"
    """`local`, `gemini` or `openai`. Sets every role that is not set below. `local` needs no key."""
    model: str | None = Field(default=None, examples=["gemini-3.8-flash"])
    """The model that the `gemini` or `openai` preset assigns to its roles, without the provider prefix."""
    transcriber: ModelName | None = Field(default=None, examples=["whisper:openai/whisper-small"])
    """Transcribes the speech from the audio; or "none"."""
    listeners: list[ModelName] | None = Field(
        default=None, examples=[["gemini:gemini-3.8-flash", "whisper-scored:openai/whisper-small"]]
    )
    """Detect non-speech sound events in the audio. Chat models among them review the others' events."""
    viewer: ModelName | None = Field(default=None, examples=["gemini:gemini-3.8-flash"])
    """Identifies the entities and describes each segment, without audio."""
    linker: ModelName | None = Field(default=None, examples=["gemini:gemini-3.8-flash"])
    """Identifies speakers and sound sources, and whether they are on screen; or "none"."""
    writer: ModelName | None = Field(default=None, examples=["openai:deepseek-flash"])
    """Writes captions, summary and questions from the timeline; "compose" builds them by rule."""
    verifier: ModelName | None = Field(default=None, examples=["gemini:gemini-3.8-flash"])
    """Compares the timeline with the video, corrects it and scores it; or "none"."""
    solver: ModelName | None = Field(default=None, examples=["gemini:gemini-3.5-flash-lite"])
    """Attempts each question with evidence withheld; or "none"."""

    @model_validator(mode="after")
    def _validate_roles(self) -> Self:
        for role in ("viewer", "writer"):
            if getattr(self, role) == NO_MODEL:
                raise ValueError(f'{role}: cannot be "none", because every annotation requires this role')
        check_unique_values("listeners: the model", self.listeners or ())
        return self

    def get_model_names(self, role: Role) -> tuple[str, ...]:
        """Return the model names of `role`: any number for listeners, and at most one for other roles."""
        configured = self.listeners if role == "listener" else getattr(self, role)
        if configured is None:
            return self._get_preset_models(role)
        return tuple(name for name in ([configured] if isinstance(configured, str) else configured) if name != NO_MODEL)

    def _get_preset_models(self, role: Role) -> tuple[str, ...]:
        if self.preset == "local":
            return (
                (COMPOSE,)
                if role == "writer"
                else tuple(LOCAL_PRESET.get("listeners" if role == "listener" else role, ()))
            )
        provider = get_provider_classes()[self.preset]
        primary_model = f"{self.preset}:{self.model or provider.preset_model}"
        extra_listeners = provider.preset_listeners if role == "listener" else ()
        return tuple(dict.fromkeys((primary_model, *extra_listeners)))


class OutputSettings(Model):
    captions: bool = True
    """Write audio, visual and joint captions, for each segment and for the whole video."""
    script: bool = True
    """Write the summary that completes the script. The timeline is always generated."""


class RecipeSettings(Model):
    window_seconds: Annotated[float, Field(ge=30, le=1800)] = 180
    """Maximum video duration in one chat request. Longer windows give less accurate timestamps."""
    verifier_rounds: Annotated[int, Field(ge=1, le=10)] = 3
    """Maximum number of verification and correction rounds for each window."""
    min_score: Annotated[int, Field(ge=1, le=5)] = 4
    """A video that the verifier still scores lower after its last round is rejected."""
    segment_seconds: Annotated[float, Field(ge=3, le=60)] = DEFAULT_SEGMENT_SECONDS
    """The target length of a segment. Segments last from 2 seconds to twice this value."""

    @model_validator(mode="after")
    def _validate_segment_length(self) -> Self:
        if 2 * self.segment_seconds > self.window_seconds:
            raise ValueError(f"segment_seconds: must be at most half of window_seconds ({self.window_seconds:g})")
        return self


class GenerationSettings(Model):
    models: ModelSettings = ModelSettings()
    """The model of each role, as "provider:model"."""
    outputs: OutputSettings = OutputSettings()
    """The text outputs for each video."""
    recipe: RecipeSettings = RecipeSettings()
    """Segment length, and the window length and verification limits of chat models."""
    questions: QuestionSettings = QuestionSettings()
    """Which questions are written, and how they are tested."""
    services: ServiceSettings = ServiceSettings()
    """Connection and pricing settings of model services."""

    def get_role_models(self) -> dict[Role, tuple[str, ...]]:
        """Return the `provider:model` names of each role. A disabled role has none."""
        return {role: self.models.get_model_names(role) for role in ROLES}
