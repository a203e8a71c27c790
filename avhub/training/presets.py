"""The papers' hyperparameters for each stage. Does not import torch."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, ValidationError

from avdc_media.types import FrameSelection
from avdc_schema.base import Model, format_validation_error
from avdc_schema.errors import UsageError

BASE_MODEL = "Qwen/Qwen2.5-Omni-7B"
_SHORT_VIDEO_SECONDS = 30

ModelPart = Literal["vision", "audio", "language"]
_Fraction = Annotated[float, Field(ge=0, le=1)]


class Recipe(Model):
    """Training hyperparameters. The field names are keyword arguments of `avhub.train` and keys of `avhub_run.json`."""

    learns: Literal["captions", "qa"]
    trains: Annotated[tuple[ModelPart, ...], Field(min_length=1)]
    """The trainable parts of the model. An encoder includes its projector."""
    learning_rate: PositiveFloat
    warmup: NonNegativeFloat
    """A step count, or a fraction of all steps if below 1. Limited to half of all steps."""
    floor: _Fraction = 0.1
    """The final value of the cosine schedule, as a fraction of `learning_rate`."""
    epochs: PositiveFloat = 3
    steps: PositiveInt | None = None
    """The number of optimizer steps. Overrides `epochs`."""
    batch_size: PositiveInt = 16
    """Samples per optimizer step, summed over all devices."""
    weight_decay: NonNegativeFloat = 0.005
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1
    think_share: _Fraction = 0.5
    """The probability that the target of a question with reasoning includes that reasoning."""
    lora_rank: PositiveInt | None = None
    """If set, LoRA adapters of this rank are trained instead of the weights of the parts in `trains`."""
    fps: PositiveFloat = 1
    short_fps: PositiveFloat = 2
    """The frame rate for videos shorter than 30 s."""
    max_frames: PositiveInt | None = None
    frame_selection: FrameSelection = "midpoint"
    """As in `avhub.stream`. The model assumes evenly spaced frames, also with "cheapest"."""
    min_pixels: PositiveInt = 3136
    max_pixels: Annotated[int, Field(ge=3136)] = 100_000
    max_seconds: Annotated[float, Field(gt=0, le=300)] = 300
    """Longer videos are excluded. Truncating their audio would train on targets that the input does not support."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0

    def get_frame_rate(self, duration: float) -> float:
        return self.short_fps if duration < _SHORT_VIDEO_SECONDS else self.fps

    def get_warmup_steps(self, step_count: int) -> int:
        return min(round(self.warmup * step_count if self.warmup < 1 else self.warmup), step_count // 2)


_PRESETS: dict[tuple[str, int], dict[str, Any]] = {
    ("avdc", 1): {"learns": "captions", "trains": ("vision", "audio"), "learning_rate": 1e-5, "warmup": 500},
    ("avdc", 2): {"learns": "qa", "trains": ("vision", "audio", "language"), "learning_rate": 5e-6, "warmup": 1000},
    ("omnivideo", 2): {
        "learns": "qa",
        "trains": ("audio", "language"),
        "learning_rate": 1e-5,
        "warmup": 0.1,
        "floor": 0,
        "epochs": 1,
        "batch_size": 32,
        "weight_decay": 0,
        "dropout": 0,
        "think_share": 0,
        "short_fps": 1,
        "max_frames": 180,
        "max_pixels": 448 * 448,
    },
}


def build_recipe(preset: str, stage: int, changes: dict[str, Any]) -> Recipe:
    """Return the recipe of `preset` and `stage` with `changes` applied. Values of None are ignored."""
    if (preset, stage) not in _PRESETS:
        available = ", ".join(f"{name} stage {preset_stage}" for name, preset_stage in _PRESETS)
        raise UsageError(f"There is no recipe {preset} stage {stage}. There are: {available}.")
    overrides = {name: value for name, value in changes.items() if value is not None}
    if "fps" in overrides:
        overrides.setdefault("short_fps", overrides["fps"])
    try:
        return Recipe.model_validate(_PRESETS[preset, stage] | overrides)
    except ValidationError as error:
        raise UsageError(f"Training settings: {format_validation_error(error)}.") from error
