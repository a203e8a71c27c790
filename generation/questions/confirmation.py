"""Selects the timeline items that are reliable enough to be the evidence of a question.

Captions can describe an uncertain sound, but a question would use it as the reference answer. Shots are not filtered
here, because a viewer publishes only shots that passed its check.
"""

import re

from avdc_schema import SoundEvent, Timeline, Utterance
from generation.vocabulary.text import split_words

MIN_SOUND_CONFIDENCE = 0.8
MIN_UTTERANCE_CONFIDENCE = 0.5
MASKED_SPEECH_TEXT = "[unclear words]"

_MAX_WORDS_PER_SECOND = 8
"""About twice the rate of fast speech. A higher rate indicates hallucinated text or incorrect times."""
_MAX_REPETITION_RATIO = 4
"""Ratio of words to distinct words above which an utterance is a decoding loop."""
_NON_SPEECH_TAG = re.compile(r"\[[^\]]*\]|\([^)]*\)|\*[^*]*\*")


def is_confirmed_sound(sound: SoundEvent, is_verified: bool = False) -> bool:
    """Return whether `sound` has high confidence or is confirmed by an independent listener, the verifier or a person.

    Listeners that share a checkpoint are not independent. A sound without listeners was entered by a person or
    imported. `is_verified` means that the verifier accepted the timeline, which does not override a low `confidence`.
    """
    if not sound.is_named:
        return False
    checkpoints = get_checkpoints(sound)
    if len(checkpoints) > 1:
        return True
    if sound.confidence is not None:
        return sound.confidence >= MIN_SOUND_CONFIDENCE
    return is_verified or not checkpoints


def get_checkpoints(sound: SoundEvent) -> set[str]:
    return {listener.partition(":")[2] or listener for listener in sound.heard_by}


def is_confirmed_utterance(utterance: Utterance) -> bool:
    """Return whether `utterance` has words other than tags such as "[music]", at a plausible rate, without a loop.

    A `confidence` must be at least `MIN_UTTERANCE_CONFIDENCE`, even if the verifier accepted the timeline.
    """
    if _has_low_confidence(utterance):
        return False
    words = split_words(_NON_SPEECH_TAG.sub("", utterance.text))
    max_word_count = _MAX_WORDS_PER_SECOND * (utterance.end - utterance.start + 1)
    return 0 < len(words) <= max_word_count and (
        len(set(words)) > 8 or len(words) <= _MAX_REPETITION_RATIO * len(set(words))
    )


def _has_low_confidence(utterance: Utterance) -> bool:
    return utterance.confidence is not None and utterance.confidence < MIN_UTTERANCE_CONFIDENCE


def mask_uncertain_speech(timeline: Timeline) -> Timeline:
    """Return `timeline` with `MASKED_SPEECH_TEXT` as the text of each utterance that has a low `confidence`."""
    return timeline.replace(
        speech=[
            utterance.replace(text=MASKED_SPEECH_TEXT) if _has_low_confidence(utterance) else utterance
            for utterance in timeline.speech
        ]
    )


def list_unconfirmed_ids(timeline: Timeline, is_verified: bool = False) -> list[str]:
    """Return the ids of the utterances and sounds of `timeline` that a question must not cite."""
    return [
        *(utterance.id for utterance in timeline.speech if not is_confirmed_utterance(utterance)),
        *(sound.id for sound in timeline.sounds if not is_confirmed_sound(sound, is_verified)),
    ]


def filter_confirmed_items(timeline: Timeline, is_verified: bool = False) -> Timeline:
    """Return `timeline` without its unconfirmed utterances and sounds. Item ids are unchanged."""
    return timeline.replace(
        speech=list(filter(is_confirmed_utterance, timeline.speech)),
        sounds=[sound for sound in timeline.sounds if is_confirmed_sound(sound, is_verified)],
    )
