"""The timed annotations of one video. Captions, scripts and questions are derived from them and cite them."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from avdc_schema.base import FORMAT_2, Model

Text = Annotated[str, Field(pattern=r"\S")]
Seconds = Annotated[float, Field(ge=0)]
Probability = Annotated[float, Field(ge=0, le=1)]
EntityKind = Literal["person", "animal", "object", "voice"]

TIME_TOLERANCE_SECONDS = 0.002
"""Times have millisecond precision, so two values for one instant can differ by rounding."""
UNNAMED_SOUND_PREFIX = "unidentified sound: "
"""Starts the label of an audible sound that no listener named. A description from measurements follows."""


class Entity(Model):
    id: Text
    """Unique within the video."""
    name: Text
    """The name that every caption and question uses for it."""
    kind: EntityKind
    """`person`, `animal` or `object`; `voice` is a speaker who is never seen."""
    description: str | None = None
    """What tells it apart from the others."""


class TimedItem(Model):
    id: Text
    """Unique within the video; questions cite it as evidence."""
    start: Seconds
    """Seconds from the start of the video."""
    end: Seconds
    """Seconds from the start of the video."""

    @model_validator(mode="after")
    def _validate_time_order(self) -> Self:
        if self.end < self.start:
            raise ValueError(f"ends at {self.end:g} s, before its start at {self.start:g} s")
        return self


class Utterance(TimedItem):
    text: Text
    """The words as spoken."""
    voice: str | None = None
    """How the voice sounds, judged without the picture."""
    speaker: str | None = None
    """Id of the entity that speaks."""
    on_screen: bool | None = None
    """Whether the speaker is in view; null when unknown."""
    confidence: Annotated[Probability | None, FORMAT_2] = None
    """Estimated probability, 0 to 1, that every word is right; null where the transcriber gives none."""


class SoundEvent(TimedItem):
    label: Text
    """The best name for the sound, which the picture may have sharpened."""
    heard_as: Text
    """The name given from sound alone."""
    audioset_id: str | None = None
    """Its class in the AudioSet ontology."""
    heard_by: list[str] = []
    """The listeners that heard it."""
    source: str | None = None
    """Id of the entity that makes it."""
    on_screen: bool | None = None
    """Whether what makes it is in view; null when unknown."""
    confidence: Annotated[Probability | None, FORMAT_2] = None
    """0 to 1; null where the listener gives none."""

    @property
    def is_named(self) -> bool:
        """False for a sound that has no class, only a description from signal measurements."""
        return not self.label.startswith(UNNAMED_SOUND_PREFIX)


class Shot(TimedItem):
    text: Text
    """What is seen during this time, and nothing that is only heard."""
    entities: list[str] = []
    """Ids of the entities that take part."""


class Captions(Model):
    audio: str | None = None
    """What is heard, and nothing that is only seen; null without sound."""
    visual: str | None = None
    """What is seen, and nothing that is only heard."""
    joint: str | None = None
    """Both, with sounds tied to what is in view."""


class Segment(TimedItem):
    visual_events: list[str] = []
    """What is seen, one event an entry, in order: the texts of its shots, where it has any."""
    captions: Captions = Captions()
    """Captions of this segment."""


class Timeline(Model):
    duration: Annotated[float, Field(gt=0)]
    """Length of the stored video in seconds."""
    has_audio: bool
    """False when the video has no sound track, or a silent one."""
    language: str | None = None
    """ISO 639 code of the main spoken language."""
    summary: str | None = None
    """One short paragraph on the whole video."""
    entities: list[Entity] = []
    """The people, animals and objects that matter."""
    speech: list[Utterance] = []
    """What is said."""
    sounds: list[SoundEvent] = []
    """Sounds other than speech."""
    shots: Annotated[list[Shot], FORMAT_2] = []
    """Timed visual events, in order; empty where their times are unknown."""
    segments: list[Segment] = []
    """Consecutive stretches that cover the video."""
    captions: Captions = Captions()
    """Captions of the whole video."""

    @property
    def named_sounds(self) -> list[SoundEvent]:
        return [sound for sound in self.sounds if sound.is_named]

    def get_items_by_id(self) -> dict[str, TimedItem]:
        """Return the utterances, sound events, shots and segments, which questions can cite, by id."""
        return {item.id: item for item in (*self.speech, *self.sounds, *self.shots, *self.segments)}

    def group_shots_by_segment(self) -> dict[str, list[Shot]]:
        """Return the shots that overlap each segment, by segment id. A shot can belong to several segments."""
        shots_by_segment: dict[str, list[Shot]] = {}
        for shot in self.shots:
            for segment in find_segments(self.segments, shot.start, shot.end):
                shots_by_segment.setdefault(segment.id, []).append(shot)
        return shots_by_segment

    @model_validator(mode="after")
    def _validate_timeline(self) -> Self:
        check_unique_values(
            "id",
            [
                item.id
                for items in (self.entities, self.speech, self.sounds, self.shots, self.segments)
                for item in items
            ],
        )
        self._check_times()
        self._check_segment_contiguity()
        self._check_references()
        self._check_silence()
        return self

    def _check_times(self) -> None:
        for field in ("speech", "sounds", "shots", "segments"):
            for index, item in enumerate(getattr(self, field)):
                if item.end > self.duration + TIME_TOLERANCE_SECONDS:
                    raise ValueError(f"{field}[{index}].end: {item.end:g} s is past the end ({self.duration:g} s)")

    def _check_segment_contiguity(self) -> None:
        previous_end = 0.0
        for index, segment in enumerate(self.segments):
            if abs(segment.start - previous_end) > TIME_TOLERANCE_SECONDS:
                raise ValueError(f"segments[{index}].start: is {segment.start:g} s, must be {previous_end:g} s to tile")
            if segment.end == segment.start:
                raise ValueError(f"segments[{index}].end: the segment is empty")
            previous_end = segment.end
        if self.segments and self.duration - previous_end > TIME_TOLERANCE_SECONDS:
            raise ValueError(f"segments: they stop at {previous_end:g} s of {self.duration:g} s")

    def _check_references(self) -> None:
        entity_ids = {None, *(entity.id for entity in self.entities)}
        for field, reference_field in (("speech", "speaker"), ("sounds", "source")):
            for index, item in enumerate(getattr(self, field)):
                if getattr(item, reference_field) not in entity_ids:
                    raise ValueError(
                        f"{field}[{index}].{reference_field}: no entity has the id {getattr(item, reference_field)!r}"
                    )
        for index, shot in enumerate(self.shots):
            if unknown_ids := [entity_id for entity_id in shot.entities if entity_id not in entity_ids]:
                raise ValueError(f"shots[{index}].entities: no entity has the id {unknown_ids[0]!r}")

    def _check_silence(self) -> None:
        if self.has_audio:
            return
        has_audio_caption = any(
            part.audio is not None for part in (self.captions, *(s.captions for s in self.segments))
        )
        if self.speech or self.sounds or has_audio_caption:
            raise ValueError("has_audio: is false, yet there is speech, a sound or an audio caption")


def find_segments(segments: Sequence[Segment], start: float, end: float) -> Sequence[Segment]:
    """Return the ordered `segments` that overlap `start` to `end`, or that touch it if it has no duration."""
    find_first, find_last = (bisect_left, bisect_right) if start == end else (bisect_right, bisect_left)
    first_index = find_first(segments, start, key=lambda segment: segment.end)
    return segments[first_index : find_last(segments, end, key=lambda segment: segment.start)]


def check_unique_values(label: str, values: Iterable[str]) -> None:
    values = list(values)
    if len(set(values)) < len(values):
        value, count = next(item for item in Counter(values).items() if item[1] > 1)
        raise ValueError(f"{label} {value!r} occurs {count} times")


def is_visual_item(item: TimedItem) -> bool:
    return isinstance(item, Segment | Shot)
