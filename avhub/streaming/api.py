"""`avhub.stream` and `avhub.shard_urls`: argument validation and construction of the stream."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import get_args

from pydantic import ByteSize, TypeAdapter, ValidationError

from avdc_media.types import FrameSelection
from avdc_schema.errors import UsageError
from avdc_schema.manifest import VideoRow
from avhub.state.staleness import require_no_removed_videos
from avhub.storage.resolver import open_dataset
from avhub.streaming.dataset import OnError, Stream
from avhub.streaming.decoder import VIEWS, Decoder, ViewName, require_choice, require_integer
from avhub.streaming.disk_cache import DiskCache
from avhub.streaming.index import SplitIndex, get_split_shards
from avhub.streaming.prefetch import SampleReader
from avhub.streaming.sampler import EpochOrder, Remainder
from avhub.streaming.subset import build_subset


class NoSamplesError(UsageError):
    """The split has no samples in the requested view."""


def stream(
    dataset: str | Path,
    split: str = "train",
    view: ViewName = "videos",
    frames: int | None = None,
    max_side: int | None = 448,
    shuffle: bool = True,
    seed: int = 0,
    rank: int | None = None,
    world_size: int | None = None,
    *,
    revision: str | None = None,
    token: str | None = None,
    fps: float | Callable[[float], float] | None = None,
    frame_selection: FrameSelection = "midpoint",
    max_pixels: int | None = None,
    picture: bool = True,
    sound: bool = True,
    where: Callable[[VideoRow], bool] | None = None,
    task: str | Sequence[str] = (),
    verified: bool = False,
    max_questions: int | None = None,
    remainder: Remainder | None = None,
    mix: int = 16,
    on_error: OnError = "raise",
    cache_dir: str | Path | None = None,
    cache_size: int | str = "100GB",
    threads: int | None = None,
) -> Stream:
    """Return an iterable of decoded frames, audio and annotations from a directory or one commit of a Hub repo.

    Args:
        dataset: A dataset or project directory, `org/name`, or `org/name@revision`.
        split: "train", "validation" or "test".
        view: One sample per video ("videos"), captioned video or segment ("captions"), or question ("qa").
        frames: Frames per video, one from each equal interval; 32 if neither this nor `fps` is set. With `fps`, the
            maximum.
        max_side: Maximum frame side in pixels. Frames keep their aspect ratio and are never upscaled.
        shuffle: Whether to shuffle each epoch.
        seed: Seed of the shuffle, combined with the epoch, and of the `max_questions` selection.
        rank: This process's rank. By default read from torch's process group, or else from `RANK`.
        world_size: The number of ranks. Required if `rank` is set, and otherwise detected like it.
        revision: A tag, branch or commit of the Hub repo.
        token: A Hub access token. Defaults to the saved login.
        fps: Frames per second, or a function from a video's duration in seconds to that rate.
        frame_selection: Which frame represents each equal interval: the one on screen at its "midpoint", or the
            "cheapest" to decode, such as a keyframe. A sample's `frame_times` are the times of the selected frames.
        max_pixels: Maximum frame area in pixels.
        picture: Whether to decode the video stream.
        sound: Whether to decode the audio stream.
        where: A predicate on each video's row of `tables/videos`. Videos for which it is false are excluded.
        task: Select only the questions of this task or these tasks.
        verified: Select only the questions that a reviewer accepted.
        max_questions: Select at most this many questions of the videos that pass `where`. With the same `seed` and
            filters, a smaller selection is a subset of a larger one.
        remainder: Policy for the samples, fewer than `world_size`, that do not divide evenly among the ranks:
            "drop" them (the default for the shuffled train split), "repeat" other samples as padding, or "keep"
            them, so that sample counts differ by at most one (the default otherwise).
        mix: The number of decoded videos whose captions or questions a worker interleaves.
        on_error: "raise", or "skip" to log a corrupt sample and count it in `Stream.skipped`.
        cache_dir: A directory that caches fetched samples for later epochs and runs.
        cache_size: Maximum size of `cache_dir`, in bytes or as a string such as "100GB".
        threads: Videos decoded concurrently. By default one in a DataLoader worker, and up to four otherwise.

    Returns:
        A resumable iterable over this rank's samples, which is an `IterableDataset` if torch is installed.

    Raises:
        UsageError: An argument is invalid, or the split has no samples in `view`.
        DatasetError: The dataset cannot be read.
    """
    decoder = Decoder(
        view=view,
        frames=frames,
        fps=fps,
        frame_selection=frame_selection,
        max_side=max_side,
        max_pixels=max_pixels,
        picture=picture,
        sound=sound,
    )
    require_choice("on_error", on_error, get_args(OnError))
    if remainder is None:
        remainder = ("repeat" if on_error == "skip" else "drop") if shuffle and split == "train" else "keep"
    require_choice("remainder", remainder, get_args(Remainder))
    require_integer("mix", mix, 1)
    require_integer("threads", 1 if threads is None else threads, 1)
    cache = (
        None if cache_dir is None else DiskCache(Path(cache_dir).expanduser().resolve(), _parse_cache_size(cache_size))
    )
    subset = build_subset(task, verified, max_questions, seed)
    if subset and view != "qa":
        raise UsageError(f'task, verified and max_questions select questions, so they need view="qa", not {view!r}.')
    explicit_rank = _validate_rank(rank, world_size)

    reader = open_dataset(dataset, revision, token=token)
    require_no_removed_videos(reader)
    index = SplitIndex(
        reader, split, lambda row: VIEWS[view].count_samples(row) if where is None or where(row) else 0, subset
    )
    if not len(index.rows):
        filter_note = " that pass `where`" if where else ""
        raise NoSamplesError(f"{reader.name}: the {view} view of the {split} split has no samples{filter_note}.")
    order = EpochOrder(bool(shuffle), int(seed), mix, remainder)
    return Stream(SampleReader(reader, index, decoder, cache), order, explicit_rank, on_error, threads)


def shard_urls(dataset: str | Path, split: str = "train", *, revision: str | None = None) -> list[str]:
    """List the media shards of a split, for use with `webdataset`.

    Args:
        dataset: A dataset or project directory, `org/name`, or `org/name@revision`.
        split: "train", "validation" or "test".
        revision: A tag, branch or commit of the Hub repo.

    Returns:
        Local paths, or `hf://` URLs that are pinned to one commit.

    Raises:
        UsageError: The dataset has no such split.
        DatasetError: The dataset cannot be read.
    """
    reader = open_dataset(dataset, revision)
    require_no_removed_videos(reader)
    return [reader.get_url(file.path) for file in get_split_shards(reader, split)]


def _validate_rank(rank: int | None, world_size: int | None) -> tuple[int, int] | None:
    if rank is None and world_size is None:
        return None
    if rank is None or world_size is None or rank not in range(world_size):
        raise UsageError(f"rank is {rank} and world_size {world_size}. Omit both, or set 0 <= rank < world_size.")
    return int(rank), int(world_size)


def _parse_cache_size(size: int | str) -> int:
    try:
        return int(TypeAdapter(ByteSize).validate_python(size))
    except ValidationError:
        raise UsageError(f'cache_size is {size!r}. Pass a byte count, or a size such as "100GB".') from None
