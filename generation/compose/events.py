"""Timed visual events and audio cues that composed captions and questions refer to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from avdc_schema import Segment, Shot, SoundEvent, Timeline, Utterance
from generation.compose.grammar import quote_text, to_sentence, to_sound_clause
from generation.compose.subjects import extract_subject
from generation.questions.confirmation import filter_confirmed_items
from generation.questions.option_sets import get_word_stems
from generation.vocabulary.sounds import are_related_sounds
from generation.vocabulary.text import split_words, stem_word

# Stems that do not distinguish visual events.
_GENERIC_STEMS = frozenset(
    stem_word(word)
    for word in split_words(
        "we see view shot close up down front background center large small looking standing sitting around against "
        "red green blue yellow orange purple pink brown gray grey black white light dark"
    )
)
_FILLER_STEMS = frozenset(map(stem_word, split_words("we see view shot image shows")))
_PERSON_STEMS = frozenset(
    map(stem_word, split_words("person people man men woman women someone boy girl child children group"))
)
_ANIMAL_STEMS = frozenset(map(stem_word, split_words("animal creature character cartoon")))
_NARRATION_MARGIN_SECONDS = 3


@dataclass(frozen=True)
class VisualEvent:
    start: float
    end: float
    text: str
    evidence_ids: tuple[str, ...]
    """The ids of its shots, or of its segments if it has no shot."""
    is_exact: bool
    """False if `start` and `end` are only bounds on the event's time."""
    subject: str | None = None
    """If set, the only part of `text` that a question states."""

    @property
    def statement(self) -> str:
        return to_sentence(f"we see {self.subject}" if self.subject else self.text)

    @property
    def answer(self) -> str:
        return to_sentence(self.subject or self.text)

    @cached_property
    def content_terms(self) -> frozenset[str]:
        return _get_content_terms(self.text)

    @cached_property
    def stated_terms(self) -> frozenset[str]:
        return _get_content_terms(self.subject or self.text)

    @property
    def is_generic(self) -> bool:
        """Whether `statement` says only "a person" or "an animal", which can also be true of undescribed frames."""
        return self.stated_terms <= {"person", "animal"}

    def is_rephrasing_of(self, other: VisualEvent) -> bool:
        """Return whether this description only adds a few words to `other`, or only omits some."""
        stems, other_stems = (get_word_stems(event.text) for event in (self, other))
        stems, other_stems = stems - _FILLER_STEMS, other_stems - _FILLER_STEMS
        is_substitution = bool(stems - other_stems and other_stems - stems)
        return not is_substitution and len(stems & other_stems) >= max(0.75 * len(stems), 0.5 * len(other_stems))

    def is_similar_to(self, other: VisualEvent) -> bool:
        """Return whether either description could also apply to the other event. False positives are preferred."""
        if self.subject and (self.stated_terms & other.content_terms or other.stated_terms & self.content_terms):
            return True
        min_term_count = min(len(self.content_terms), len(other.content_terms))
        return len(self.content_terms & other.content_terms) >= 0.25 * min_term_count


def _get_content_terms(text: str) -> frozenset[str]:
    stems = get_word_stems(text) - _GENERIC_STEMS
    return frozenset(
        "person" if word in _PERSON_STEMS else "animal" if word in _ANIMAL_STEMS else word for word in stems
    )


def get_segment_visual_events(segment: Segment, shots: Sequence[Shot]) -> list[VisualEvent]:
    segment_shots = [shot for shot in shots if segment.start <= (shot.start + shot.end) / 2 < segment.end]
    if segment_shots and {shot.text for shot in segment_shots} == set(segment.visual_events):
        events = [VisualEvent(shot.start, shot.end, shot.text, (shot.id,), True) for shot in segment_shots]
        return _merge_repeated_events(events)
    texts = segment.visual_events or list(filter(None, [segment.captions.visual]))
    is_exact = len(segment.visual_events) == 1
    return [VisualEvent(segment.start, segment.end, text, (segment.id,), is_exact) for text in texts]


def get_video_visual_events(timeline: Timeline) -> list[VisualEvent]:
    events = [VisualEvent(shot.start, shot.end, shot.text, (shot.id,), True) for shot in timeline.shots] or [
        event for segment in timeline.segments for event in get_segment_visual_events(segment, [])
    ]
    return _merge_repeated_events(events)


def _merge_repeated_events(visual_events: list[VisualEvent]) -> list[VisualEvent]:
    merged: list[VisualEvent] = []
    for event in visual_events:
        last = merged[-1] if merged else None
        if last and (last.text, last.is_exact, last.end) == (event.text, event.is_exact, event.start):
            evidence_ids = tuple(dict.fromkeys((*last.evidence_ids, *event.evidence_ids)))
            merged[-1] = replace(last, end=event.end, evidence_ids=evidence_ids)
        else:
            merged.append(event)
    return merged


_QUOTE_LENGTH_RANGE = range(3, 13)
_EXCERPT_WORD_COUNT = 8
_EXCERPT_MARGIN_SECONDS = 1.0
"""Added to the duration of an excerpt, which is estimated from its length."""
BOUNDARY_TOLERANCE_SECONDS = 0.3


@dataclass(frozen=True)
class AudioCue:
    """An audio item that occurs once, with a clause that describes it."""

    item: SoundEvent | Utterance
    start: float
    end: float
    text: str

    @property
    def statement(self) -> str:
        return to_sentence(self.text)

    @property
    def is_speech(self) -> bool:
        return isinstance(self.item, Utterance)


@dataclass(frozen=True)
class Cues:
    timeline: Timeline
    transcript: str
    """The normalized words of all utterances."""
    is_verified: bool
    visual_events: list[VisualEvent]
    """The events that a question can state."""
    confirmed_sounds: list[SoundEvent]
    confirmed_speech: list[Utterance]
    """Only confirmed items are evidence. The others can still make a cue or an answer ambiguous."""
    audio_cues: list[AudioCue]
    visual_cues: list[VisualEvent]
    """Visual events that have exact times, are not similar to any other, and are not named by concurrent speech."""

    def find_concurrent_visual_event(self, audio_cue: AudioCue) -> VisualEvent | None:
        """Return the exactly timed visual event that contains all of `audio_cue`, or None."""
        return next(
            (event for event in self.visual_events if event.is_exact and is_within_event(audio_cue, event)), None
        )

    def find_dissimilar_events(self, event: VisualEvent) -> list[VisualEvent]:
        """Return the visual events that neither overlap nor resemble `event`."""
        disjoint_events = (other for other in self.visual_events if compute_overlap(event, other) <= 0)
        return [other for other in disjoint_events if not event.is_similar_to(other)]

    def list_visual_distractors(self, event: VisualEvent) -> list[str]:
        return [other.answer for other in self.find_dissimilar_events(event) if not other.is_generic]


TimedValue = AudioCue | VisualEvent | SoundEvent | Utterance


def compute_overlap(first: TimedValue, second: TimedValue) -> float:
    """Return the overlap in seconds, or the negated gap if the intervals are disjoint."""
    return min(first.end, second.end) - max(first.start, second.start)


def is_within_event(item: TimedValue, event: VisualEvent) -> bool:
    """Return whether `item` lies within `event`. A short item may exceed it by only a fifth of its duration."""
    tolerance = min(BOUNDARY_TOLERANCE_SECONDS, (item.end - item.start) / 5)
    return event.start - tolerance <= item.start and item.end <= event.end + tolerance


def to_audio_cue(item: SoundEvent | Utterance) -> AudioCue:
    text = to_sound_clause(item.heard_as) if isinstance(item, SoundEvent) else f"someone says {quote_text(item.text)}"
    return AudioCue(item, item.start, item.end, text)


def find_cues(timeline: Timeline, is_verified: bool) -> Cues:
    all_events = visual_events = get_video_visual_events(timeline)
    if not is_verified:
        all_events = [replace(event, subject=extract_subject(event.text)) for event in all_events]
        visual_events = [event for event in all_events if event.subject]
    confirmed = filter_confirmed_items(timeline, is_verified)
    named_sounds = timeline.named_sounds
    audio_cues = [
        to_audio_cue(sound)
        for sound in confirmed.sounds
        if not any(
            other.id != sound.id and are_related_sounds(sound.heard_as, other.heard_as) for other in named_sounds
        )
    ]
    transcript = " ".join(word for utterance in timeline.speech for word in split_words(utterance.text))
    audio_cues += filter(None, (build_speech_cue(utterance, transcript) for utterance in confirmed.speech))
    visual_cues = [
        event
        for event in visual_events
        if event.is_exact and not event.is_generic and not is_narrated(event, timeline)
        if not any(other is not event and event.is_similar_to(other) for other in all_events)
    ]
    audio_cues.sort(key=lambda cue: cue.start)
    return Cues(
        timeline, transcript, is_verified, visual_events, confirmed.sounds, confirmed.speech, audio_cues, visual_cues
    )


def is_narrated(event: VisualEvent, timeline: Timeline) -> bool:
    """Return whether speech near `event` names what it shows, so that the audio alone reveals its content and time."""
    nearby = (item for item in timeline.speech if compute_overlap(item, event) > -_NARRATION_MARGIN_SECONDS)
    return any(event.stated_terms & _get_content_terms(utterance.text) - {"person"} for utterance in nearby)


def build_speech_cue(utterance: Utterance, transcript: str, quotes_end: bool = False) -> AudioCue | None:
    """Return a cue that quotes `utterance` uniquely, or None.

    A long utterance is quoted by its start, or by its end if `quotes_end` is set.
    """
    words = utterance.text.split()
    # In scripts without spaces, a sentence splits into a single word.
    if len(words) < _QUOTE_LENGTH_RANGE.start and (utterance.text.isascii() or len(utterance.text) < 6):
        return None
    is_long = len(words) >= _QUOTE_LENGTH_RANGE.stop
    excerpt_words = words[-_EXCERPT_WORD_COUNT:] if quotes_end else words[:_EXCERPT_WORD_COUNT]
    excerpt = " ".join(excerpt_words if is_long else words).rstrip(".,;:")
    if transcript.count(" ".join(split_words(excerpt))) != 1:
        return None
    start, end = utterance.start, utterance.end
    if is_long:
        seconds = min(len(excerpt) / len(utterance.text) * (end - start) + _EXCERPT_MARGIN_SECONDS, end - start)
        start, end, excerpt = (
            (end - seconds, end, f"…{excerpt}") if quotes_end else (start, start + seconds, f"{excerpt}…")
        )
    return AudioCue(utterance, round(start, 3), round(end, 3), f"someone says {quote_text(excerpt)}")
