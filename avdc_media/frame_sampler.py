"""Samples frames and audio from a stored MP4, for training.

Decoding unrequested frames dominates the cost, so all packets are listed first. A requested frame needs only the
packets from its keyframe to itself, and the decoder skips the non-reference frames among them. The requested frames
are bit-identical to those of a full decode.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import cast

import av
import numpy as np
from av import AudioFrame, AudioStream, VideoCodecContext, VideoFrame, VideoStream
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from avdc_media.containers import open_input
from avdc_media.demuxer import Demuxer, Packet
from avdc_media.errors import MediaError
from avdc_media.frame_selection import FrameIndex, IndexedFrame, merge_packet_ranges
from avdc_media.resampling import Resampler, Samples, downmix_to_mono
from avdc_media.types import SAMPLE_RATE
from avdc_media.video_filters import FrameConverter, Geometry
from avdc_media.watchdog import reset_stall_timer

Frames = NDArray[np.uint8]

_CONCATENATED_FRAME_COUNT = 64


@dataclass(frozen=True)
class SampledMedia:
    frames: Frames | None
    """RGB and upright, T x H x W x 3."""
    frame_times: NDArray[np.float64] | None
    """The presentation time of each frame in seconds."""
    audio: Samples | None


def sample_media(
    mp4: bytes,
    times: Sequence[float],
    audio_seconds: float | None,
    max_side: float = math.inf,
    max_pixels: float = math.inf,
    max_offset: float = 0.0,
) -> SampledMedia:
    """Return the frame on screen at each of `times`, and `audio_seconds` of mono audio padded with silence.

    With `max_offset`, each frame is the cheapest to decode of those that start within that many seconds of its time.
    """
    try:
        with open_input(mp4) as container:
            demuxer = Demuxer(container, [])
            video_stream = demuxer.require_video_stream() if times else None
            audio_stream = demuxer.audio_stream if audio_seconds is not None else None
            packets = _collect_packets(demuxer, video_stream, audio_stream)
            frames = frame_times = audio = None
            if video_stream:
                video_packets = packets[video_stream.index]
                selected = FrameIndex(video_packets, demuxer.origin).select_frames(times, max_offset)
                frames = _render_frames(video_stream, video_packets, selected, max_side, max_pixels)
                frame_times = np.array([frame.time for frame in selected])
            if audio_seconds is not None:
                audio = np.zeros(round(audio_seconds * SAMPLE_RATE), np.float32)
                if audio_stream:
                    _decode_audio_into_buffer(audio, audio_stream, packets[audio_stream.index], demuxer.origin)
            return SampledMedia(frames, frame_times, audio)
    except av.FFmpegError as error:
        raise MediaError(f"the MP4 does not decode ({error.strerror})") from error


def _collect_packets(demuxer: Demuxer, *tracks: VideoStream | AudioStream | None) -> dict[int, list[Packet]]:
    packets: dict[int, list[Packet]] = {track.index: [] for track in tracks if track}
    for stream in demuxer.container.streams:
        if stream.index not in packets:
            stream.discard = av.stream.Discard.all
    for packet in demuxer.container.demux():
        reset_stall_timer()
        if packet.size and packet.stream_index in packets:
            packets[packet.stream_index].append(packet)
    for track in filter(None, tracks):
        if len(packets[track.index]) < len(track.index_entries) or any(p.is_corrupt for p in packets[track.index][-1:]):
            raise MediaError(f"the {track.type} stream is truncated")
    return packets


def _render_frames(
    track: VideoStream, packets: list[Packet], selected: list[IndexedFrame], max_side: float, max_pixels: float
) -> Frames:
    indices_by_pts: dict[int, list[int]] = {}
    for index, selected_frame in enumerate(selected):
        indices_by_pts.setdefault(selected_frame.pts, []).append(index)
    frames, converter, reformatter = np.empty(0, np.uint8), None, VideoReformatter()
    for frame in _decode_frames(track, packets, selected):
        if converter is None:
            geometry = Geometry.from_frame(track, frame)
            max_side_by_area = max(geometry.width, geometry.height) * math.sqrt(
                max_pixels / (geometry.width * geometry.height)
            )
            width, height = geometry.fit_size(max_long_side=min(max_side, max_side_by_area))
            converter, frames = (
                FrameConverter(geometry, (width, height)),
                np.empty((len(selected), height, width, 3), np.uint8),
            )
        rgb = reformatter.reformat(converter.convert_frame(frame), format="rgb24", threads=1)
        frames[indices_by_pts[cast(int, frame.pts)]] = rgb.to_ndarray()
    return frames


def _decode_frames(track: VideoStream, packets: list[Packet], selected: list[IndexedFrame]) -> Iterator[VideoFrame]:
    """Yield each frame in `selected` once."""
    decoder, missing_pts = track.codec_context, {frame.pts for frame in selected}
    can_skip_frames = _can_skip_non_reference_frames(decoder)
    with suppress(av.InvalidDataError, MediaError):
        for packet_range in merge_packet_ranges(selected):
            frames = _decode_packet_range(decoder, packets[packet_range], missing_pts if can_skip_frames else None)
            yield from _take_missing_frames(frames, missing_pts)
        if not missing_pts:
            return
    # A "keyframe" with gradual intra refresh yields no frame at first, and an HEVC frame can list a skipped frame as a
    # reference. Such a stream is decoded in full, as is a corrupt one, which then raises.
    yield from _take_missing_frames(_decode_packet_range(decoder, packets, None), missing_pts)
    if missing_pts:
        raise MediaError(f"the frame at {min(missing_pts) * float(packets[0].time_base):.2f} s does not decode")


def _take_missing_frames(frames: Iterable[VideoFrame], missing_pts: set[int]) -> Iterator[VideoFrame]:
    for frame in frames:
        if frame.pts in missing_pts:
            missing_pts.remove(frame.pts)
            yield frame


def _decode_packet_range(
    decoder: VideoCodecContext, packets: list[Packet], requested_pts: set[int] | None
) -> Iterator[VideoFrame]:
    """Decode `packets`, which start with a keyframe. Skip the non-reference frames not in `requested_pts`, if set."""
    try:
        for packet in [*packets, None]:
            reset_stall_timer()
            can_skip = packet and requested_pts is not None and packet.pts not in requested_pts
            decoder.skip_frame = "NONREF" if can_skip else "DEFAULT"
            for frame in decoder.decode(packet):
                if frame.is_corrupt:
                    raise MediaError("a video frame is incomplete")
                yield frame
    finally:
        decoder.flush_buffers()


def _can_skip_non_reference_frames(decoder: VideoCodecContext) -> bool:
    """Return whether no frame depends on those that `skip_frame = "NONREF"` skips."""
    if decoder.name == "hevc":
        # A higher temporal layer can reference them. Byte 21 of the hvcC record (ISO 14496-15) has the layer count.
        record = decoder.extradata or b""
        return len(record) > 21 and record[0] == 1 and record[21] >> 3 & 7 == 1
    return decoder.name == "h264"


def _decode_audio_into_buffer(audio: Samples, track: AudioStream, packets: list[Packet], origin: float) -> None:
    if track.codec_context is None:
        raise MediaError("the audio stream has an unsupported codec")
    resampler = Resampler(SAMPLE_RATE, start=origin)
    decoded_frames = (frame for packet in [*packets, None] for frame in track.codec_context.decode(packet))
    blocks = chain(
        chain.from_iterable(map(resampler.add_frame, _concatenate_frames(decoded_frames))), resampler.flush()
    )
    for start, block in zip(range(0, len(audio), SAMPLE_RATE), blocks, strict=False):
        reset_stall_timer()
        audio[start : start + block.shape[1]] = downmix_to_mono(block, resampler.layout)[: len(audio) - start]


def _concatenate_frames(frames: Iterable[AudioFrame]) -> Iterator[AudioFrame]:
    """Concatenate `frames` to reduce per-call resampling overhead. Stored audio has no gaps that this could hide."""
    frames = iter(frames)
    for first_frame in frames:
        fifo, pts = av.AudioFifo(), first_frame.pts
        for frame in chain([first_frame], islice(frames, _CONCATENATED_FRAME_COUNT)):
            frame.pts = None  # the FIFO rejects timestamps with jitter
            try:
                fifo.write(frame)
            except ValueError as error:
                raise MediaError("the audio format changes mid-stream") from error
        if block := fifo.read():
            block.pts, block.time_base = pts, first_frame.time_base
            yield block
