"""Converts a decoder's candidates for one position to the probability that the spoken letters are right."""

import unicodedata
from collections.abc import Sequence


def compute_spoken_probability(candidates: Sequence[tuple[str, float]]) -> float:
    """Return the probability of the first of the (text, probability) `candidates`, or 1 if it is punctuation.

    Candidates that differ from it only in case, spacing or punctuation count as the same token. The result is
    conditional on a spoken token, because an optional comma does not make the next word less certain.
    """
    text, own_probability = candidates[0]
    if not (letters := _extract_letters(text)):
        return 1.0
    # All tokens that are part of a UTF-8 sequence decode to U+FFFD, so their texts cannot be compared.
    if "\ufffd" not in letters:
        own_probability = sum(probability for other, probability in candidates if _extract_letters(other) == letters)
    punctuation_probability = sum(probability for other, probability in candidates if not _extract_letters(other))
    return own_probability / max(1 - punctuation_probability, own_probability)


def _extract_letters(text: str) -> str:
    """Return `text` in lowercase, without punctuation and whitespace."""
    return "".join(character for character in text.casefold() if unicodedata.category(character)[0] not in "PZ")
