"""Local linker: scores the object classes in the frames of each audio item, to find its source and refine its label.

At one frame per second, it can detect a dog but not the movement of its jaws. `on_screen` is therefore True if a
possible source is detected with confidence (for speech, a person close enough to be the speaker), False if no source
is detected even with a low score, and None otherwise.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import batched

from avdc_schema import Entity, SoundEvent, TimedItem, Timeline, Utterance
from generation.local.base import BaseLocalModel, get_or_run_job
from generation.local.vision.frames import FRAMES_VERSION, get_integer_seconds
from generation.local.vision.object_classes import (
    OBJECT_CLASSES,
    OBJECT_CLASSES_VERSION,
    Detections,
    filter_most_specific,
    list_queries,
)
from generation.local.vision.sharpening import SHARPENING_VERSION, list_alternatives
from generation.runtime import RunContext, Video
from generation.vocabulary.sounds import SoundClass, get_ancestors, match_sound

_MIN_PRESENT_SCORE, _MAX_ABSENT_SCORE = 0.2, 0.1
_MIN_SPEAKER_FACE_HEIGHT = 0.12
"""As a fraction of the frame height."""
_MIN_SPEAKER_AREA = 0.2
_MIN_REFINEMENT_SCORE = 0.28
_MIN_FINAL_CONFIDENCE = 0.8
"""A sound with this `confidence` can be narrowed to a descendant, but not replaced by a similar class."""
_SECONDS_PER_FRAME, _MAX_FRAMES_PER_ITEM = 3, 4
_FRAMES_PER_JOB = 64


class DetectorLinker(BaseLocalModel):
    method = (3, FRAMES_VERSION, OBJECT_CLASSES_VERSION, SHARPENING_VERSION)

    async def link_sounds(self, run: RunContext, video: Video, timeline: Timeline) -> Timeline:
        items: list[TimedItem] = [*timeline.speech, *filter(_is_linkable_sound, timeline.sounds)]
        seconds_by_id = {item.id: sample_frame_seconds(item, timeline.duration) for item in items}
        detections_by_second: dict[int, Detections] = {}
        for batch in batched(sorted(set().union(*seconds_by_id.values())), _FRAMES_PER_JOB, strict=False):
            job = ("detector.detect", (self.model,), (video.visual.path, batch), len(batch))
            detections = await get_or_run_job(run, video.id, [self.version, batch], list[Detections], *job)
            detections_by_second.update(zip(batch, detections, strict=True))
        return apply_detections(
            timeline,
            {id: [detections_by_second[second] for second in seconds] for id, seconds in seconds_by_id.items()},
        )


def sample_frame_seconds(item: TimedItem, duration: float) -> list[int]:
    """Return the frame time near the middle of each equal interval of `item`.

    An even second is preferred, because the viewer has already embedded its frame.
    """
    seconds = get_integer_seconds((item.start, item.end)) or [min(round(item.start), math.ceil(duration) - 1)]
    count = min(_MAX_FRAMES_PER_ITEM, math.ceil(len(seconds) / _SECONDS_PER_FRAME))
    parts = (seconds[len(seconds) * index // count : len(seconds) * (index + 1) // count] for index in range(count))
    return [min(part, key=lambda second: (second % 2, abs(second - part[len(part) // 2]))) for part in parts]


def apply_detections(timeline: Timeline, detections_by_id: Mapping[str, list[Detections]]) -> Timeline:
    """Link the audio items of `timeline` whose frames have an entry in `detections_by_id`."""

    def get_evidence(item: TimedItem) -> tuple[list[Detections], list[str], list[Entity]]:
        if timeline.shots:
            descriptions = [shot.text for shot in timeline.shots if shot.start < item.end and item.start < shot.end]
        else:
            segments = (other for other in timeline.segments if other.start < item.end and item.start < other.end)
            descriptions = [event for segment in segments for event in segment.visual_events]
        return detections_by_id[item.id], descriptions, timeline.entities

    speech = [_link_speech(item, *get_evidence(item)) for item in timeline.speech]
    if sum(item.on_screen is False for item in speech) > sum(item.on_screen is True for item in speech):
        # The video is probably narrated, so a visible face does not identify the speaker.
        speech = [item.replace(on_screen=None, speaker=None) if item.on_screen else item for item in speech]
    sounds = [
        _link_sound(sound, *get_evidence(sound)) if _is_linkable_sound(sound) else sound for sound in timeline.sounds
    ]
    return timeline.replace(speech=speech, sounds=sounds)


def _is_linkable_sound(sound: SoundEvent) -> bool:
    sound_class = match_sound(sound.heard_as) if sound.is_named else None
    return bool(sound_class and (sound_class.sources or list_alternatives(sound_class)))


def _link_speech(
    utterance: Utterance, frames: list[Detections], descriptions: list[str], entities: Sequence[Entity]
) -> Utterance:
    is_close = all(
        frame.face_height >= _MIN_SPEAKER_FACE_HEIGHT or frame.person_area >= _MIN_SPEAKER_AREA for frame in frames
    )
    if is_close and all(frame.get_detection_score("person") >= _MIN_PRESENT_SCORE for frame in frames):
        return utterance.replace(on_screen=True, speaker=_find_unique_entity_id("person", descriptions, entities))
    # In a cartoon, an animal can be the speaker.
    is_cartoon = any("cartoon" in event or "animated" in event for event in descriptions)
    speakers = ("person", "animal") if is_cartoon else ("person",)
    return utterance.replace(on_screen=False) if _are_sources_absent(speakers, frames, descriptions) else utterance


def _link_sound(
    sound: SoundEvent, frames: list[Detections], descriptions: list[str], entities: Sequence[Entity]
) -> SoundEvent:
    sound_class = match_sound(sound.heard_as)
    assert sound_class is not None
    if match := _choose_alternative(sound_class, sound.confidence, frames):
        label, source = match
        return sound.replace(label=label, on_screen=True, source=_find_unique_entity_id(source, descriptions, entities))
    for source in sound_class.sources:
        is_described = descriptions and all(map(OBJECT_CLASSES[source].is_named_in, descriptions))
        is_plausible = OBJECT_CLASSES[source].kind == "scenery" or all(
            frame.get_hint_score(source) >= _MIN_PRESENT_SCORE for frame in frames
        )
        if _is_source_detected(source, frames, _MIN_PRESENT_SCORE) or (is_described and is_plausible):
            return sound.replace(on_screen=True, source=_find_unique_entity_id(source, descriptions, entities))
    is_absent = sound_class.sources and _are_sources_absent(sound_class.sources, frames, descriptions)
    return sound.replace(on_screen=False) if is_absent else sound


def _choose_alternative(
    sound_class: SoundClass, confidence: float | None, frames: list[Detections]
) -> tuple[str, str] | None:
    """Return the label and source of the only alternative to `sound_class` whose source has a high score."""
    alternatives = list_alternatives(sound_class)
    detected = [source for source in alternatives if _is_source_detected(source, frames, _MIN_REFINEMENT_SCORE)]
    sources = filter_most_specific(detected)
    if len(sources) != 1:
        return None
    # A gun in view confirms "gunfire", even with fireworks behind it.
    own_sources = (name for name in sound_class.sources if sources[0] not in list_queries(name))
    if any(_is_source_detected(name, frames, _MIN_PRESENT_SCORE) for name in own_sources):
        return None
    alternative = alternatives[sources[0]]
    is_contradiction = bool(sound_class.sources) and sound_class not in get_ancestors(alternative)
    return None if is_contradiction and (confidence or 0) >= _MIN_FINAL_CONFIDENCE else (alternative.label, sources[0])


def _is_source_detected(source: str, frames: list[Detections], min_score: float) -> bool:
    return 2 * sum(frame.get_detection_score(source) >= min_score for frame in frames) >= len(frames)


def _are_sources_absent(sources: Sequence[str], frames: list[Detections], descriptions: list[str]) -> bool:
    """Return whether no frame contains any of `sources`, and no description names one.

    A moderate score is ignored if another class fits the same box better, such as a dog score on a cat.
    """
    names = {query for source in sources for query in list_queries(source) if query in OBJECT_CLASSES}
    return not any(OBJECT_CLASSES[name].is_named_in(text) for name in names for text in descriptions) and all(
        frame.get_detection_score(name) < _MAX_ABSENT_SCORE and frame.get_hint_score(name) < _MIN_PRESENT_SCORE
        for name in sources
        for frame in frames
    )


def _find_unique_entity_id(source: str, descriptions: list[str], entities: Sequence[Entity]) -> str | None:
    """Return the id of the only entity that matches `source` and occurs in `descriptions`, or None."""
    candidates = [
        entity
        for entity in entities
        if source == entity.kind or OBJECT_CLASSES[source].is_named_in(entity.name)
        if any(
            OBJECT_CLASSES[entity.name].is_named_in(event)
            if entity.name in OBJECT_CLASSES
            else entity.name.casefold() in event.casefold()
            for event in descriptions
        )
    ]
    return candidates[0].id if len(candidates) == 1 and candidates[0].name != "group of people" else None
