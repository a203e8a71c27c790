"""Value types that describe a video. Imports neither PyAV nor numpy."""

from dataclasses import dataclass
from typing import Literal

PROXY_NAME = "proxy.mp4"
"""1 fps, upright, with square pixels and no audio. Frame k shows second k."""

AUDIO_NAME = "sound.flac"
"""Mono at SAMPLE_RATE and exactly as long as the video. Absent if the audio is missing or silent."""

SAMPLE_RATE = 16_000

SILENCE = 10 ** (-60 / 20)
"""A track that never exceeds this amplitude is silent."""

StoragePlan = Literal["copy", "remux", "transcode"]
Rendition = Literal["original", "train"]
FrameSelection = Literal["midpoint", "cheapest"]


@dataclass(frozen=True)
class Probe:
    """Properties from a file's header and first frame. `width` and `height` are display dimensions."""

    duration: float
    """The header's duration in seconds, or 0 if the header has none, as in a browser's recording."""
    width: int
    height: int
    has_audio_stream: bool


@dataclass(frozen=True)
class Scan:
    """The result of the decoding pass. Times are seconds from the start of the stored video."""

    duration: float
    width: int
    height: int
    has_audio: bool
    """False if the audio stream is missing or silent."""
    cuts: tuple[float, ...]
    """The time of the first frame of each shot but the first."""
    loudness: float | None
    """Integrated loudness of the audio in LUFS; None without audio."""
    motion: float
    """The median luma difference between consecutive seconds, from 0 to 1. Still images and slides are near 0."""
    fingerprint: bytes
    """The binary fingerprint that `near_duplicates` compares."""
    plan: StoragePlan
    """How the source becomes the stored MP4."""
