"""Applies the filters, forms the groups, and stores the exclusions.

Every run recomputes the result from stored measurements, so a threshold can be changed in either direction at no cost.
An excluded video keeps its annotation and its split.
"""

import logging
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple
from weakref import WeakKeyDictionary

from pydantic_core import from_json

from avdc_schema.support.progress import Progress, ignore_progress
from avhub.curation.filters import FILTERS, Filter, get_scan_values
from avhub.curation.group_names import get_group_keys, get_unknown_group_ids
from avhub.curation.groups import GroupMember, form_groups
from avhub.project.project import Project
from avhub.state.decisions import EXCLUSION_FILTER_NAME
from avhub.state.misalignment import PARENT_CORRECTED_VERSION
from avhub.state.videos import CurationRow

logger = logging.getLogger(__name__)

_curated_revisions = WeakKeyDictionary[Project, object]()


class Exclusion(NamedTuple):
    filter_name: str
    reason: str


Exclusions = dict[str, Exclusion]
GroupKeys = Mapping[str, set[Hashable]]


def curate_videos(project: Project, *, ray: str | None = None, progress: Progress = ignore_progress) -> list[str]:
    """Apply the filters and form the groups. Return a message for each video that could not be measured.

    `build` calls this in each of its steps, so the function returns immediately if `project` is unchanged.
    """
    if _curated_revisions.get(project) == project.get_revision():
        return []
    if not (failures := _compute_curation(project, ray, progress)):
        _curated_revisions[project] = project.get_revision()
    return failures


def _compute_curation(project: Project, ray: str | None, progress: Progress) -> list[str]:
    settings = project.settings.filters.with_presets()
    videos = project.videos.get_curation_rows()
    near_duplicates = _update_near_duplicates(project)
    excluded = {
        video.id: Exclusion("replaced", f"its input was changed or cut again, and is now {video.replaced_by}")
        for video in videos.values()
        if video.replaced_by
    }
    enabled_filters = (video_filter for video_filter in FILTERS if video_filter.is_enabled(settings))
    for source, filters in groupby(enabled_filters, key=attrgetter("source")):
        candidates = [video for video in videos.values() if video.id not in excluded and not video.derived_from]
        excluded |= _apply_filters(project, candidates, source, list(filters), ray, progress)
    if settings.drop_near_duplicates:
        _exclude_near_duplicates(videos, near_duplicates, excluded)
    for video_id, reason in project.decisions.get_exclusion_reasons().items():
        excluded.setdefault(video_id, Exclusion(EXCLUSION_FILTER_NAME, reason))
    group_keys = get_group_keys(project)
    _exclude_split_conflicts(videos, group_keys, excluded)
    _exclude_unverifiable_groups(videos, group_keys, get_unknown_group_ids(project), excluded)
    for video in videos.values():
        if excluded_parent := next(
            (parent for parent in (video.derived_from, video.audio_source_id) if parent in excluded), None
        ):
            excluded[video.id] = Exclusion("derived", f"derived from {excluded_parent}, which is excluded")
        elif video.recipe_version == PARENT_CORRECTED_VERSION:
            reason = f"derived from {video.derived_from}, which was corrected since. Run `avhub annotate` to update it"
            excluded.setdefault(video.id, Exclusion("derived", reason))
    groups = _assign_groups(videos, near_duplicates, group_keys, excluded)
    rows = ((video_id, groups.get(video_id), *excluded.get(video_id, (None, None))) for video_id in videos)
    stored_rows = ((video.id, video.group, video.exclusion_filter, video.exclusion_reason) for video in videos.values())
    project.groups.save_curation(row for row, stored_row in zip(rows, stored_rows, strict=True) if row != stored_row)
    return [
        f"{videos[video_id].name}: {exclusion.reason}"
        for video_id, exclusion in excluded.items()
        if exclusion.filter_name == "unmeasured"
    ]


def _apply_filters(
    project: Project,
    videos: list[CurationRow],
    source: str,
    filters: list[Filter],
    ray: str | None,
    progress: Progress,
) -> Exclusions:
    settings = project.settings.filters.with_presets()
    failures: dict[str, str] = {}
    stored = project.measures.get_measures(source)
    if source != "scan" and (unmeasured_ids := [video.id for video in videos if video.id not in stored]):
        from avhub.curation.measurements import measure_videos

        unmeasured = list(filter(None, map(project.videos.get, unmeasured_ids)))
        failures = measure_videos(project, unmeasured, filters[0], ray, progress)
        stored = project.measures.get_measures(source)
    excluded = {
        video_id: Exclusion("unmeasured", f"measuring {source.partition('@')[0]} failed: {message}")
        for video_id, message in failures.items()
    }
    for video in videos:
        values = get_scan_values(video.parse_scan()) if source == "scan" else from_json(stored.get(video.id, "{}"))
        for video_filter in filters:
            if reason := video_filter.get_exclusion_reason(settings, values):
                excluded.setdefault(video.id, Exclusion(video_filter.name, reason))
    return excluded


def _update_near_duplicates(project: Project) -> dict[str, list[str]]:
    """Compare the new videos with all others, and return each video's earlier near-duplicates by video id."""
    if new_ids := project.groups.get_uncompared_ids():
        from avdc_media.near_duplicates import find_near_duplicates

        fingerprints = project.groups.get_fingerprints()
        logger.debug("Comparing %d new videos with %d fingerprints", len(new_ids), len(fingerprints))
        positions = {video_id: index for index, video_id in enumerate(fingerprints)}
        pairs = find_near_duplicates(fingerprints, query_video_ids=new_ids & fingerprints.keys())
        project.groups.save_near_duplicates(sorted(pair, key=positions.__getitem__, reverse=True) for pair in pairs)
    return project.groups.get_near_duplicates()


def _exclude_near_duplicates(
    videos: Mapping[str, CurationRow], near_duplicates: Mapping[str, list[str]], excluded: Exclusions
) -> None:
    for video in videos.values():
        duplicate_ids = [other_id for other_id in near_duplicates.get(video.id, ()) if other_id not in excluded]
        if duplicate_ids and video.id not in excluded:
            excluded[video.id] = Exclusion(
                "near-duplicate", f"near-duplicate of {videos[duplicate_ids[0]].name} ({duplicate_ids[0]})"
            )


def _exclude_split_conflicts(videos: Mapping[str, CurationRow], group_keys: GroupKeys, excluded: Exclusions) -> None:
    """Exclude each of `videos` that a later manifest grouped with an earlier video in a different split."""
    first_by_key: dict[Hashable, CurationRow] = {}
    for video in videos.values():
        if not video.split or video.id in excluded:
            continue
        keys = sorted(group_keys.get(video.id, ()), key=str)
        if first := next(
            (first_by_key[key] for key in keys if first_by_key.get(key, video).split != video.split), None
        ):
            reason = f"it is in {video.split}, but {first.name} of the same group is in {first.split}"
            excluded[video.id] = Exclusion("split conflict", reason)
        else:
            first_by_key |= {key: video for key in keys if key not in first_by_key}


def _exclude_unverifiable_groups(
    videos: Mapping[str, CurationRow], group_keys: GroupKeys, unknown_ids: set[str], excluded: Exclusions
) -> None:
    """Exclude the videos of groups without a split, since such a group may include one of `unknown_ids`."""
    if not unknown_ids:
        return
    assigned_keys = {key for video in videos.values() if video.split for key in group_keys.get(video.id, ())}
    reason = (
        f"its group may be in any split: an imported release does not record the groups of {len(unknown_ids):,} "
        "videos. Add that release's manifest, or set filters.allow_unknown_groups = true if no group is shared"
    )
    for video_id, keys in group_keys.items():
        if keys.isdisjoint(assigned_keys):
            excluded.setdefault(video_id, Exclusion("split conflict", reason))


def _assign_groups(
    videos: Mapping[str, CurationRow],
    near_duplicates: Mapping[str, list[str]],
    group_keys: GroupKeys,
    excluded: Exclusions,
) -> dict[str, str]:
    """Return the group id of each of `videos`, by video id.

    Excluded videos that have a split are included, since they may be published.
    """
    keys_by_video: dict[str, list[Hashable]] = defaultdict(list)
    for pair in _iter_related_pairs(videos.values(), near_duplicates):
        for video_id in pair:
            keys_by_video[video_id].append(pair)
    members = []
    for video in videos.values():
        keys_by_video[video.id] += [("manifest", key) for key in group_keys.get(video.id, ())]
        if video.split:
            keys_by_video[video.id].append(("assigned", video.group or video.id))
        if video.split or video.id not in excluded:
            members.append(
                GroupMember(
                    video.id, keys_by_video[video.id], video.split or video.requested_split, video.split is not None
                )
            )
    grouping = form_groups(members)
    for video_id, splits in grouping.conflicts.items():
        reason = f"it would join groups in two splits ({' and '.join(splits)}), as a near-duplicate or by its group"
        excluded[video_id] = Exclusion("split conflict", reason)
    # A group that has an assigned split keeps its id, which may be published, even if its first member is removed.
    return {
        video_id: (videos[first].split and videos[first].group) or first for video_id, first in grouping.groups.items()
    }


def _iter_related_pairs(
    videos: Iterable[CurationRow], near_duplicates: Mapping[str, list[str]]
) -> Iterable[tuple[str, str]]:
    for video in videos:
        for other_id in (*near_duplicates.get(video.id, ()), video.derived_from):
            if other_id:
                yield video.id, other_id
