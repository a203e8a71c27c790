"""The decoder floor: a loader that only demuxes the video and decodes the frames that the selected ones depend on."""

from torch.utils.data import DataLoader

from avdc_media.containers import open_input
from avdc_media.demuxer import Demuxer
from avdc_media.frame_sampler import _collect_packets, _decode_frames
from avdc_media.frame_selection import FrameIndex
from benchmarks.loader.peers import WORKERS


def create_floor_loader(video, frame_times, sample_count):
    def count_decoded_frames(_):
        with open_input(video) as container:
            demuxer = Demuxer(container, [])
            packets = _collect_packets(demuxer, demuxer.video_stream)[demuxer.video_stream.index]
            selected = FrameIndex(packets, demuxer.origin).select_frames(frame_times)
            return sum(1 for _ in _decode_frames(demuxer.video_stream, packets, selected))

    return DataLoader(range(sample_count), batch_size=None, num_workers=WORKERS, collate_fn=count_decoded_frames)
