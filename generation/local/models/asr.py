"""Transcribes speech windows into timed words.

Whisper decodes without timestamp tokens, which are coarse and often wrong. Word times are computed afterwards from
the cross-attention of the decoder's alignment heads over the decoded text.
"""

import math
import re
import zlib
from collections.abc import Sequence
from itertools import batched, chain, islice
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch

from avdc_media.audio import read_audio
from avdc_media.resampling import Samples
from avdc_media.types import SAMPLE_RATE
from generation.local.audio.token_probability import compute_spoken_probability
from generation.local.audio.word_timing import GAP_SECONDS, Passage, SpeechWindow, Word, align_tokens
from generation.local.models.whisper import FRAMES_PER_SECOND, DecodedSequence, EncodedAudio, Whisper, load_whisper
from generation.torch_runtime.loading import get_batch_size

_MAX_NEW_TOKENS = 430
"""The output token limit. Scripts such as Devanagari need nearly the decoder's full context length."""
_MIN_LANGUAGE_PROBABILITY = 0.8
_MIN_SHORT_LANGUAGE_PROBABILITY = 0.9
"""A short text below this probability does not count toward the video's language."""
_PUNCTUATION_PROMPT = "<|startofprev|> Hello. Yes, go on."
_MIN_LOG_PROB, _STRICT_MIN_LOG_PROB = -1.0, -0.5
_MAX_SHORT_TOKENS, _MAX_SHORT_SECONDS = 12, 4.0
_DOUBTFUL_MIN_LOG_PROB = -0.35
"""The threshold for a short text in an uncertain language: Whisper's output for cries, barks or distant voices."""
_MAX_NO_SPEECH_PROBABILITY = 0.6
_MAX_COMPRESSION_RATIO = 2.4
_WINDOWS_PER_GROUP = 3
"""Also the batch size on a CPU. The cross-attention inputs of one window take 110 MB for Whisper small."""


class _WindowGroup(NamedTuple):
    """Consecutive windows of one request, whose languages are detected together."""

    audio_path: Path
    windows: Sequence[SpeechWindow]
    default_language: str | None


@torch.inference_mode()
def transcribe_windows(
    model_name: str, requests: Sequence[tuple[Path, Sequence[SpeechWindow], str | None]]
) -> list[list[Passage]]:
    """Return a passage for each window of each request: an audio path, its windows and its default language."""
    whisper = load_whisper(model_name)
    max_batch_size = get_batch_size(_WINDOWS_PER_GROUP)
    batches: list[list[_WindowGroup]] = []
    for audio_path, windows, default_language in requests:
        for group in batched(windows, _WINDOWS_PER_GROUP, strict=False):
            if not batches or sum(len(item.windows) for item in batches[-1]) + len(group) > max_batch_size:
                batches.append([])
            batches[-1].append(_WindowGroup(audio_path, group, default_language))
    passages = chain.from_iterable(_transcribe_batch(whisper, batch) for batch in batches)
    return [list(islice(passages, len(windows))) for _, windows, _ in requests]


def _read_window(audio_path: Path, window: SpeechWindow) -> Samples:
    pause = np.zeros(round(GAP_SECONDS * SAMPLE_RATE), np.float32)
    return np.concatenate([part for start, end in window for part in (read_audio(audio_path, start, end), pause)][:-1])


def _transcribe_batch(whisper: Whisper, groups: Sequence[_WindowGroup]) -> list[Passage]:
    clips = [_read_window(group.audio_path, window) for group in groups for window in group.windows]
    audios = list(map(whisper.encode_audio, clips))
    first_logits = whisper.compute_next_logits(audios, whisper.get_prefix_tokens("en")[:1])
    no_speech_probabilities = first_logits.softmax(-1)[:, whisper.config.no_timestamps_token_id - 1].tolist()
    languages: list[str] = []
    language_probabilities: list[float] = []
    for group, logits in zip(groups, first_logits.split([len(group.windows) for group in groups]), strict=True):
        codes, probabilities = _detect_languages(whisper, logits, group.default_language)
        languages += codes
        language_probabilities += probabilities
    decoded = _decode_sequences(whisper, audios, [whisper.get_prefix_tokens(language) for language in languages])
    passages = []
    for row, (clip, audio, language, sequence) in enumerate(zip(clips, audios, languages, decoded, strict=True)):
        if language == "en" and _lacks_punctuation(whisper.decode_tokens(sequence.tokens)):
            prompt = [*whisper.tokenize_text(_PUNCTUATION_PROMPT), *whisper.get_prefix_tokens(language)]
            (retried,) = _decode_sequences(whisper, [audio], [prompt])
            sequence = retried if len(retried.tokens) >= len(sequence.tokens) else sequence
        seconds = len(clip) / SAMPLE_RATE
        is_short = seconds <= _MAX_SHORT_SECONDS or len(sequence.tokens) <= _MAX_SHORT_TOKENS
        is_doubtful = is_short and language_probabilities[row] < _MIN_LANGUAGE_PROBABILITY
        is_speech = _is_speech(whisper, sequence, no_speech_probabilities[row], is_doubtful)
        words = _align_words(whisper, audio, sequence, seconds) if is_speech else []
        min_probability = _MIN_SHORT_LANGUAGE_PROBABILITY if is_short else 0.5
        is_certain = language_probabilities[row] >= min_probability
        passages.append(Passage(language=language, words=words, is_language_certain=is_certain))
    return passages


def _decode_sequences(whisper: Whisper, audios: list[EncodedAudio], prompts: list[list[int]]) -> list[DecodedSequence]:
    suppressed_tokens = whisper.config.suppress_tokens or ()
    decoded = whisper.decode_greedily(
        audios, prompts, _MAX_NEW_TOKENS, suppressed_tokens, lambda tokens: _count_repeated_tokens(tokens) > 0
    )
    for sequence in decoded:
        # A token's end time comes from the next decoding step.
        length = min(len(sequence.tokens) - _count_repeated_tokens(sequence.tokens), _MAX_NEW_TOKENS - 1)
        del sequence.tokens[length:], sequence.log_probs[length:], sequence.candidates[length:]
        del sequence.alignment_queries[length + 1 :]
    return decoded


def _lacks_punctuation(text: str) -> bool:
    """Return whether `text` is in the style of automatic subtitles, which omit punctuation and short utterances."""
    return len(text.split()) >= 12 and not re.search(r"[.,!?] ", text)


def _detect_languages(whisper: Whisper, logits: Any, default_language: str | None) -> tuple[list[str], list[float]]:
    """Return each window's language and its probability. `default_language` replaces an uncertain language."""
    if not whisper.languages:
        return ["en"] * len(logits), [1.0] * len(logits)
    codes = list(whisper.languages)
    probabilities = logits[:, list(whisper.languages.values())].softmax(-1)
    default_language = default_language or codes[int(probabilities.sum(0).argmax())]
    default_index = codes.index(default_language)
    uncertain = (probabilities.amax(-1) < _MIN_LANGUAGE_PROBABILITY) & (probabilities[:, default_index] > 0.01)
    indices = probabilities.argmax(-1).masked_fill(uncertain, default_index)
    return [codes[index] for index in indices.tolist()], probabilities.gather(1, indices[:, None])[:, 0].tolist()


def _count_repeated_tokens(tokens: list[int]) -> int:
    """Return the number of redundant tokens if `tokens` ends in a repetition loop, otherwise 0."""
    for period in range(1, len(tokens) // 4 + 1):
        repeat_count = max(4, 24 // period)
        if tokens[-period * repeat_count :] == tokens[-period:] * repeat_count:
            return period * (repeat_count - 1)
    return 0


def _is_speech(whisper: Whisper, sequence: DecodedSequence, no_speech_probability: float, is_doubtful: bool) -> bool:
    text = whisper.decode_tokens(sequence.tokens)
    if not any(letter.isalnum() for letter in text):
        return False
    # The length is in characters, because the UTF-8 bytes of any non-Latin script compress well.
    is_repetitive = len(text) / len(zlib.compress(text.encode())) > _MAX_COMPRESSION_RATIO
    # Hallucinations on non-speech vocalizations are short ("Thank you!"), so short texts get the strict threshold.
    is_uncertain = len(sequence.tokens) <= 6 or no_speech_probability > _MAX_NO_SPEECH_PROBABILITY
    min_log_prob = _DOUBTFUL_MIN_LOG_PROB if is_doubtful else _STRICT_MIN_LOG_PROB if is_uncertain else _MIN_LOG_PROB
    return not is_repetitive and fmean(sequence.log_probs) >= min_log_prob


def _align_words(whisper: Whisper, audio: EncodedAudio, sequence: DecodedSequence, seconds: float) -> list[Word]:
    attention = _compute_alignment_attention(whisper, audio, sequence, max(1, round(seconds * FRAMES_PER_SECOND)))
    starts = [frame / FRAMES_PER_SECOND for frame in align_tokens(attention)]
    token_probabilities = [
        compute_spoken_probability([(whisper.decode_tokens([token]), probability) for token, probability in candidates])
        for candidates in sequence.candidates
    ]
    words: list[Word] = []
    first_index = 0
    for last_index in range(len(sequence.tokens)):
        text = whisper.decode_tokens(sequence.tokens[first_index : last_index + 1])
        if text.endswith("\ufffd") and last_index - first_index < 8:
            continue
        text, is_spoken = text.replace("\ufffd", ""), any(letter.isalnum() for letter in text)
        probability = math.prod(token_probabilities[first_index : last_index + 1]) if is_spoken else 1.0
        if words and not (is_spoken and (text.startswith(" ") or words[-1].text[-1:] in "。！？，、")):
            end = starts[last_index + 1] if is_spoken else words[-1].end
            probability *= words[-1].probability
            words[-1] = words[-1].replace(text=words[-1].text + text, end=end, probability=probability)
        else:
            start, end, log_prob = starts[first_index], starts[last_index + 1], sequence.log_probs[first_index]
            words.append(Word(text=text, start=start, end=end, log_prob=log_prob, probability=probability))
        first_index = last_index + 1
    return words


def _compute_alignment_attention(
    whisper: Whisper, audio: EncodedAudio, sequence: DecodedSequence, frame_count: int
) -> Any:
    """Return the normalized cross-attention, summed over the alignment heads, with shape (decoding steps, frames).

    The step that predicts a token is the one that attends to its audio frames.
    """
    queries = torch.stack(sequence.alignment_queries, 1).float()
    keys = torch.stack([audio.keys[layer][0, head, :frame_count] for layer, head in whisper.alignment_heads]).float()
    weights = (queries @ keys.mT / math.sqrt(keys.shape[-1])).softmax(-1)
    return ((weights - weights.mean(1, keepdim=True)) / (weights.std(1, keepdim=True) + 1e-9)).sum(0).cpu().numpy()
