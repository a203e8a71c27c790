"""The other loaders, each set up for speed as its own guide advises.

torchcodec seeks in approximate mode, takes all frames in one call, resizes inside the decoder and uses one thread in
each worker. Energon decodes frames with its own AVDecoder; that does not resample, so its audio is torchcodec's too.
"""

import io
import json
import shutil
import warnings
from contextlib import redirect_stdout
from pathlib import Path

import datasets
import torch
import torchvision  # noqa: F401 - else torchcodec's first `Resize` imports it in each worker, on the clock
import webdataset
from huggingface_hub import hf_hub_url
from megatron import energon
from megatron.energon.av import AVDecoder
from torch.utils.data import DataLoader
from torchcodec.decoders import AudioDecoder, VideoDecoder
from torchcodec.transforms import Resize

from avhub.storage.resolver import open_dataset

WORKERS = 2
FRAMES, WIDTH, HEIGHT = 32, 448, 252
SHUFFLE_BUFFER = 16


def create_data_loader(samples):
    return DataLoader(samples, batch_size=None, num_workers=WORKERS)


def create_video_loaders(dataset):
    loaders = {"webdataset": create_webdataset_loader(dataset), "datasets": create_datasets_loader(dataset)}
    return loaders | ({"energon": create_energon_loader(dataset)} if isinstance(dataset, Path) else {})


def create_webdataset_loader(dataset, frame_times=None):
    samples = _open_webdataset(dataset).shuffle(SHUFFLE_BUFFER)
    return create_data_loader(samples.map(lambda row: _decode_sample(row["mp4"], json.loads(row["json"]), frame_times)))


def create_webdataset_question_loader(dataset, questions_per_video):
    """Decodes each video once. The shuffle buffer holds the questions of `SHUFFLE_BUFFER` videos, which share media."""

    def split_into_questions(rows):
        for row in rows:
            video = _decode_sample(row["mp4"], json.loads(row["json"]))
            shared_fields = {key: video[key] for key in ("duration", "frames", "audio")}
            yield from (question | shared_fields for question in video["questions"])

    return create_data_loader(
        _open_webdataset(dataset).compose(split_into_questions).shuffle(SHUFFLE_BUFFER * questions_per_video)
    )


def create_datasets_loader(dataset):
    rows = datasets.load_dataset(str(dataset), split="train", streaming=True)
    rows = rows.shuffle(seed=0, buffer_size=SHUFFLE_BUFFER, max_buffer_input_shards=1)
    return DataLoader(
        rows,
        batch_size=None,
        num_workers=WORKERS,
        collate_fn=lambda row: _decode_sample(row["mp4"]["bytes"], row["json"]),
    )


def create_energon_loader(dataset):
    def decode_row(row):
        record = json.loads(row["json"])
        video = AVDecoder(io.BytesIO(row["mp4"]))
        rate = video.get_video_fps()
        ranges = [(int(time * rate),) * 2 for time in _get_frame_times(record)]
        clips, _ = video.get_video_clips(ranges, "frames", (WIDTH, HEIGHT))
        media = {"frames": torch.cat(clips).permute(0, 2, 3, 1), "audio": _decode_audio(row["mp4"])}
        return energon.basic_sample_keys(row) | record | media

    class Encoder(energon.DefaultTaskEncoder):
        cookers = (energon.Cooker(energon.stateless(decode_row)),)
        decoder = None

    # Energon writes its index into the directory, so it gets a copy.
    directory = dataset.with_name("energon")
    shutil.copytree(dataset / "data/train", directory)
    shards = sorted(path.name for path in directory.glob("*.tar"))
    with redirect_stdout(io.StringIO()):
        energon.BaseWebdatasetFactory.prepare_dataset(directory, shards, split_parts_ratio=[("train", 1)], workers=1)
    (directory / ".nv-meta/dataset.yaml").write_text("__module__: megatron.energon\n__class__: CrudeWebdataset\n")
    samples = energon.get_train_dataset(
        directory,
        worker_config=energon.WorkerConfig.default_worker_config(WORKERS),
        task_encoder=Encoder(),
        batch_size=None,
        shuffle_buffer_size=SHUFFLE_BUFFER,
        max_samples_per_sequence=None,
        repeat=False,
    )
    with warnings.catch_warnings(action="ignore"):
        return _iterate_and_close_loader(energon.get_loader(samples))


def _iterate_and_close_loader(loader):
    with loader:
        yield from loader


def _open_webdataset(dataset):
    reader = open_dataset(dataset)
    paths = [shard.path for shard in reader.manifest.get_shards(split="train")]
    urls = [
        reader.get_url(path) if isinstance(dataset, Path) else hf_hub_url(dataset, path, repo_type="dataset")
        for path in paths
    ]
    return webdataset.WebDataset(urls, shardshuffle=100)


def _decode_sample(mp4, annotations, frame_times=None):
    video = VideoDecoder(
        mp4, seek_mode="approximate", dimension_order="NHWC", num_ffmpeg_threads=1, transforms=[Resize((HEIGHT, WIDTH))]
    )
    return annotations | {
        "frames": video.get_frames_played_at(frame_times or _get_frame_times(annotations)).data,
        "audio": _decode_audio(mp4),
    }


def _decode_audio(mp4):
    return AudioDecoder(mp4, sample_rate=16_000, num_channels=1).get_all_samples().data[0]


def _get_frame_times(annotations):
    return [(index + 0.5) * annotations["duration"] / FRAMES for index in range(FRAMES)]
