"""Detects questions that repeat the words of an unconfirmed utterance without citing it.

The writer's script omits those words, but the summary or a caption can contain them.
"""

import re
from collections.abc import Collection
from itertools import pairwise

from avdc_schema import Question, Timeline
from generation.questions.option_sets import get_word_stems, list_visual_texts
from generation.vocabulary.text import get_content_words, split_words, stem_word

_QUOTATION_PATTERN = re.compile(r"“[^”]+”|\"[^\"]+\"|‘[^’]+’|(?<!\w)'.+?'(?!\w)")
_QUESTION_STEMS = get_word_stems(
    "just right before after first last next same time moment say said hear heard see seen show shown happen voice "
    "sound screen video someone one other not no can will would if about"
)
"""Stems that occur in questions on any subject, so they identify no utterance."""


def find_quotation_error(question: Question, timeline: Timeline, unconfirmed_ids: Collection[str]) -> str | None:
    """Return which utterance in `unconfirmed_ids` the text or the answer of `question` repeats, or None."""
    if not (utterances := [utterance for utterance in timeline.speech if utterance.id in unconfirmed_ids]):
        return None
    confirmed_texts = [
        *(utterance.text for utterance in timeline.speech if utterance.id not in unconfirmed_ids),
        *(f"{sound.label} {sound.heard_as}" for sound in timeline.sounds),
        *(f"{entity.name} {entity.description or ''}" for entity in timeline.entities if entity.kind != "voice"),
        *list_visual_texts(timeline),
    ]
    known_stems = _QUESTION_STEMS.union(*map(get_word_stems, confirmed_texts))
    quotations = [
        quotation
        for text in (question.question, question.answer)
        for quotation in _QUOTATION_PATTERN.findall(text)
        if not any(_contains_phrase(confirmed_text, quotation) for confirmed_text in confirmed_texts)
    ]
    bigrams = _get_stem_bigrams(question.question) | _get_stem_bigrams(question.answer)
    novel_bigrams = {bigram for bigram in bigrams if known_stems.isdisjoint(bigram)}
    answer_stems = get_word_stems(question.answer) - get_word_stems(question.question) - _QUESTION_STEMS
    for utterance in utterances:
        if (
            any(_contains_phrase(utterance.text, quotation) for quotation in quotations)
            or not novel_bigrams.isdisjoint(_get_stem_bigrams(utterance.text))
            or 2 * len((answer_stems - known_stems) & get_word_stems(utterance.text)) > len(answer_stems)
        ):
            return f"repeats words of {utterance.id}, which is not confirmed"
    return None


def _contains_phrase(text: str, phrase: str) -> bool:
    """Return whether `text` contains the words of `phrase`. A non-ASCII phrase can lack spaces between its words."""
    words = " ".join(split_words(phrase))
    return bool(words) and (f" {words} " if words.isascii() else words) in f" {' '.join(split_words(text))} "


def _get_stem_bigrams(text: str) -> set[tuple[str, str]]:
    return set(pairwise(map(stem_word, get_content_words(text))))
