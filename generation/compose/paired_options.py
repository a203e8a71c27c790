"""Questions with 2 x 2 options, which a clip with a single shot can support.

One axis is a visual fact and the other an audio fact. Each modality eliminates only two of the four options.
"""

import random
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, product

from avdc_schema import SoundEvent, Timeline, Utterance
from generation.compose.events import AudioCue, Cues, VisualEvent, compute_overlap, is_within_event, to_audio_cue
from generation.compose.grammar import to_sentence, to_sound_clause
from generation.compose.question_templates import QuestionDraft
from generation.questions.option_sets import get_word_stems, list_visual_texts
from generation.vocabulary.sounds import SOUNDS, get_ancestors, match_sound
from generation.vocabulary.text import split_words

# Each table lists nouns that are equally likely a priori. Nouns in one group can occur together or be confused, so a
# distractor comes from another group of the table. Nouns after "|" only mark the group as present.
_VISUAL_TABLES = (
    (
        "dog cat fox | puppy kitten wolf",
        "rabbit squirrel mouse | bunny hare rodent",
        "horse cow sheep goat deer | donkey cattle",
        "elephant bear monkey lion | gorilla tiger",
        "bird rooster duck | owl chicken hen goose",
    ),
    (
        "car truck bus motorcycle | vehicle traffic van highway street road",
        "boat ship | water sea",
        "train",
        "airplane helicopter | plane",
    ),
    (
        "clock | watch tower",
        "robot | machine gun",
        "bicycle | bike street road",
        "candle | flame table",
        "globe | planet",
    ),
    ("guitar violin cello", "piano | keyboard", "harp", "trumpet saxophone flute"),
    (
        "forest field meadow mountain hill river stream "
        "| woods tree grass trail path park landscape rock valley bridge",
        "street highway road bridge city | car building sidewalk race marathon traffic trail path",
        "beach lake harbor | sea ocean water sand boat bridge mountain",
        "desert | sand rock",
    ),
    (
        "hallway corridor staircase | door hall stairs",
        "kitchen restaurant | table",
        "office classroom library | desk computer",
        "bedroom | bed",
        "bathroom | toilet bathtub shower",
    ),
)
# Sounds that are common in real videos, grouped by the settings that suggest them.
_SOUND_TABLES = (
    ("birds chirping", "dog barking", "thunder", "crickets chirping", "rooster crowing", "frog croaking"),
    ("music", "applause", "laughter", "siren wailing", "church bells", "phone ringing", "car horn", "cheering"),
)
_VISIBLE_SOURCE_SOUNDS = ("singing", "coughing", "sneezing", "car horn", "car alarm")
_CROWD_SOUNDS = ("applause", "laughter", "cheering", "crowd noise", "crowd chatter", "clapping")
"""Sound classes that co-occur, so none is a valid distractor for another."""
_SOURCE_SYNONYMS = {
    "person": "man men woman women people child children boy girl crowd",
    "vehicle": "car truck bus motorcycle train boat highway street road",
    "car": "highway street road",
    "water": "river stream lake beach",
    "river": "stream",
    "chicken": "bird rooster",
    "rooster": "bird chicken",
    "animal": "dog cat fox horse cow sheep goat elephant bear monkey lion bird",
}
_SEQUENCE_WORDS = re.compile(
    r"^(?:and|but|so|then|next|first|finally|now|yes|no)\b|\b(?:it|he|she|they|him|them)\b", re.IGNORECASE
)
_SPEECH_CLAUSE = "someone speaks"
_MIN_SHOT_SECONDS, _MIN_SPEECH_OVERLAP_SECONDS = 1.5, 1.0
_MAX_SAMPLED_SOUNDS = 8


def draft_concurrent_pair(cues: Cues, rng: random.Random) -> Iterator[QuestionDraft]:
    """Yield drafts that ask which of two shots coincides with which of two audio cues, all from `cues`."""
    for cue in cues.audio_cues:
        if not (event := next((item for item in cues.visual_cues if is_within_event(cue, item)), None)):
            continue
        other_events = [other for other in cues.visual_cues if other is not event]
        for other_event, other_cue in product(other_events, cues.audio_cues):
            is_disjoint = all(compute_overlap(other_cue.item, item) < -0.5 for item in (event, other_event))
            if is_disjoint and other_cue.is_speech == cue.is_speech:
                visual_texts = [item.statement.removesuffix(".") for item in (event, other_event)]
                options = [
                    f"{visual} while {audio}" for visual, audio in product(visual_texts, (cue.text, other_cue.text))
                ]
                yield _build_draft(
                    "Which of these happen at the same time?",
                    options,
                    [cue],
                    event,
                    "Find each event, then compare their times.",
                )
                break


def draft_sound_and_subject(cues: Cues, rng: random.Random) -> Iterator[QuestionDraft]:
    """Yield drafts that ask for a sound and a concurrently visible subject, unless one implies the other."""
    contrasts = list(_list_visual_contrasts(cues, rng))
    for sound in rng.sample(cues.confirmed_sounds, min(len(cues.confirmed_sounds), _MAX_SAMPLED_SOUNDS)):
        for event, noun, other_noun in (item for item in contrasts if compute_overlap(sound, item[0]) >= 1):
            is_source = sound.on_screen or any(_names_sound_source(name, sound.heard_as) for name in (noun, other_noun))
            if is_source:
                continue
            if other_clause := _select_absent_clause(sound, event, cues.timeline, rng):
                yield _build_subject_draft(to_audio_cue(sound), other_clause, event, (noun, other_noun), rng)


def draft_voice_and_subject(cues: Cues, rng: random.Random) -> Iterator[QuestionDraft]:
    """Yield drafts that ask whether speech or music accompanies a visible subject. They quote no words."""
    for (event, *nouns), utterance in product(_list_visual_contrasts(cues, rng), cues.confirmed_speech):
        is_concurrent = compute_overlap(utterance, event) >= _MIN_SPEECH_OVERLAP_SECONDS
        if is_concurrent and _filter_absent_sounds(["music"], cues.timeline, event):
            cue = replace(to_audio_cue(utterance), text=_SPEECH_CLAUSE)
            yield _build_subject_draft(cue, to_sound_clause("music"), event, nouns, rng)


def _build_subject_draft(
    cue: AudioCue, other_clause: str, event: VisualEvent, nouns: Sequence[str], rng: random.Random
) -> QuestionDraft:
    """Return a draft that pairs `nouns`, of which the first is in `event`, with `cue` and with `other_clause`."""
    options = [
        f"{_add_article(noun)} is in view while {clause}" for noun, clause in product(nouns, (cue.text, other_clause))
    ]
    stems = ["Which of these matches both the picture and the sound?", "What is seen, and what is heard with it?"]
    return _build_draft(rng.choice(stems), options, [cue], event, "Look at the picture, then listen.")


def draft_speech_and_subject(cues: Cues, rng: random.Random) -> Iterator[QuestionDraft]:
    """Yield drafts that ask which of two utterances is first or last, and which subject is visible during it."""
    # An utterance that starts with "then" or "yes", or refers back with a pronoun, leaks its position in the order.
    speech_cues = [
        cue for cue in cues.audio_cues if isinstance(cue.item, Utterance) and not _SEQUENCE_WORDS.search(cue.item.text)
    ]
    for position, ordered in (("earlier", speech_cues), ("later", speech_cues[::-1])) if len(speech_cues) > 1 else ():
        cue, other_cue = ordered[0], rng.choice(ordered[1:])
        for event, noun, other_noun in _list_visual_contrasts(cues, rng):
            if is_within_event(cue, event):
                quotes = [item.text.removeprefix("someone says ") for item in (cue, other_cue)]
                options = [
                    f"{quote}, with {_add_article(name)} in view" for quote, name in product(quotes, (noun, other_noun))
                ]
                question = f"Which of the two quoted lines is spoken {position}, and what is in view at that moment?"
                yield _build_draft(
                    question, options, [cue, other_cue], event, "Order the two lines, then look at the picture."
                )


def draft_source_visibility(cues: Cues, rng: random.Random) -> Iterator[QuestionDraft]:
    """Yield drafts that ask for a sound of `cues` and whether its source is visible."""
    for cue in cues.audio_cues:
        sound = cue.item
        if not isinstance(sound, SoundEvent) or sound.on_screen is None:
            continue
        event = cues.find_concurrent_visual_event(cue)
        # The shot's text must agree with the detector.
        if event is None or sound.on_screen != _names_sound_source(event.text, sound.heard_as):
            continue
        # The other sound has the same visibility, so that the frames alone eliminate neither sound.
        other_sounds = [
            name
            for name in _filter_absent_sounds(chain(_VISIBLE_SOURCE_SOUNDS, *_SOUND_TABLES), cues.timeline)
            if SOUNDS[name].sources and _names_sound_source(event.text, name) == sound.on_screen
        ]
        if other_sounds:
            visibilities = ("visible", "unseen")[:: 1 if sound.on_screen else -1]
            clauses = cue.text, to_sound_clause(rng.choice(other_sounds))
            options = [
                f"{clause}, and the source is {visibility}" for clause, visibility in product(clauses, visibilities)
            ]
            question = "Which of these sounds is heard, and is its source in the picture?"
            yield _build_draft(question, options, [cue], event, "Name the sound, then look for its source.")


def _build_draft(
    question: str, options: Sequence[str], audio_cues: list[AudioCue], event: VisualEvent, decomposition: str
) -> QuestionDraft:
    """Return a multiple-choice draft whose answer is the first of `options`."""
    answer, *distractors = map(to_sentence, options)
    integration = "The sound leaves two of the options, and the picture decides between them."
    return QuestionDraft(
        question, answer, audio_cues, [event], decomposition, integration, distractors, has_open_form=False
    )


def _list_visual_contrasts(cues: Cues, rng: random.Random) -> Iterator[tuple[VisualEvent, str, str]]:
    """Yield each event with a noun that it names, and a comparable noun that nothing in the video suggests."""
    timeline = cues.timeline
    video_stems = get_word_stems(
        " ".join([*list_visual_texts(timeline), *(entity.name for entity in timeline.entities)])
    )
    # A noun in the transcript would make the visual axis answerable from the audio.
    spoken_stems = get_word_stems(cues.transcript)
    video_stems |= spoken_stems
    for table in _VISUAL_TABLES:
        absent_nouns = [
            noun for group in table if video_stems.isdisjoint(get_word_stems(group)) for noun in _list_nouns(group)
        ]
        for event in cues.visual_events:
            if absent_nouns and event.is_exact and event.end - event.start >= _MIN_SHOT_SECONDS:
                yield from (
                    (replace(event, subject=event.subject and _add_article(noun)), noun, rng.choice(absent_nouns))
                    for group in table
                    if spoken_stems.isdisjoint(get_word_stems(group))
                    for noun in _list_nouns(group)
                    if _is_named_in(noun, event.text.replace("the woods", "a forest"))
                )


def _list_nouns(group: str) -> list[str]:
    return group.partition("|")[0].split()


def _is_named_in(noun: str, text: str) -> bool:
    """Return whether `text` has `noun` as the head of a phrase, and not as a modifier ("a mountain bike")."""
    followers = r"is|are|with|in|on|at|and|of|near|under|by|that|\w+ing|\w+ed|\w+s"
    return bool(re.search(rf"(?<!teddy )(?<!hot )\b{noun}(?:e?s)?(?:[.,;]|$| (?:{followers})\b)", text.casefold()))


def _add_article(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}"


def _names_sound_source(text: str, sound_name: str) -> bool:
    """Return whether `text` names a typical source of `sound_name`."""
    sound_class = match_sound(sound_name)
    terms = split_words(" ".join(sound_class.sources if sound_class else [sound_name]))
    terms += [synonym for term in terms for synonym in _SOURCE_SYNONYMS.get(term, "").split()]
    return not get_word_stems(text).isdisjoint(get_word_stems(" ".join(terms)))


def _select_absent_clause(sound: SoundEvent, event: VisualEvent, timeline: Timeline, rng: random.Random) -> str | None:
    """Return the clause of a sound that is absent during `event` and is as plausible as `sound`."""
    root_label = _get_root_label(sound.heard_as)
    # Only speech is as common as music. Any other sound in the video could be a voice.
    if not timeline.speech and {_get_root_label(item.heard_as) for item in timeline.sounds} == {"music"}:
        return _SPEECH_CLAUSE
    is_natural = root_label in map(_get_root_label, ("water flowing", "wind blowing", *_SOUND_TABLES[0]))
    names = _filter_absent_sounds(_SOUND_TABLES[0 if is_natural else 1], timeline, event)
    return to_sound_clause(rng.choice(names)) if names else None


def _filter_absent_sounds(names: Iterable[str], timeline: Timeline, event: VisualEvent | None = None) -> list[str]:
    """Return the `names` whose top-level class no listener reported, even with low confidence.

    An unnamed sound can be any of them, so none is absent if one occurs during `event`, or at all if `event` is None.
    """
    if any(not sound.is_named and (event is None or compute_overlap(sound, event) > 0) for sound in timeline.sounds):
        return []
    heard_labels = {_get_root_label(item.heard_as) for item in timeline.named_sounds}
    if not heard_labels.isdisjoint(map(_get_root_label, _CROWD_SOUNDS)):
        heard_labels.update(map(_get_root_label, _CROWD_SOUNDS))
    # Music may have a singer.
    if "music" in heard_labels:
        heard_labels.update(map(_get_root_label, ("music", "singing")))
    return [name for name in names if _get_root_label(name) not in heard_labels]


def _get_root_label(name: str) -> str:
    sound_class = match_sound(name)
    return get_ancestors(sound_class)[-1].label if sound_class else name
