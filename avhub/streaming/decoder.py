"""Decoding of a stored video into the samples of a view: videos, captioned spans or questions."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, get_args

import cloudpickle
from pydantic import ValidationError

from avdc_media.demuxer import MAX_DURATION_SECONDS
from avdc_media.errors import MediaError
from avdc_media.frame_sampler import SampledMedia, sample_media
from avdc_media.types import FrameSelection
from avdc_media.watchdog import call_with_stall_timeout
from avdc_schema import Record
from avdc_schema.base import format_validation_error
from avdc_schema.errors import CorruptSampleError, UsageError
from avdc_schema.manifest import VideoRow

Sample = dict[str, Any]
ViewName = Literal["videos", "captions", "qa"]


@dataclass(frozen=True)
class _SampleView:
    count_samples: Callable[[VideoRow], int]
    """Returns a video's sample count from its index row."""
    build_annotations: Callable[[Record], list[Sample]]


def _get_video_fields(record: Record) -> Sample:
    return {"video_id": record.id, "duration": record.duration, "has_audio": record.has_audio}


def _build_caption_annotations(record: Record) -> list[Sample]:
    shots_by_segment = record.group_shots_by_segment()
    full_video = {"id": record.id, "segment": None, "start": 0.0, "end": record.duration}
    captioned_spans = [(full_video, record.captions, record.shots)] + [
        (
            {"id": f"{record.id}-{segment.id}", "segment": segment.id, "start": segment.start, "end": segment.end},
            segment.captions,
            shots_by_segment.get(segment.id, []),
        )
        for segment in record.segments
    ]
    return [
        span_fields
        | _get_video_fields(record)
        | {"captions": captions.model_dump(), "shots": [shot.model_dump() for shot in shots]}
        for span_fields, captions, shots in captioned_spans
        if captions.model_dump(exclude_none=True)
    ]


def _build_question_annotations(record: Record) -> list[Sample]:
    return [question.model_dump() | _get_video_fields(record) for question in record.questions]


VIEWS: dict[ViewName, _SampleView] = {
    "videos": _SampleView(lambda _: 1, lambda record: [record.model_dump()]),
    "captions": _SampleView(lambda row: row.captions, _build_caption_annotations),
    "qa": _SampleView(lambda row: row.questions, _build_question_annotations),
}


_DEFAULT_FRAME_COUNT = 32


@dataclass(frozen=True)
class DecodedVideo:
    media: SampledMedia
    annotations: list[Sample]

    def build_sample(self, annotation_index: int, *, is_last: bool) -> Sample:
        """Return one sample. Unless `is_last`, its arrays are copies, so in-place edits cannot affect other samples."""
        arrays = {name: array for name, array in vars(self.media).items() if array is not None}
        return self.annotations[annotation_index] | (
            arrays if is_last else {name: array.copy() for name, array in arrays.items()}
        )


@dataclass(frozen=True, kw_only=True)
class Decoder:
    """Decodes stored videos into samples. Also a `webdataset` stage: `WebDataset(urls).compose(Decoder(frames=8))`.

    Args:
        view: As in `avhub.stream`, like `frames`, `fps`, `frame_selection`, `max_side`, `max_pixels`, `picture` and
            `sound`.
        handler: Receives the error of a corrupt sample and returns whether to continue, as in `webdataset`. If None,
            the error is raised.

    Raises:
        UsageError: An argument is invalid.
    """

    view: ViewName = "videos"
    frames: int | None = None
    fps: float | Callable[[float], float] | None = None
    frame_selection: FrameSelection = "midpoint"
    max_side: int | None = 448
    max_pixels: int | None = None
    picture: bool = True
    sound: bool = True
    handler: Callable[[Exception], bool] | None = None

    def __post_init__(self) -> None:
        if self.view not in VIEWS:
            raise UsageError(f"There is no view {self.view!r}. Choose from: {', '.join(VIEWS)}.")
        require_choice("frame_selection", self.frame_selection, get_args(FrameSelection))
        for name in ("frames", "max_side", "max_pixels"):
            if getattr(self, name) is not None:
                require_integer(name, getattr(self, name), 1)
        if not (self.fps is None or callable(self.fps) or (isinstance(self.fps, int | float) and 0 < self.fps <= 1000)):
            raise UsageError(f"fps is {self.fps!r}; it must be above 0 and at most 1000.")
        if not (self.picture or self.sound):
            raise UsageError("picture and sound are both False. To read only annotations, use `avhub.load`.")

    def __call__(self, source: Iterable[dict[str, Any]]) -> Iterator[Sample]:
        for raw_sample in source:
            try:
                decoded = self.decode(raw_sample["__key__"], raw_sample.get("mp4", b""), raw_sample.get("json", b""))
            except CorruptSampleError as error:
                if not self.handler:
                    raise
                if self.handler(error):
                    continue
                return
            sample_count = len(decoded.annotations)
            for annotation_index in range(sample_count):
                yield {"__key__": raw_sample["__key__"]} | decoded.build_sample(
                    annotation_index, is_last=annotation_index == sample_count - 1
                )

    def __getstate__(self) -> bytes:
        # A DataLoader pickles its dataset for each worker, and `fps` or `handler` can be a lambda.
        return bytes(cloudpickle.dumps(vars(self)))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))

    def decode(self, key: str, mp4: bytes, record_json: bytes) -> DecodedVideo:
        """Decode the video `key`. Raise `CorruptSampleError` if `mp4` or `record_json` is invalid."""
        try:
            record = Record.model_validate_json(record_json)
            if record.duration > MAX_DURATION_SECONDS:
                raise MediaError(f"its record has a duration of {record.duration:g} s")
            audio_seconds = record.duration if self.sound else None
            bounds = self.max_side or math.inf, self.max_pixels or math.inf
            times = self._compute_frame_times(record.duration)
            max_offset = record.duration / len(times) / 2 if times and self.frame_selection == "cheapest" else 0.0
            media = call_with_stall_timeout(sample_media, mp4, times, audio_seconds, *bounds, max_offset)
        except ValidationError as error:
            raise CorruptSampleError(f"{key}: its record is not valid ({format_validation_error(error)})") from error
        except MediaError as error:
            raise CorruptSampleError(f"{key}: {error}") from error
        return DecodedVideo(media, VIEWS[self.view].build_annotations(record))

    def _compute_frame_times(self, duration: float) -> list[float]:
        """Return the midpoints, in seconds, of equal intervals that cover `duration`."""
        frame_count = self.frames or _DEFAULT_FRAME_COUNT
        if self.fps:
            frame_count = max(1, round(duration * (self.fps(duration) if callable(self.fps) else self.fps)))
            frame_count = min(frame_count, self.frames or frame_count)
        return [(index + 0.5) * duration / frame_count for index in range(frame_count)] if self.picture else []


def require_integer(name: str, value: Any, minimum: int) -> None:
    if not hasattr(value, "__index__") or value < minimum:
        raise UsageError(f"{name} is {value!r}; it must be an integer of at least {minimum}.")


def require_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise UsageError(f"{name} is {value!r}. Choose from: {', '.join(choices)}.")
