"""The viewer and the linker on a real proxy, with their model jobs replaced."""

import asyncio
from pathlib import Path

from avdc_media.scan import scan_video
from avdc_media.types import PROXY_NAME
from avdc_schema import SoundEvent, Timeline
from generation.local import base
from generation.local.linker import DetectorLinker
from generation.local.viewer import FrameViewer
from generation.local.vision.caption_cleanup import FrameCaption
from generation.local.vision.object_classes import Detections
from generation.runtime import Video, VisualInput


def test_shots_are_merged_across_cuts_and_sharpen_a_sound(run, tmp_path, monkeypatch):
    scan = scan_video(Path(__file__).parents[3] / "examples/videos/morning.mp4", tmp_path)
    visual = VisualInput("video", tmp_path / PROXY_NAME, scan.duration, scan.cuts)
    detections = Detections(finds={"harp": 0.4})

    async def run_job(executor, function, key, requests):
        ((_, items),) = requests
        if key[0] == "detector.detect":
            return [[detections] * len(items)]
        fields = {"text": "A harp is lit.", "detections": detections, "scores": {"A harp is lit": 2}}
        return [[FrameCaption(start=start, end=end, **fields) for start, end in items]]

    monkeypatch.setattr(base, "run_in_executor", run_job)
    analysis = asyncio.run(FrameViewer("frames:model").describe_video(run, visual, [(0, scan.duration)]))
    sound = SoundEvent(id="sound1", start=0, end=scan.duration, label="music", heard_as="music")
    timeline = Timeline(duration=scan.duration, has_audio=True, segments=analysis.segments, sounds=[sound])
    video = Video("video", scan.duration, "train", visual, None)
    linked = asyncio.run(DetectorLinker("detector:model").link_sounds(run, video, timeline))

    assert [(shot.text, shot.end) for shot in analysis.shots] == [("A harp is lit.", scan.duration)]
    assert linked.sounds[0].label == "harp music"
