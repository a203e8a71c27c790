"""Samples a second from `avhub.stream`, beside webdataset, `datasets` streaming and Megatron-Energon.

Every loader runs in two worker processes of a torch DataLoader, on the same two equal shards, shuffled. A sample is 32
evenly spaced RGB frames at 448x252, the audio as 16 kHz mono, and the parsed annotations. The videos are copies
of the 720p30 H.264 reference video: 120 s ("long") and its first 15 s ("short"). The clock runs over one epoch,
from starting the workers to the last sample; opening the dataset, and Energon's indexing, are not timed. "http" is the
loopback Hub of the tests, served by this process on the same cores. Energon cannot read from it.

- `videos`: the same shards and the same frames. `frame_difference` is each peer's mean distance from our frames, in
  levels of 255: scalers differ, but a wrong frame would show.
- `cheapest_frames`: we take any one frame from each of the 32 intervals, with `frame_selection="cheapest"`. The peers
  have no such option and read the midpoints, as in `videos`.
- `both_on_cheapest_frames`: webdataset is given the times of our cheapest frames in advance, at no cost.
- `qa`: the same shards, one sample for each of a video's eight questions. Both loaders decode a video once and shuffle
  the questions of up to 16 videos.
- `train_rendition`: we read what `pack --rendition train` stores. The peers read the originals, as in `videos`.
- `both_on_rendition`: the peers read the rendition too.

`ratio` is against the fastest peer. `ratio_by_cpu` counts CPU seconds instead, and so holds on a busy machine.
`floor` has the ratios of a loader that only demuxes the video and decodes the frames that ours must decode.

The peers need the `bench` extra, and torchcodec needs FFmpeg's shared libraries.
"""

from avdc_schema.support.extras import require_extra


def run_benchmark(scratch, quick):
    require_extra("bench", "This benchmark", "torchcodec", "megatron")
    from benchmarks.loader.cases import measure_loaders

    return measure_loaders(scratch, quick)
