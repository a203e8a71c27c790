"""The stored values of the filters, for each video and as distributions, from which a threshold can be chosen."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

from avhub.curation.filters import FILTERS, MeasuredValues
from avhub.project.project import Project
from avhub.state.measures import SCAN_VALUE_NAMES

PERCENTILES = {"min": 0, "p10": 10, "p25": 25, "median": 50, "p75": 75, "p90": 90, "max": 100}


@dataclass(frozen=True)
class ValueSummary:
    """The distribution of one measured value over the videos that have it, excluded ones included."""

    videos: int
    percentiles: dict[str, float]
    """`min`, `p10`, `p25`, `median`, `p75`, `p90` and `max` of a number. Each is the value of a video."""
    counts: dict[str, int]
    """The number of videos by value, if the value is a string."""


def read_measured_values(project: Project) -> dict[str, dict[str, Any]]:
    """Return the measured values by video id. Misaligned copies are not filtered, so they have none."""
    values_by_video = {
        video_id: dict(zip(SCAN_VALUE_NAMES, values, strict=True))
        for video_id, *values in project.measures.list_scan_values()
    }
    for video_id, values_by_name in _iter_stored_values(project):
        values_by_video.setdefault(video_id, {}).update(values_by_name)
    return values_by_video


def _iter_stored_values(project: Project) -> Iterator[tuple[str, MeasuredValues]]:
    for source in dict.fromkeys(row.source for row in FILTERS if row.source != "scan"):
        for video_id, values_json in project.measures.get_measures(source).items():
            yield video_id, from_json(values_json)


def summarize_values(project: Project) -> dict[str, ValueSummary]:
    rows, columns = project.measures.list_scan_values(), defaultdict[str, list[Any]](list)
    columns |= {name: [row[index] for row in rows] for index, name in enumerate(SCAN_VALUE_NAMES, 1)}
    for _, values_by_name in _iter_stored_values(project):
        for name, value in values_by_name.items():
            columns[name].append(value)
    summaries = {}
    for name in (video_filter.value_name for video_filter in FILTERS):
        if not (values := sorted([value for value in columns[name] if value is not None])):
            continue
        if isinstance(values[0], str):
            summaries[name] = ValueSummary(len(values), {}, dict(Counter(values).most_common()))
        else:
            percentiles = {label: values[round(rank / 100 * (len(values) - 1))] for label, rank in PERCENTILES.items()}
            summaries[name] = ValueSummary(len(values), percentiles, {})
    return summaries
