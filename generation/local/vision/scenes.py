"""Divides a video into scenes: runs of frames that one sentence can describe, found from per-second embeddings."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, count, pairwise
from typing import Any

import numpy as np

from generation.local.vision.frames import get_integer_seconds, map_distinct_frames
from generation.roles import Span

_MIN_SCENE_SIMILARITY, _MIN_RETURNING_SIMILARITY = 0.85, 0.94
"""Cosine similarities to a keyframe's SigLIP embedding: of its scene's frames, and of a keyframe that repeats it."""
_MIN_SKIPPING_SIMILARITY = 0.9
"""A frame between two that are this similar is not embedded."""
MAX_TRANSITION_SECONDS = 2
"""A scene of at most this duration has too few frames for a reliable description."""
_SECONDS_PER_CAPTION = 4
"""At most one caption per this many seconds, regardless of the cut rate."""


@dataclass(frozen=True)
class Scene:
    start: float
    end: float
    frame_indices: range
    keyframe_index: int


def split_at_cuts(span: Span, cuts: Sequence[float]) -> list[Span]:
    """Return the parts of `span` between `cuts` that contain an integer second, and so have a frame in the proxy."""
    start, end = span
    parts = pairwise([start, *(cut for cut in cuts if start < cut < end), end])
    return [(float(first), float(last)) for first, last in parts if get_integer_seconds((first, last))]


def embed_seconds(
    embed_frames: Callable[[list[Any]], Sequence[Any]], videos: Sequence[tuple[Sequence[Span], Sequence[Any]]]
) -> list[list[Any]]:
    """Return an embedding for each frame of `videos`, which pair spans with the frames of their integer seconds.

    An odd second inside a span reuses the previous embedding if its neighbors are similar. Row 0 of an embedding
    represents the whole frame.
    """
    embeddings: list[dict[int, Any]] = [{} for _ in videos]

    def embed_selected(selections: list[list[int]]) -> None:
        frames = [[video[1][index] for index in indices] for video, indices in zip(videos, selections, strict=True)]
        for known, indices, rows in zip(embeddings, selections, map_distinct_frames(embed_frames, frames), strict=True):
            known.update(zip(indices, rows, strict=True))

    embed_selected([_list_anchor_indices(spans) for spans, _ in videos])
    embed_selected(
        [
            [
                index
                for index in range(len(frames))
                if index not in known and known[index - 1][0] @ known[index + 1][0] < _MIN_SKIPPING_SIMILARITY
            ]
            for (_, frames), known in zip(videos, embeddings, strict=True)
        ]
    )
    return [
        [known[index if index in known else index - 1] for index in range(len(frames))]
        for (_, frames), known in zip(videos, embeddings, strict=True)
    ]


def _list_anchor_indices(spans: Sequence[Span]) -> list[int]:
    """Return the frame indices of the even seconds, and of the first and last second of each of `spans`."""
    is_anchor = (
        second % 2 == 0 or second in (seconds[0], seconds[-1])
        for seconds in map(get_integer_seconds, spans)
        for second in seconds
    )
    return list(compress(count(), is_anchor))


def find_scenes(spans: Sequence[Span], embeddings: Any) -> list[Scene]:
    """Return the scenes of `spans` in time order. `embeddings` has a unit vector for each integer second in `spans`."""
    similarities, scenes, offset = embeddings @ embeddings.T, [], 0
    for span in spans:
        seconds = get_integer_seconds(span)
        indices = range(offset, offset := offset + len(seconds))
        for run, keyframe_index in _split_into_runs(similarities, indices):
            start = span[0] if run.start == indices.start else seconds[run.start - indices.start] - 0.5
            end = span[1] if run.stop == indices.stop else seconds[run.stop - indices.start] - 0.5
            scenes.append(Scene(start, end, run, keyframe_index))
    return scenes


def _split_into_runs(similarities: Any, indices: range) -> Iterator[tuple[range, int]]:
    """Yield each run of `indices` with its keyframe, in order. The longest run is chosen first."""

    def find_run(index: int) -> range:
        dissimilar = np.flatnonzero(similarities[index, indices.start : indices.stop] < _MIN_SCENE_SIMILARITY)
        boundaries = np.array([indices.start - 1, *(dissimilar + indices.start), indices.stop])
        return range(boundaries[boundaries < index].max() + 1, boundaries[boundaries > index].min())

    if indices:
        runs = {index: find_run(index) for index in indices}
        keyframe_index = max(runs, key=lambda index: similarities[index, runs[index]].sum())
        run = runs[keyframe_index]
        yield from _split_into_runs(similarities, range(indices.start, run.start))
        yield run, keyframe_index
        yield from _split_into_runs(similarities, range(run.stop, indices.stop))


def choose_caption_sources(scenes: Sequence[Scene], embeddings: Any) -> dict[Scene, Scene]:
    """Map the `scenes` that get a caption to the scene that is captioned for them: itself, or one that it repeats.

    Longer scenes come first. A transition gets a caption only if it is the longest.
    """
    max_source_count = math.ceil(sum(scene.end - scene.start for scene in scenes) / _SECONDS_PER_CAPTION)
    sources: dict[Scene, Scene] = {}
    for scene in sorted(scenes, key=lambda scene: scene.start - scene.end):
        captioned = dict.fromkeys(sources.values())
        keyframe = embeddings[scene.keyframe_index]
        similar = (
            other for other in captioned if keyframe @ embeddings[other.keyframe_index] >= _MIN_RETURNING_SIMILARITY
        )
        if source := next(similar, None):
            sources[scene] = source
        elif not sources or (len(captioned) < max_source_count and scene.end - scene.start > MAX_TRANSITION_SECONDS):
            sources[scene] = scene
    return sources
