from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given, strategies as st

from generation.local.audio.word_timing import (
    GAP_SECONDS,
    Word,
    align_tokens,
    move_detached_words,
    pack_speech_windows,
    split_utterances,
    to_video_time,
    trim_leading_pauses,
)


def make_words(text, start=0.0, word_seconds=0.5, log_prob=-0.1):
    return [
        Word(
            text=f" {word}",
            start=start + index * word_seconds,
            end=start + (index + 1) * word_seconds,
            log_prob=log_prob,
        )
        for index, word in enumerate(text.split())
    ]


@given(st.lists(st.floats(0.1, 28), max_size=40))
def test_windows_preserve_span_order_and_fit_in_30_seconds(lengths):
    edges = list(accumulate(lengths))
    speech_spans = list(zip(edges[::2], edges[1::2], strict=False))
    windows = pack_speech_windows(speech_spans)
    assert [span for window in windows for span in window] == speech_spans
    assert all(sum(end - start + GAP_SECONDS for start, end in window) - GAP_SECONDS <= 30 for window in windows)


def test_alignment_follows_the_attention_monotonically():
    affinity = -np.ones((3, 12))
    affinity[0, :2] = affinity[1, 2:9] = affinity[2, 9:] = 1
    affinity[0, 10] = 3
    assert np.abs(np.array(align_tokens(affinity)) - [0, 2, 9]).max() <= 1


def test_word_after_a_splice_is_clamped_to_its_span():
    words = [Word(text=" one", start=0.1, end=1.9, log_prob=0), Word(text=" two", start=1.9, end=2.9, log_prob=0)]
    assert [(round(word.start, 1), round(word.end, 1)) for word in to_video_time(words, [(10, 12), (50, 51)])] == [
        (10.1, 11.9),
        (50, 50.6),
    ]


def test_utterances_end_at_periods_and_pauses_but_not_at_titles():
    words = [*make_words("Ask Mr. Smith. He knows"), *make_words("or not", start=9)]
    assert [item[:2] for item in split_utterances(words)] == [
        ((0, 1.5), "Ask Mr. Smith."),
        ((1.5, 2.5), "He knows"),
        ((9, 10), "or not"),
    ]


def test_long_sentence_is_split_at_a_comma():
    utterances = split_utterances(make_words("la " * 12 + "so, " + "la " * 15))
    assert [item.span for item in utterances] == [(0, 6.5), (6.5, 14)]


def test_sentence_with_low_log_probability_is_dropped():
    words = [*make_words("Good morning."), *make_words("Please subscribe.", start=5, log_prob=-3)]
    assert [item.text for item in split_utterances(words)] == ["Good morning."]


def test_short_pause_splits_after_a_comma_only():
    for mark, expected_count in ((",", 2), ("", 1)):
        words = [*make_words(f"When the rain had stopped{mark}"), *make_words("we left", start=3)]
        assert len(split_utterances(words)) == expected_count


def test_pause_that_alignment_added_to_a_word_splits_the_utterance():
    words = [*make_words("wait for"), Word(text=" it", start=1, end=4, log_prob=0)]
    assert [item[:2] for item in split_utterances(trim_leading_pauses(words))] == [
        ((0, 1), "wait for"),
        ((3.3, 4), "it"),
    ]


def test_confidence_is_the_product_over_words_and_is_reduced_at_the_end_of_the_audio():
    words = [word.replace(probability=0.9) for word in make_words("Good morning. Good night.")]
    assert [item.confidence for item in split_utterances(words, duration=2.1)] == [0.81, 0.61]
    assert [item.confidence for item in split_utterances(words, duration=3)] == [0.81, 0.81]


@pytest.mark.parametrize(
    ("first_text", "next_text", "expected_start"), [(" It", " is", 4.8), (" Yes.", " it", 1), (" Well", " I", 1)]
)
def test_first_word_that_is_detached_from_its_sentence_is_moved(first_text, next_text, expected_start):
    words = [Word(text=first_text, start=1, end=1.5, log_prob=0), Word(text=next_text, start=5, end=5.3, log_prob=0)]
    assert [word.start for word in move_detached_words(words)] == [expected_start, 5]
