"""Packs speech spans into Whisper windows, and converts Whisper's timed words to utterances.

A window contains only speech spans. This prevents hallucinations over music or silence, and makes the cost
proportional to the speech duration.
"""

import math
import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from avdc_schema.base import Model
from generation.roles import Span

SpeechWindow = list[Span]
"""Spans of the video, concatenated with `GAP_SECONDS` of silence between them."""

GAP_SECONDS = 0.3
_WINDOW_SECONDS = 29.5
_MIN_PAUSE_SECONDS = 1.0
"""A pause of at least this duration ends an utterance, regardless of punctuation."""
_MIN_CLAUSE_PAUSE_SECONDS = 0.4
"""After a comma or a similar mark, a pause of this duration ends an utterance of `_MIN_CLAUSE_SECONDS` or more."""
_MIN_CLAUSE_SECONDS = 2.0
_MAX_UTTERANCE_SECONDS = 8.0
"""Longer sentences are split, so that segments and questions can refer to shorter intervals."""
_MIN_DETACHMENT_SECONDS, _MOVED_WORD_SECONDS = 2.0, 0.2
_MIN_LOG_PROB = -1.5
_CUT_OFF_SECONDS = 0.3
_CUT_OFF_PROBABILITY = 0.75
"""The factor for a word at the end of the audio. Whisper can complete a partial word wrongly and confidently."""
_CLAUSE_MARKS = ",;:，、"
_SENTENCE_END = re.compile(r"(?<!\bMr)(?<!\bMrs)(?<!\bMs)(?<!\bDr)(?<!\bSt)(?<!\b[A-HJ-Z])[.!?…。！？؟।]['\"”»)]*$")


class Word(Model):
    text: str
    """Includes the leading space, if the writing system uses one."""
    start: float
    end: float
    log_prob: float
    """Of the first token."""
    probability: float = 1.0
    """The probability that all tokens are right, apart from case and punctuation."""


class TranscribedSpan(NamedTuple):
    span: Span
    text: str
    confidence: float


class Passage(Model):
    """The transcript of one window, with times relative to the window's start."""

    language: str
    words: list[Word]
    is_language_certain: bool = True


def pack_speech_windows(speech_spans: Sequence[Span]) -> list[SpeechWindow]:
    windows: list[SpeechWindow] = []
    window_seconds = _WINDOW_SECONDS
    for start, end in speech_spans:
        if window_seconds + end - start > _WINDOW_SECONDS:
            windows.append([])
            window_seconds = 0
        windows[-1].append((start, end))
        window_seconds += end - start + GAP_SECONDS
    return windows


def trim_leading_pauses(words: Sequence[Word]) -> list[Word]:
    """Delay the start of each word that is too long for its text, since alignment adds the preceding pause to it."""
    return [word.replace(start=max(word.start, word.end - _get_max_word_seconds(word.text))) for word in words]


def _get_max_word_seconds(text: str) -> float:
    # A digit, a symbol or a character of a syllabic script stands for a syllable or more.
    return 0.5 + sum(0.1 if "A" <= character < "\u0900" else 0.5 for character in text.strip(" .,;:!?"))


def move_detached_words(words: Sequence[Word]) -> list[Word]:
    """Move each sentence's first word that is far from its lowercase continuation to just before that continuation.

    Alignment can put such a word on an earlier cough or laugh, which the VAD classified as speech.
    """
    moved = list(words)
    for index, (word, next_word) in enumerate(pairwise(words)):
        starts_sentence = index == 0 or _SENTENCE_END.search(words[index - 1].text)
        is_continued = word.text[-1:].isalpha() and next_word.text.strip()[:1].islower()
        if starts_sentence and is_continued and next_word.start - word.end >= _MIN_DETACHMENT_SECONDS:
            moved[index] = word.replace(start=next_word.start - _MOVED_WORD_SECONDS, end=next_word.start)
    return moved


def align_tokens(affinity: Any) -> list[int]:
    """Return each token's first frame on the best monotonic path through `affinity` (tokens x frames), by DTW."""
    sums = np.cumsum(affinity, axis=1, dtype=np.float64)
    exclusive_sums = sums - affinity
    best_scores, entries = sums[0], []
    frames = np.arange(affinity.shape[1])
    for row in range(1, len(affinity)):
        gain = best_scores - exclusive_sums[row]
        peak = np.maximum.accumulate(gain)
        entries.append(np.maximum.accumulate(np.where(gain == peak, frames, 0)))
        best_scores = peak + sums[row]
    starts = [int(frames[-1])]
    for entry in reversed(entries):
        starts.append(int(entry[starts[-1]]))
    return [0, *reversed(starts[1:])]


def to_video_time(words: Sequence[Word], window: SpeechWindow) -> list[Word]:
    """Map `words` from window time to video time, clamping each to the span that contains most of it."""
    offsets = list(accumulate((end - start + GAP_SECONDS for start, end in window), initial=0.0))
    mapped_words = []
    for word in words:
        # A word's start time includes the preceding pause, so its end time is more reliable.
        anchor_time = max(word.start, word.end - 0.15) + GAP_SECONDS / 2
        index = min(bisect_right(offsets, anchor_time), len(window)) - 1
        span_start, span_end = window[index]
        start, end = (
            min(max(time - offsets[index] + span_start, span_start), span_end) for time in (word.start, word.end)
        )
        mapped_words.append(word.replace(start=start, end=end))
    return mapped_words


def split_utterances(words: Sequence[Word], duration: float = math.inf) -> list[TranscribedSpan]:
    """Group `words` into utterances, dropping those with a mean log probability below `_MIN_LOG_PROB`.

    `duration` is that of the audio, whose end can cut off the last word.
    """
    groups: list[list[Word]] = []
    for word in words:
        if not groups or _ends_utterance(groups[-1], word):
            groups.append([])
        groups[-1].append(word)
    return [
        TranscribedSpan((round(part[0].start, 2), round(part[-1].end, 2)), text, _compute_confidence(part, duration))
        for group in groups
        if fmean(word.log_prob for word in group) >= _MIN_LOG_PROB and group[-1].end - group[0].start >= 0.1
        for part in _split_long_utterance(group)
        if re.search(r"\w", text := "".join(word.text for word in part).strip())
    ]


def _compute_confidence(words: list[Word], duration: float) -> float:
    """Estimate the probability that all of `words` are right."""
    is_cut_off = duration - words[-1].end < _CUT_OFF_SECONDS
    return round(math.prod(word.probability for word in words) * (_CUT_OFF_PROBABILITY if is_cut_off else 1), 2)


def _ends_utterance(words: list[Word], next_word: Word) -> bool:
    last_word = words[-1]
    ends_clause = last_word.text[-1:] in _CLAUSE_MARKS and last_word.end - words[0].start >= _MIN_CLAUSE_SECONDS
    min_pause = _MIN_CLAUSE_PAUSE_SECONDS if ends_clause else _MIN_PAUSE_SECONDS
    return bool(_SENTENCE_END.search(last_word.text)) or next_word.start - last_word.end >= min_pause


def _split_long_utterance(words: list[Word]) -> list[list[Word]]:
    if len(words) < 2 or words[-1].end - words[0].start <= _MAX_UTTERANCE_SECONDS:
        return [words]
    middle = (words[0].start + words[-1].end) / 2
    split_scores = [
        3 * (word.text[-1:] in _CLAUSE_MARKS) + 4 * (next_word.start - word.end) - abs(word.end - middle)
        for word, next_word in pairwise(words)
    ]
    split_index = split_scores.index(max(split_scores)) + 1
    return [*_split_long_utterance(words[:split_index]), *_split_long_utterance(words[split_index:])]
