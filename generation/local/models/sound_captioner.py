"""Sound captioning with Whisper, which was trained on subtitles and writes a caption after an opening bracket.

Each sound span is encoded separately at its own length. This costs no more than reusing the transcript's 30-second
encoding, which contains only speech, and adjacent sounds cannot affect the result. The free caption and the
vocabulary scores share one encoding.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import batched, chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from avdc_media.audio import read_audio
from avdc_media.types import SAMPLE_RATE
from generation.local.audio.labels import SoundPrediction
from generation.local.audio.segmentation import classify_envelope, find_sound_spans, slice_samples
from generation.local.models.whisper import DecoderState, EncodedAudio, Whisper, load_whisper
from generation.roles import Span
from generation.torch_runtime.loading import get_batch_size
from generation.vocabulary.sounds import SOUNDS, EnvelopeType

_MARGIN_SECONDS = 0.12
_TRAILING_SILENCE_SECONDS = 2.0
_MIN_INPUT_SECONDS = 7.0
_MAX_CAPTION_TOKENS = 8
_PRIOR_WEIGHT = 0.5
"""Fraction of a caption's log probability for pink noise to subtract. A weight of 1 would favor rare captions."""
_SCORED_PHRASE_COUNT = 64
_SKIP_COVERAGE = 0.8


class _SoundClip(NamedTuple):
    start: float
    end: float
    envelope: EnvelopeType
    samples: Any


class CaptionTrie:
    """Scores vocabulary phrases in one decoder pass over a token trie. A node attends only to its ancestors.

    Only the phrases with the most probable first tokens are scored, so the cost does not depend on the vocabulary size.
    """

    def __init__(self, whisper: Whisper) -> None:
        self._whisper = whisper
        self.prefix_tokens = [*whisper.get_prefix_tokens("en"), *whisper.tokenize_text(" (")]
        phrases = [(sound.label, phrase) for sound in SOUNDS.values() if sound.shapes for phrase in sound.phrases]
        self._labels = [label for label, _ in phrases]
        self._phrases = [tuple(whisper.tokenize_text(phrase)) for _, phrase in phrases]
        self._first_tokens = [tokens[0] for tokens in self._phrases]
        null_audio = whisper.encode_audio(_create_pink_noise(), _MIN_INPUT_SECONDS)
        (self._first_token_prior,) = self._compute_first_token_log_probs([null_audio])
        self._prior = self.compute_log_probs(null_audio, self._phrases)

    def compute_scores(self, audios: Sequence[EncodedAudio]) -> list[dict[str, float]]:
        """Return the unnormalized log probabilities of the most probable classes, by label, for each of `audios`."""
        first_scores = self._compute_first_token_log_probs(audios) - _PRIOR_WEIGHT * self._first_token_prior
        return list(map(self._score_top_phrases, audios, first_scores, strict=True))

    def _score_top_phrases(self, audio: EncodedAudio, first_scores: Any) -> dict[str, float]:
        indices = np.argsort(-first_scores, kind="stable")[:_SCORED_PHRASE_COUNT]
        log_probs = self.compute_log_probs(audio, [self._phrases[index] for index in indices])
        scores: dict[str, float] = {}
        for index, score in zip(indices, log_probs - _PRIOR_WEIGHT * self._prior[indices], strict=True):
            scores[self._labels[index]] = np.logaddexp(scores.get(self._labels[index], -np.inf), score)
        return {label: round(float(score), 2) for label, score in scores.items()}

    def _compute_first_token_log_probs(self, audios: Sequence[EncodedAudio]) -> Any:
        log_probs = self._whisper.compute_next_logits(audios, self.prefix_tokens).log_softmax(-1)
        return log_probs[:, self._first_tokens].cpu().numpy()

    def compute_log_probs(self, audio: EncodedAudio, phrases: Sequence[tuple[int, ...]]) -> Any:
        """Return the log probability of each token sequence in `phrases` after the prefix."""
        whisper = self._whisper
        nodes: dict[tuple[int, ...], int] = {}
        steps: list[tuple[int, int, int]] = []
        for index, phrase in enumerate(phrases):
            path = (*self.prefix_tokens, *phrase)
            for length in range(1, len(path)):
                nodes.setdefault(path[:length], len(nodes))
            positions = range(len(self.prefix_tokens), len(path))
            steps += [(index, nodes[path[:position]], path[position]) for position in positions]
        attention_mask = np.zeros((len(nodes), len(nodes)), bool)
        for path, node in nodes.items():
            attention_mask[node, [nodes[path[:length]] for length in range(1, len(path) + 1)]] = True
        hidden = whisper.run_decoder(
            whisper.to_tensor([[path[-1] for path in nodes]]),
            DecoderState([audio]),
            positions=whisper.to_tensor([len(path) - 1 for path in nodes]),
            mask=whisper.to_tensor(attention_mask),
        )[0]
        phrase_indices, step_nodes, targets = np.array(steps).T
        logits = whisper.compute_logits(hidden)
        log_probs = logits[step_nodes, targets] - logits.logsumexp(-1)[step_nodes]
        return np.bincount(phrase_indices, log_probs.cpu().numpy())


def _create_pink_noise() -> Any:
    """Return four seconds of pink noise, the null input on which Whisper's caption prior is measured."""
    spectrum = np.fft.rfft(np.random.default_rng(0).normal(0, 1, 4 * SAMPLE_RATE))
    noise = np.fft.irfft(spectrum / np.sqrt(np.arange(len(spectrum)) + 100))
    return (0.1 * noise / noise.std()).astype(np.float32)


@cache
def _load_caption_trie(model_name: str) -> CaptionTrie:
    return CaptionTrie(load_whisper(model_name))


@torch.inference_mode()
def caption_sounds(
    model_name: str, requests: Sequence[tuple[Path, Span, Sequence[Span], Sequence[Span]]]
) -> list[list[SoundPrediction]]:
    """Return a prediction for each sound of each request. A request holds the arguments of `_read_sound_clips`."""
    clips = [list(_read_sound_clips(*request)) for request in requests]
    batches = batched(chain.from_iterable(clips), get_batch_size(8), strict=False)
    predictions = chain.from_iterable(_predict_sounds(model_name, batch) for batch in batches)
    return [list(islice(predictions, len(request_clips))) for request_clips in clips]


def _read_sound_clips(
    audio_path: Path, span: Span, speech_spans: Sequence[Span], tagged_spans: Sequence[Span]
) -> Iterator[_SoundClip]:
    """Yield each sound in `span` that neither speech nor one of `tagged_spans` covers.

    Both lists are relative to the start of `span`.
    """
    samples = read_audio(audio_path, *span)
    for start, end in find_sound_spans(samples, speech_spans):
        if any(min(end, last) - max(start, first) >= _SKIP_COVERAGE * (end - start) for first, last in tagged_spans):
            continue
        envelope = classify_envelope(slice_samples(samples, start, end))
        padded = slice_samples(samples, max(0, start - _MARGIN_SECONDS), end + _MARGIN_SECONDS)
        yield _SoundClip(span[0] + start, span[0] + end, envelope, padded)


def _predict_sounds(model_name: str, clips: Sequence[_SoundClip]) -> list[SoundPrediction]:
    whisper, trie = load_whisper(model_name), _load_caption_trie(model_name)
    audios = [
        whisper.encode_audio(clip.samples, max(_MIN_INPUT_SECONDS, clip.end - clip.start + _TRAILING_SILENCE_SECONDS))
        for clip in clips
    ]
    prompts = [trie.prefix_tokens] * len(clips)
    captions = whisper.decode_greedily(
        audios, prompts, _MAX_CAPTION_TOKENS, (), lambda tokens: ")" in whisper.decode_tokens(tokens[-1:])
    )
    return [
        SoundPrediction(
            start=round(clip.start, 2),
            end=round(clip.end, 2),
            shape=clip.envelope,
            caption=whisper.decode_tokens(caption.tokens).partition(")")[0],
            caption_log_prob=round(sum(caption.log_probs), 2),
            scores=scores,
        )
        for clip, caption, scores in zip(clips, captions, trie.compute_scores(audios), strict=True)
    ]
