"""Voice activity detection with Silero VAD."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from avdc_media.audio import read_audio
from avdc_media.types import SAMPLE_RATE
from generation.roles import Span

_BLOCK_SECONDS = 512
"""Duration of one read. It is a multiple of the model's 32 ms frame."""
_FRAME_SAMPLES = 512
_MIN_SPEECH_PROBABILITY = 0.9
"""Required peak of a span. Speech reaches it within two syllables; cries and barks that exceed 0.5 rarely do."""


@cache
def _import_silero() -> Any:
    thread_count = torch.get_num_threads()
    import silero_vad

    # Importing silero_vad sets torch's thread count to 1.
    torch.set_num_threads(thread_count)
    return silero_vad


@cache
def _load_vad_model() -> Any:
    return _import_silero().load_silero_vad(sequence=True)


def detect_speech_spans(requests: Sequence[tuple[Path, float]]) -> list[list[Span]]:
    return [_detect_file_speech_spans(*request) for request in requests]


def _detect_file_speech_spans(audio_path: Path, duration: float) -> list[Span]:
    """Return the speech spans of `audio_path`, each short enough for one Whisper window."""
    blocks = (
        read_audio(audio_path, start, start + _BLOCK_SECONDS) for start in range(0, int(duration) + 1, _BLOCK_SECONDS)
    )
    probabilities = np.concatenate(
        [np.zeros(0), *(_load_vad_model().audio_forward(block) for block in blocks if block.size)]
    )
    spans = _import_silero().get_speech_timestamps_from_probs(
        probabilities.tolist(), max_speech_duration_s=28, min_silence_duration_ms=300, speech_pad_ms=150
    )
    return [
        (span["start"] / SAMPLE_RATE, min(span["end"] / SAMPLE_RATE, duration))
        for span in spans
        if probabilities[span["start"] // _FRAME_SAMPLES : span["end"] // _FRAME_SAMPLES + 1].max()
        >= _MIN_SPEECH_PROBABILITY
    ]
