import threading
import time

import pytest

import avhub
from avdc_media import frame_sampler
from avdc_schema.errors import CorruptSampleError


@pytest.fixture
def stall_first_decode(monkeypatch):
    monkeypatch.setenv("AVHUB_STALL_SECONDS", "1")
    release, decode_frames = threading.Event(), frame_sampler._decode_frames
    timeouts = iter([None])

    def decode_after_release(*arguments):
        release.wait(next(timeouts, 0))
        return decode_frames(*arguments)

    monkeypatch.setattr(frame_sampler, "_decode_frames", decode_after_release)
    yield
    release.set()


def test_stalled_decode_raises_with_its_key(dataset, stall_first_decode):
    with pytest.raises(CorruptSampleError, match=r"video\d+: the decoder made no progress .*AVHUB_STALL_SECONDS"):
        list(avhub.stream(dataset, frames=1, threads=1))


def test_stalled_decode_is_skipped_and_the_epoch_continues(dataset, stall_first_decode):
    samples = avhub.stream(dataset, frames=1, threads=1, on_error="skip")
    assert (len(list(samples)), samples.skipped) == (10, 1)


def test_slow_decode_that_makes_progress_does_not_time_out(dataset, monkeypatch):
    monkeypatch.setenv("AVHUB_STALL_SECONDS", "1")
    convert_frame = frame_sampler.FrameConverter.convert_frame
    monkeypatch.setattr(
        frame_sampler.FrameConverter, "convert_frame", lambda *arguments: time.sleep(0.1) or convert_frame(*arguments)
    )
    samples = list(avhub.stream(dataset, "test", frames=20, threads=2))
    assert [len(sample["frames"]) for sample in samples] == [20, 20]
