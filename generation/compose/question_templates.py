"""Question templates. Each yields every draft of its type that has a unique answer in the timeline.

A question must require both modalities: the answer's modality must contain a different answer at another time, so
that only the cue in the other modality selects the correct one.
"""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from avdc_schema import SoundEvent, Utterance
from generation.compose.events import (
    BOUNDARY_TOLERANCE_SECONDS,
    AudioCue,
    Cues,
    VisualEvent,
    build_speech_cue,
    compute_overlap,
    is_narrated,
    is_within_event,
    to_audio_cue,
)
from generation.compose.grammar import quote_text, to_clause, to_sentence, to_sound_clause
from generation.questions.option_sets import get_word_stems
from generation.questions.timing import TIMING_TOLERANCE_SECONDS
from generation.vocabulary.sounds import are_related_sounds

_MIN_ORDER_GAP_SECONDS = 1.0


@dataclass(frozen=True)
class QuestionDraft:
    question: str
    answer: str
    audio_cues: list[AudioCue]
    visual_events: list[VisualEvent]
    decomposition: str
    integration: str
    distractors: list[str] = field(default_factory=list)
    """Incorrect answers, best first. With fewer than three, the draft can only be an open question."""
    subtask: str | None = None
    has_open_form: bool = True
    """False if the question depends on its options."""


QuestionTemplate = Callable[[Cues, random.Random], Iterator[QuestionDraft]]


def draft_visual_during_sound(cues: Cues, rng: random.Random) -> Iterator[QuestionDraft]:
    sound_cues = [cue for cue in cues.audio_cues if not cue.is_speech]
    return _draft_visual_during_audio(cues, sound_cues, "audio_guided", rng)


def draft_visual_during_speech(cues: Cues, rng: random.Random) -> Iterator[QuestionDraft]:
    return _draft_visual_during_audio(cues, [cue for cue in cues.audio_cues if cue.is_speech], "visual_context", rng)


def _draft_visual_during_audio(
    cues: Cues, audio_cues: list[AudioCue], subtask: str, rng: random.Random
) -> Iterator[QuestionDraft]:
    for cue in audio_cues:
        event = cues.find_concurrent_visual_event(cue)
        if event and _is_valid_answer(event, cue, cues) and cues.find_dissimilar_events(event):
            stem = rng.choice(["What is mainly in view while {}?", "What does the picture mainly show when {}?"])
            yield QuestionDraft(
                question=stem.format(cue.text),
                answer=event.answer,
                audio_cues=[cue],
                visual_events=[event],
                decomposition=f"Find the moment when {cue.text}, then look at the picture.",
                integration=f"That is heard only once, and at that moment {to_clause(event.statement)}.",
                distractors=_rank_by_length_difference(event.answer, cues.list_visual_distractors(event)),
                subtask=subtask,
            )


def draft_sound_during_visual(cues: Cues, rng: random.Random) -> Iterator[QuestionDraft]:
    for event in cues.visual_cues:
        concurrent = [
            item for item in cues.timeline.sounds if compute_overlap(item, event) > BOUNDARY_TOLERANCE_SECONDS
        ]
        if len(concurrent) != 1 or (sound := concurrent[0]) not in cues.confirmed_sounds:
            continue
        others = [
            to_sentence(to_sound_clause(other.heard_as))
            for other in cues.confirmed_sounds
            if not are_related_sounds(other.heard_as, sound.heard_as)
        ]
        is_concurrent = is_within_event(sound, event) or compute_overlap(sound, event) >= 1
        # A sound that covers most of the video is the most probable answer without the frames.
        is_pervasive = sound.end - sound.start > cues.timeline.duration / 2
        if others and is_concurrent and not is_pervasive and not _has_shared_subject(to_audio_cue(sound), event):
            has_speech = any(compute_overlap(utterance, event) > 0 for utterance in cues.timeline.speech)
            prefix = "Apart from speech, what" if has_speech else "What"
            text = to_sound_clause(sound.heard_as)
            yield QuestionDraft(
                question=f"{prefix} is heard while {to_clause(event.statement)}?",
                answer=to_sentence(text),
                audio_cues=[to_audio_cue(sound)],
                visual_events=[event],
                decomposition=f"Find the moment when {to_clause(event.statement)}, then listen.",
                integration=f"That is seen only once, and during it {text}.",
                distractors=_rank_by_length_difference(to_sentence(text), others),
                subtask="vision_guided",
            )


def draft_speech_during_visual(cues: Cues, rng: random.Random) -> Iterator[QuestionDraft]:
    for event in cues.visual_cues:
        concurrent = [
            utterance
            for utterance in cues.timeline.speech
            if compute_overlap(utterance, event) > BOUNDARY_TOLERANCE_SECONDS
        ]
        others = [utterance for utterance in cues.confirmed_speech if compute_overlap(utterance, event) <= 0]
        is_contained = all(is_within_event(item, event) and item in cues.confirmed_speech for item in concurrent)
        transcript = " ".join(utterance.text for utterance in concurrent)
        is_revealed = any(_has_shared_subject(to_audio_cue(item), event) for item in concurrent)
        if concurrent and others and is_contained and not is_revealed and len(transcript) <= 240:
            yield QuestionDraft(
                question=f"What is said while {to_clause(event.statement)}?",
                answer=quote_text(transcript),
                audio_cues=[to_audio_cue(utterance) for utterance in concurrent],
                visual_events=[event],
                decomposition=f"Find the moment when {to_clause(event.statement)}, then listen for words.",
                integration="That is seen only once, and these are the words spoken during it.",
                distractors=_rank_by_length_difference(
                    quote_text(transcript), [quote_text(other.text) for other in others if other.text not in transcript]
                ),
                subtask="audio_context",
            )


def draft_visual_change(cues: Cues, rng: random.Random) -> Iterator[QuestionDraft]:
    pairs = [(old, new) for old, new in pairwise(cues.visual_events) if old.is_exact and new.is_exact]
    changes = [(old, new) for old, new in pairs if old.end == new.start and not old.is_similar_to(new)]
    # The delay is measured from the end of the cue, so a long utterance is quoted by its last words.
    speech_cues = (build_speech_cue(item, cues.transcript, quotes_end=True) for item in cues.confirmed_speech)
    for cue in (*(cue for cue in cues.audio_cues if not cue.is_speech), *filter(None, speech_cues)):
        if not (before := cues.find_concurrent_visual_event(cue)) or len(changes) < 2:
            continue
        after = next((new for old, new in changes if old is before), None)
        if after and after.start - cue.end <= TIMING_TOLERANCE_SECONDS and _is_valid_answer(after, cue, cues):
            yield QuestionDraft(
                question=f"What does the picture change to just after {cue.text}?",
                answer=after.answer,
                audio_cues=[cue],
                visual_events=[before, after],
                decomposition=f"Find the moment when {cue.text}, then wait for the picture to change.",
                integration=f"At that moment {to_clause(before.statement)}. "
                f"In the picture that follows, {to_clause(after.statement)}.",
                distractors=_rank_by_length_difference(after.answer, cues.list_visual_distractors(after)),
            )


def draft_first_event(cues: Cues, rng: random.Random) -> Iterator[QuestionDraft]:
    def is_interior_item(item: AudioCue | VisualEvent) -> bool:
        # Nothing can precede the start or follow the end, so one modality would answer the question.
        margin = max(2.0, 0.1 * cues.timeline.duration)
        return margin <= item.start and item.end <= cues.timeline.duration - margin

    for cue in filter(is_interior_item, cues.audio_cues):
        events = filter(is_interior_item, cues.visual_cues)
        if disjoint_events := [event for event in events if compute_overlap(event, cue) <= -_MIN_ORDER_GAP_SECONDS]:
            event = min(disjoint_events, key=lambda event: -compute_overlap(event, cue))
            clauses = [cue.text, to_clause(event.statement)]
            first, second = clauses if cue.start < event.start else reversed(clauses)
            rng.shuffle(clauses)
            yield QuestionDraft(
                question=f"Which comes first: the moment when {clauses[0]}, or the moment when {clauses[1]}?",
                answer=to_sentence(f"first {first}. Later, {second}"),
                audio_cues=[cue],
                visual_events=[event],
                decomposition="Find what is heard, find what is seen, and compare their times.",
                integration=f"The moment when {first} is over before the other begins.",
            )


def draft_speaker_visibility(cues: Cues, rng: random.Random) -> Iterator[QuestionDraft]:
    """Yield drafts that ask whether a speaker is visible.

    The video must have both on-screen and off-screen speech, which excludes narration. The timeline must be verified,
    because a detector cannot distinguish a speaker from a silent person in view.
    """
    if not cues.is_verified or not {True, False} <= {utterance.on_screen for utterance in cues.confirmed_speech}:
        return
    for cue in cues.audio_cues:
        item = cue.item
        # A visible face may not be the speaker's, so a speaker in view must be identified.
        if not isinstance(item, Utterance) or item.on_screen is None or (item.on_screen and not item.speaker):
            continue
        if (event := cues.find_concurrent_visual_event(cue)) and cues.find_dissimilar_events(event):
            visibility = "in view" if item.on_screen else "off screen"
            yield QuestionDraft(
                question=f"When {cue.text}, is the speaker in view?",
                answer=f"{'Yes' if item.on_screen else 'No'}, the speaker is {visibility}.",
                audio_cues=[cue],
                visual_events=[event],
                decomposition=f"Find the moment when {cue.text}, then look for the speaker.",
                integration=f"At that moment {to_clause(event.statement)}, and the speaker is {visibility}.",
            )


def _is_valid_answer(event: VisualEvent, cue: AudioCue, cues: Cues) -> bool:
    """Return whether `event` is specific and cannot be inferred from the audio at `cue`."""
    return not (event.is_generic or _has_shared_subject(cue, event) or is_narrated(event, cues.timeline))


def _has_shared_subject(cue: AudioCue, event: VisualEvent) -> bool:
    """Return whether `cue` and `event` share a subject ("a dog barks", "a dog runs"), so one implies the other."""
    item = cue.item
    text = item.text if isinstance(item, Utterance) else f"{item.heard_as} {item.label}"
    is_visible_source = isinstance(item, SoundEvent) and item.on_screen
    return bool(is_visible_source or get_word_stems(text) & get_word_stems(event.text) & event.content_terms)


def _rank_by_length_difference(answer: str, candidates: list[str]) -> list[str]:
    unique_candidates = dict.fromkeys(text for text in candidates if text != answer)
    return sorted(unique_candidates, key=lambda text: abs(len(text) - len(answer)))
