from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from avdc_media import frame_sampler
from avdc_media.audio import read_audio
from avdc_media.demuxer import open_demuxer
from avdc_media.errors import MediaError
from avdc_media.frame_sampler import sample_media
from avdc_media.mp4_writer import store_mp4
from avdc_media.scan import scan_video
from tests.support.clips import SAMPLE_RATE, make_clip, make_melody, write_clip

X264 = "scenecut=0:b-adapt=0:bframes=3:keyint=12"
ENCODINGS = {
    "b_pyramid": ("libx264", {"x264-params": X264}),
    "open_gop": ("libx264", {"x264-params": X264 + ":open-gop=1"}),
    "gradual_refresh": ("libx264", {"x264-params": X264 + ":intra-refresh=1:ref=1"}),
    "hevc": ("libx265", {"x265-params": "keyint=12:scenecut=0:b-adapt=0:bframes=3:log-level=none:pools=none"}),
    "hevc_temporal_layers": ("libx265", {"x265-params": "keyint=12:temporal-layers=3:log-level=none:pools=none"}),
    "mpeg4": ("mpeg4", {"g": "12", "bf": "2"}),
}
AWKWARD_VIDEOS = (
    "av1_no_audio.mkv",
    "fragmented_5.1.mp4",
    "hevc_10bit.mp4",
    "hevc_5.1_start1.48.ts",
    "hevc_aac.mp4",
    "mpeg2_ps_start0.52.mpeg",
    "no_audio_dog.mp4",
    "rot90_5.1.mp4",
    "theora_vorbis.ogg",
    "vfr_pattern.mp4",
    "vp8_opus_negative_start.webm",
    "vp9_opus.webm",
    "xvid_mp3.avi",
)


@pytest.fixture(scope="module")
def encoded_paths(tmp_path_factory):
    directory = tmp_path_factory.mktemp("encoded")
    return {
        name: make_clip(directory / f"{name}.mp4", seconds=5, size=(96, 64), codec=codec, codec_options=options)
        for name, (codec, options) in ENCODINGS.items()
    }


@pytest.fixture(scope="module")
def fully_decoded_frames(encoded_paths):
    """The frames of a full decode of each encoding, with the same RGB conversion."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            frame_sampler,
            "_decode_frames",
            lambda track, packets, _: (frame for packet in [*packets, None] for frame in track.decode(packet)),
        )
        times = [index / 10 for index in range(50)]
        return {name: sample_media(path.read_bytes(), times, None).frames for name, path in encoded_paths.items()}


@pytest.mark.parametrize("name", ENCODINGS)
@settings(max_examples=15)
@given(indices=st.lists(st.integers(0, 49), min_size=1, max_size=6))
def test_frames_are_those_of_a_full_decode(encoded_paths, fully_decoded_frames, name, indices):
    sampled = sample_media(encoded_paths[name].read_bytes(), [index / 10 + 0.05 for index in indices], None)
    assert np.array_equal(sampled.frames, fully_decoded_frames[name][indices])
    assert sampled.frame_times == pytest.approx([index / 10 for index in indices])


@pytest.fixture
def decoded_frames(monkeypatch):
    decoded, decode = [], frame_sampler._decode_packet_range
    monkeypatch.setattr(
        frame_sampler,
        "_decode_packet_range",
        lambda *arguments: (decoded.append(frame) or frame for frame in decode(*arguments)),
    )
    return decoded


def test_most_frames_are_never_decoded(encoded_paths, decoded_frames):
    sample_media(encoded_paths["b_pyramid"].read_bytes(), [3.25], None)
    assert [round(frame.time * 10) for frame in decoded_frames] == [24, 26, 28, 32]


def test_non_reference_hevc_frames_are_skipped(encoded_paths, decoded_frames):
    sample_media(encoded_paths["hevc"].read_bytes(), [0.85], None)
    assert [round(frame.time * 10) for frame in decoded_frames] == [0, 2, 4, 8]


def test_hevc_with_a_wrong_layer_count_gives_the_frames_of_a_full_decode(encoded_paths, fully_decoded_frames):
    mp4 = bytearray(encoded_paths["hevc_temporal_layers"].read_bytes())
    offset = mp4.index(b"hvcC") + 4 + 21
    assert mp4[offset] >> 3 & 7 == 3
    mp4[offset] ^= (3 ^ 1) << 3
    for index in range(24):
        (frame,) = sample_media(bytes(mp4), [index / 10], None).frames
        assert np.array_equal(frame, fully_decoded_frames["hevc_temporal_layers"][index])


def sample_cheapest_frames(path, duration, frame_count, **options):
    times = (np.arange(frame_count) + 0.5) * duration / frame_count
    return sample_media(path.read_bytes(), times.tolist(), None, max_offset=duration / frame_count / 2, **options)


@pytest.mark.parametrize("name", ENCODINGS)
@pytest.mark.parametrize("frame_count", [1, 3, 7, 16, 25, 50])
def test_cheapest_frames_lie_in_their_intervals_and_have_true_times(
    encoded_paths, fully_decoded_frames, name, frame_count
):
    sampled = sample_cheapest_frames(encoded_paths[name], 5, frame_count)
    indices = np.rint(sampled.frame_times * 10).astype(int)
    assert sampled.frame_times == pytest.approx(indices / 10)
    assert (indices * frame_count // 50).tolist() == list(range(frame_count))
    assert np.array_equal(sampled.frames, fully_decoded_frames[name][indices])


@pytest.mark.parametrize(
    ("frame_count", "expected_indices"),
    [
        (1, [24]),  # of five keyframes, the nearest to the midpoint
        (4, [12, 24, 36, 48]),
        (6, [0, 12, 24, 28, 36, 48]),  # the fourth interval has no keyframe
    ],
)
def test_cheapest_frames_are_keyframes_or_follow_them_closely(
    encoded_paths, decoded_frames, frame_count, expected_indices
):
    sampled = sample_cheapest_frames(encoded_paths["b_pyramid"], 5, frame_count)
    assert sampled.frame_times * 10 == pytest.approx(expected_indices)
    assert sorted(round(frame.time * 10) for frame in decoded_frames) == expected_indices


def test_cheapest_keyframe_is_the_one_that_the_next_interval_needs(tmp_path):
    path = make_clip(tmp_path / "cuts.mp4", seconds=4, cuts=(1.0, 1.8), codec_options={"bf": "0", "keyint_min": "1"})
    assert sample_cheapest_frames(path, 2, 1).frame_times == pytest.approx([1.0])
    assert sample_cheapest_frames(path, 4, 2).frame_times == pytest.approx([1.8, 2.0])


def test_interval_without_a_frame_repeats_the_frame_on_screen(tmp_path):
    frames = [np.full((48, 64, 3), level, np.uint8) for level in (20, 80, 140, 200)]
    path = write_clip(
        tmp_path / "uneven.mp4",
        frames,
        times=[0, 0.1, 0.2, 1.5],
        codec_options={"bf": "0", "g": "9", "sc_threshold": "0"},
    )
    sampled = sample_cheapest_frames(path, 2, 4)
    assert sampled.frames.mean(axis=(1, 2, 3)) == pytest.approx([20, 140, 140, 200], abs=3)
    assert sampled.frame_times == pytest.approx([0, 0.2, 0.2, 1.5])


@pytest.mark.parametrize("name", AWKWARD_VIDEOS)
def test_cheapest_frames_of_real_videos_are_those_of_a_full_decode(shared_media, tmp_path, name):
    store_mp4(shared_media / "awkward" / name, path := tmp_path / "stored.mp4")
    with open_demuxer(path) as demuxer:
        packets = (packet for packet in demuxer.iter_packets() if packet.stream is demuxer.video_stream)
        all_times = np.array([time for packet in packets for time, _ in demuxer.decode_video(packet)])
        duration = demuxer.duration
    all_frames = sample_media(path.read_bytes(), all_times.tolist(), None, max_side=64).frames
    for frame_count in (3, 32):
        sampled = sample_cheapest_frames(path, duration, frame_count, max_side=64)
        indices = np.abs(all_times - sampled.frame_times[:, None]).argmin(axis=1)
        assert sampled.frame_times == pytest.approx(all_times[indices])
        assert np.array_equal(sampled.frames, all_frames[indices])
        interval_indices = ((all_times + 1e-6) * frame_count // duration).astype(int).tolist()
        for interval_index in set(interval_indices) & set(range(frame_count)):
            assert interval_indices[indices[interval_index]] == interval_index


def test_variable_rate_frames_are_selected_by_timestamp(tmp_path):
    frames = [np.full((48, 64, 3), level, np.uint8) for level in (20, 80, 140, 200)]
    path = write_clip(tmp_path / "uneven.mp4", frames, times=[0, 0.1, 0.2, 1.5], codec_options={"bf": "0"})
    sampled = sample_media(path.read_bytes(), [0.15, 1.0, 1.4, 9.0], None)
    assert sampled.frames.mean(axis=(1, 2, 3)) == pytest.approx([80, 140, 140, 200], abs=3)
    assert sampled.frame_times == pytest.approx([0.1, 0.2, 0.2, 1.5])


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_frames_have_rotation_and_pixel_aspect_applied(tmp_path, rotation):
    pixels = np.zeros((48, 64, 3), np.uint8)
    pixels[:24, :32] = (220, 40, 40)
    path = write_clip(tmp_path / "turned.mp4", [pixels] * 2, rotation=rotation, pixel_aspect=Fraction(3, 2))
    (frame,) = sample_media(path.read_bytes(), [0], None, max_side=48).frames
    expected = np.rot90(np.kron(pixels[::24, ::32], np.ones((12, 24, 1))), rotation // 90)
    assert frame.shape == expected.shape
    assert np.abs(frame - expected).mean() < 6


def test_frames_are_downscaled_to_max_pixels_and_never_upscaled(encoded_paths):
    mp4 = encoded_paths["b_pyramid"].read_bytes()
    assert sample_media(mp4, [0], None, max_side=448).frames.shape == (1, 64, 96, 3)
    assert sample_media(mp4, [0], None, max_pixels=48 * 32).frames.shape == (1, 32, 48, 3)


@pytest.mark.parametrize("start", [0.0, 0.7])
def test_audio_is_aligned_with_its_timestamps(tmp_path, start):
    samples = np.zeros(6 * SAMPLE_RATE, np.float32)
    samples[5 * SAMPLE_RATE : 5 * SAMPLE_RATE + 800] = make_melody(0.05)
    path = make_clip(tmp_path / "late.mp4", seconds=7, sound=samples, audio_start=start)
    audio = sample_media(path.read_bytes(), [], 7.0).audio
    assert (audio.dtype, len(audio)) == (np.float32, 7 * SAMPLE_RATE)
    assert np.flatnonzero(np.abs(audio) > 0.03)[0] / SAMPLE_RATE == pytest.approx(5 + start, abs=0.005)


def test_video_without_an_audio_stream_returns_silence(tmp_path):
    audio = sample_media(make_clip(tmp_path / "mute.mp4", sound=False).read_bytes(), [], 2.0).audio
    assert np.array_equal(audio, np.zeros(2 * SAMPLE_RATE))


def test_truncated_video_is_rejected(tmp_path):
    mp4 = make_clip(tmp_path / "whole.mp4", container_options={"movflags": "+faststart"}).read_bytes()
    with pytest.raises(MediaError, match="truncated"):
        sample_media(mp4[: len(mp4) * 2 // 3], [0], None)


@settings(max_examples=100)
@given(mutations=st.lists(st.tuples(st.floats(0, 1, exclude_max=True), st.integers(0, 255)), min_size=1, max_size=20))
def test_corrupt_bytes_return_a_sample_or_raise_media_error(encoded_paths, mutations):
    mp4 = bytearray(encoded_paths["b_pyramid"].read_bytes())
    for position, value in mutations:
        mp4[-1 - int(position**3 * len(mp4))] = value  # mostly in the index, which is at the end
    try:
        sampled = sample_media(bytes(mp4), [0.5, 4.5], 5.0, max_side=32)
    except MediaError:
        return
    assert (len(sampled.frames), len(sampled.audio)) == (2, 5 * SAMPLE_RATE)


@pytest.mark.parametrize("name", ["rot90_5.1.mp4", "vfr_pattern.mp4", "vp8_opus_negative_start.webm", "hevc_aac.mp4"])
def test_real_videos_match_the_proxy_and_scanned_audio(shared_media, tmp_path, name):
    path = shared_media / "awkward" / name
    result = scan_video(path, tmp_path)
    if result.plan != "copy":
        store_mp4(path, path := tmp_path / "stored.mp4")
    with av.open(str(tmp_path / "proxy.mp4")) as proxy:
        proxy_frames = np.stack([frame.to_ndarray(format="rgb24") for frame in proxy.decode(video=0)])
    times = [second + 0.019 for second in range(len(proxy_frames))]
    sampled = sample_media(path.read_bytes(), times, result.duration, max_side=max(proxy_frames.shape[1:]))
    assert np.abs(sampled.frames - proxy_frames.astype(int)).mean(axis=(1, 2, 3)).max() < 6
    if result.has_audio:
        scanned_audio = read_audio(tmp_path / "sound.flac")
        spectra = [np.fft.rfft(samples, 2 * len(scanned_audio)) for samples in (sampled.audio, scanned_audio)]
        correlation = np.fft.fftshift(np.fft.irfft(spectra[0] * spectra[1].conj())) / (scanned_audio @ scanned_audio)
        assert correlation.max() == pytest.approx(1, abs=0.1)
        assert (
            abs(correlation.argmax() - len(scanned_audio)) <= SAMPLE_RATE / 1000
        )  # WebM keeps times to the millisecond
