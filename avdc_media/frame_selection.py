"""Selects frames by time or by decoding cost, and finds the packets that they depend on. Nothing is decoded."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from avdc_media.demuxer import Packet
from avdc_media.errors import MediaError

_TOLERANCE_SECONDS = 1e-6  # the rounding error of a requested time that equals a frame's time


class IndexedFrame(NamedTuple):
    time: float
    """The presentation time in seconds from the origin."""
    pts: int
    start: int
    """The index of the keyframe packet at which decoding must start."""
    end: int
    """The index after the frame's own packet."""


class FrameIndex:
    """The displayed frames of a video stream, in presentation order."""

    def __init__(self, packets: Sequence[Packet], origin: float) -> None:
        self._frames: list[IndexedFrame] = []
        time_base = float(packets[0].time_base) if packets else 0.0
        keyframe_index = previous_keyframe_index = 0
        for index, packet in enumerate(packets):
            if packet.is_keyframe:
                keyframe_index, previous_keyframe_index = index, keyframe_index
            if (pts := packet.pts) is not None and not packet.is_discard:
                # In an open GOP, frames presented before their keyframe also reference the previous GOP.
                start = previous_keyframe_index if pts < (packets[keyframe_index].pts or 0) else keyframe_index
                self._frames.append(IndexedFrame(max(pts * time_base - origin, 0.0), pts, start, index + 1))
        if not self._frames:
            raise MediaError("the video stream has no frames")
        self._frames.sort()
        self._times = [frame.time for frame in self._frames]

    def select_frames(self, times: Sequence[float], max_offset: float = 0.0) -> list[IndexedFrame]:
        """Return the cheapest frame in `[time - max_offset, time + max_offset)` for each of `times`.

        If no frame starts in that interval, the result is the frame on screen at `time`.
        """
        selected: list[IndexedFrame] = []
        for time in reversed(times):
            first = bisect_left(self._times, time - max_offset - _TOLERANCE_SECONDS)
            last = bisect_left(self._times, time + max_offset - _TOLERANCE_SECONDS)
            on_screen = max(bisect_right(self._times, time + _TOLERANCE_SECONDS) - 1, 0)
            candidates = self._frames[first:last] or [self._frames[on_screen]]
            selected.append(_find_cheapest_frame(candidates, time, selected[-1].start if selected else None))
        return selected[::-1]


def _find_cheapest_frame(candidates: list[IndexedFrame], time: float, shared_start: int | None) -> IndexedFrame:
    """Return the frame with the fewest packets after its keyframe.

    Among keyframes, packet `shared_start` is free, because a later frame depends on it. Otherwise the nearest to `time`
    is preferred.
    """
    return min(
        candidates, key=lambda frame: (frame.end - frame.start, frame.start != shared_start, abs(frame.time - time))
    )


def merge_packet_ranges(frames: Sequence[IndexedFrame]) -> list[slice]:
    """Return the disjoint packet ranges, each from a keyframe to one of `frames`, that `frames` depend on."""
    ranges: list[slice] = []
    for frame in sorted(frames, key=lambda frame: frame.end):
        start = frame.start
        while ranges and ranges[-1].stop >= start:
            start = min(start, ranges.pop().start)
        ranges.append(slice(start, frame.end))
    return ranges
