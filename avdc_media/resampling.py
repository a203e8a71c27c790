"""Converts decoded audio to a contiguous sample sequence aligned with its timestamps, and downmixes it to mono."""

from collections.abc import Iterator
from fractions import Fraction

import av
import numpy as np
from av import AudioFrame, AudioLayout
from numpy.typing import NDArray

Samples = NDArray[np.float32]

_MAX_DRIFT_SECONDS = 0.03
"""The allowed difference of sample count and timestamps. Matroska and Ogg timestamps jitter by up to 0.02 s."""

_CANCELLATION_POWER_RATIO = 0.05  # a mix below this fraction of the channels' power has phase cancellation


class Resampler:
    """Yields one-second blocks of shape (channels, samples), from `start` seconds.

    A start delay and gaps become silence and overlaps are dropped, so sample positions match timestamps.
    `layout` defaults to that of the first frame.
    """

    def __init__(self, rate: int, layout: AudioLayout | None = None, start: float = 0.0) -> None:
        self.rate, self.layout = rate, layout
        self.is_contiguous = True
        """Whether the frames so far begin at `start` and have no gap, overlap or format change."""
        self._yielded_position = round(start * rate)
        self._buffered_position = self._yielded_position  # the end of the samples in `_pending`
        self._position = self._yielded_position  # the position of the converter's next sample
        self._pending: list[Samples] = []
        self._expected_time = start
        self._fifo = av.AudioFifo()
        self._frame_format: tuple[str, str, int] | None = None
        self._converter: av.AudioResampler | None = None

    @property
    def end(self) -> float:
        """The end time of the last frame in seconds."""
        return self._expected_time

    def add_frame(self, frame: AudioFrame) -> Iterator[Samples]:
        frame_format = (frame.format.name, frame.layout.name, frame.rate)
        time = self._expected_time if frame.time is None else frame.time
        has_drifted = abs(time - self._expected_time) > _MAX_DRIFT_SECONDS
        if self._converter is None or has_drifted or frame_format != self._frame_format:
            self.is_contiguous &= not has_drifted and self._converter is None
            yield from self._drain_converter()
            self.layout = self.layout or _resolve_layout(frame.layout)
            self._converter = av.AudioResampler("fltp", self.layout, self.rate, threads=1)
            self._frame_format, self._position, self._expected_time = frame_format, round(time * self.rate), time
        self._expected_time += frame.samples / frame.rate
        frame.pts = None  # otherwise the FIFO requires exact timestamps
        if frame.samples >= frame.rate and not self._fifo.samples:
            yield from self._convert_frame(frame)
            return
        self._fifo.write(frame)
        if self._fifo.samples >= frame.rate:  # batched, because of per-call overhead
            yield from self._convert_frame(self._fifo.read())

    def flush(self, end: float = 0.0) -> Iterator[Samples]:
        """Yield the remaining samples, padded with silence up to `end` seconds."""
        yield from self._drain_converter()
        yield from self._pad_with_silence(round(end * self.rate))
        if self._pending:
            yield np.hstack(self._pending)

    def _drain_converter(self) -> Iterator[Samples]:
        if self._fifo.samples:
            yield from self._convert_frame(self._fifo.read())
        yield from self._convert_frame(None)
        self._fifo, self._converter = av.AudioFifo(), None

    def _convert_frame(self, frame: AudioFrame | None) -> Iterator[Samples]:
        for converted in self._converter.resample(frame) if self._converter else []:
            yield from self._pad_with_silence(self._position)
            block = np.asarray(converted.to_ndarray(), np.float32)[:, self._buffered_position - self._position :]
            self._position += converted.samples
            yield from self._append_block(block)

    def _pad_with_silence(self, end: int) -> Iterator[Samples]:
        while (sample_count := min(self.rate, end - self._buffered_position)) > 0:
            yield from self._append_block(
                np.zeros((self.layout.nb_channels if self.layout else 1, sample_count), np.float32)
            )

    def _append_block(self, block: Samples) -> Iterator[Samples]:
        self._buffered_position += block.shape[1]
        self._pending += [block] if block.size else []
        while self._buffered_position - self._yielded_position >= self.rate:
            samples = np.hstack(self._pending) if len(self._pending) > 1 else self._pending[0]
            self._pending = [samples[:, self.rate :]] if samples.shape[1] > self.rate else []
            self._yielded_position += self.rate
            yield samples[:, : self.rate]


def downmix_to_mono(block: Samples, layout: AudioLayout | None) -> Samples:
    """Return a mono mix of `block` that includes every channel.

    FFmpeg's downmix omits the LFE channel, and cancels channels of opposite polarity.
    """
    if not np.isfinite(block).all():  # much faster than `nan_to_num`
        block = np.nan_to_num(block, posinf=0, neginf=0)
    if layout is None or len(block) == 1:
        return np.asarray(block[0].clip(-1, 1))
    weights = np.array([0.707 if channel.name == "FC" else 0.5 for channel in layout.channels], np.float32)
    # einsum rather than @, here and in `fingerprint`: BLAS would start threads, which spin on other workers' cores.
    mono: Samples = np.einsum("c,cs->s", weights, block)
    powers = np.einsum("cs,cs->c", block, block) * weights**2
    if np.square(mono).sum() < _CANCELLATION_POWER_RATIO * powers.sum():
        correlations = np.einsum("cs,s->c", block, block[powers.argmax()])
        mono = np.einsum("c,cs->s", np.copysign(weights, correlations), block)
    return mono / np.float32(max(1.0, float(np.abs(mono).max())))


def create_audio_frame(block: Samples, layout: AudioLayout | str, rate: int, position: int) -> AudioFrame:
    frame = AudioFrame.from_ndarray(np.ascontiguousarray(np.atleast_2d(block), np.float32), "fltp", layout)
    frame.rate, frame.time_base, frame.pts = rate, Fraction(1, rate), position
    return frame


def _resolve_layout(layout: AudioLayout) -> AudioLayout:
    """Return the default layout for the channel count if `layout` names no channels, as is common in PCM."""
    return (
        AudioLayout(f"{layout.nb_channels}c")
        if layout.name.endswith("channels") and layout.nb_channels <= 8
        else layout
    )
