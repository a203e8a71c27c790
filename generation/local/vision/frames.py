"""Reads a proxy's frames for the vision models, and finds the blank and the repeated ones."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from generation.roles import Span

FRAMES_VERSION = 2
_BLANK_FRAME_STD = 4.0
"""Standard deviation of pixel values (0-255) below which a frame is blank."""
_MAX_BORDER_VALUE = 24
_MAX_BORDER_FRACTION = 0.36
"""Of the height or width, on each side. A portrait video in a landscape frame has borders of 0.34."""
_MAX_CELL_DIFFERENCE = 12.0
"""Mean absolute difference, in pixel values (0-255), between the cells of two frames that count as one."""
_GRID_SIZE = 12


def get_integer_seconds(span: Span) -> range:
    return range(math.ceil(span[0]), math.ceil(span[1]))


def read_frames(proxy_path: Path, seconds: Sequence[int]) -> list[Any]:
    from avdc_media.proxy import read_proxy  # `avhub status` imports this module, and must not load PyAV.

    return list(map(crop_borders, read_proxy(proxy_path, seconds)))


def crop_borders(frame: Any) -> Any:
    """Return `frame` without its symmetric black borders, which would take up much of a model's small input."""
    is_content = frame[:, :, 0] > _MAX_BORDER_VALUE
    for channel in (1, 2):
        is_content |= frame[:, :, channel] > _MAX_BORDER_VALUE
    return frame[_find_content_slice(is_content.any(1)), _find_content_slice(is_content.any(0))]


def _find_content_slice(is_content: Any) -> slice:
    border = min(is_content.argmax(), is_content[::-1].argmax(), int(_MAX_BORDER_FRACTION * len(is_content)))
    return slice(border, len(is_content) - border)


def map_distinct_frames[T](
    function: Callable[[list[Any]], Sequence[T]], videos: Sequence[Sequence[Any]]
) -> list[list[T]]:
    """Return a result for each frame of `videos` from one call of `function`. A video's repeated frames share one."""
    representatives = [find_representative_indices(frames) for frames in videos]
    keys = [(row, index) for row, indices in enumerate(representatives) for index in dict.fromkeys(indices)]
    results = dict(zip(keys, function([videos[row][index] for row, index in keys]), strict=True))
    return [[results[row, index] for index in indices] for row, indices in enumerate(representatives)]


def find_representative_indices(frames: Sequence[Any]) -> list[int]:
    """Return, for each of `frames`, the index of the first frame within `_MAX_CELL_DIFFERENCE` in every grid cell.

    A global mean would miss a new title or a small object.
    """
    thumbnails = np.array([_compute_thumbnail(frame) for frame in frames])
    distinct_indices: list[int] = []
    representatives = []
    for index, thumbnail in enumerate(thumbnails):
        differences = np.abs(thumbnails[distinct_indices] - thumbnail).mean(3).max((1, 2))
        matches = np.flatnonzero(differences < _MAX_CELL_DIFFERENCE)
        distinct_indices += [] if matches.size else [index]
        representatives.append(distinct_indices[matches[0]] if matches.size else index)
    return representatives


def _compute_thumbnail(frame: Any) -> Any:
    from PIL import Image

    return np.asarray(Image.fromarray(frame).resize((_GRID_SIZE, _GRID_SIZE), Image.Resampling.BOX), np.float32)


def get_blank_color(frame: Any) -> str | None:
    if frame[::4, ::4].std((0, 1)).max() >= _BLANK_FRAME_STD:
        return None
    brightness = frame.mean()
    return "black" if brightness < 30 else "white" if brightness > 225 else "blank"
