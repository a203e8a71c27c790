"""Subtracts the cached responses from a forecast, by replaying the recipe.

A request is cached, uncached, or conditional: it follows an uncached request, and is cached only if the new response
leaves its input unchanged. That is unknown until the run, so conditional requests widen the range.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from avhub.concurrency import run_sync
from avhub.cost.estimator import CostEstimator, StageForecast, StageKey, build_profile, sum_forecasts
from avhub.project.project import Project
from avhub.project.recipe import get_shared_tables, read_snapshot
from avhub.project.settings import Settings
from avhub.state.videos import ProjectVideo
from generation.provenance import compute_recipe_version
from generation.settings import GenerationSettings

if TYPE_CHECKING:
    from generation.replay import Replay

_MAX_REPLAYED_VIDEOS = 100
_PROMPT_EDIT_MARGIN = 0.25
"""The assumed relative change in the cost of a request after its prompt is edited."""

type _WeightedForecast = tuple[StageKey, float, StageForecast]


def forecast_uncached_calls(
    project: Project, settings: Settings, videos: Sequence[ProjectVideo], estimator: CostEstimator
) -> dict[StageKey, StageForecast]:
    """Return the forecast for `videos` without the requests whose responses are cached.

    Of the videos with earlier calls, those with the lowest ids are replayed. Ids are hashes, so the sample is random.
    """
    totals = estimator.forecast_with_calibration([build_profile(video) for video in videos])
    called_ids = project.calls.get_called_video_ids()
    recipe_version = compute_recipe_version(settings, project.prompts_directory)
    # An up-to-date video is pending only for a rewrite after a correction, which the replay does not cover.
    called_videos = [video for video in videos if video.id in called_ids and video.recipe_version != recipe_version]
    if not (called_videos and totals):
        return totals
    all_forecasts = estimator.forecast_videos(map(build_profile, videos))

    def compute_shares(group: Sequence[ProjectVideo]) -> dict[StageKey, float]:
        forecasts = estimator.forecast_videos(map(build_profile, group))
        return {key: forecast.input_tokens / all_forecasts[key].input_tokens for key, forecast in forecasts.items()}

    sample = sorted(called_videos, key=lambda video: video.id)[:_MAX_REPLAYED_VIDEOS]
    called_shares = compute_shares(called_videos)
    sample_weight = sum(called_shares.values()) / sum(compute_shares(sample).values())
    rows = [(key, 1 - called_shares.get(key, 0), total) for key, total in totals.items()]
    for video in sample:
        replays = _replay_video(project, settings, video)
        if (video_rows := replays.forecast_from_log()) is None:
            forecasts = sum_forecasts((key, share, totals[key]) for key, share in compute_shares([video]).items())
            video_rows = list(replays.scale_forecasts(forecasts, estimator.forecast_videos([build_profile(video)])))
        rows += [(key, sample_weight * weight, forecast) for key, weight, forecast in video_rows]
    return sum_forecasts(rows)


@dataclass(frozen=True)
class _VideoReplays:
    project: Project
    video: ProjectVideo
    has_same_settings: bool | None
    """Whether `video` was annotated with the current settings. None if it has no snapshot of them."""
    strict: Replay
    """Ends at the first uncached request, so its cache hits are certain."""
    substituted: Replay
    """Continues with earlier responses, so its further cache hits are conditional."""

    def forecast_from_log(self) -> list[_WeightedForecast] | None:
        """Price each remaining request at the logged usage of its equivalent. Return None if one has none."""
        # Other settings can change the number of requests, which the substituted responses would not show.
        if not (self.has_same_settings and self.substituted.is_complete):
            return None
        usages, rows = self.project.calls.get_usage_by_cache_key(self.video.id), []
        for cache_key, call in self.substituted.calls.items():
            if call.is_cached and cache_key in self.strict.calls:
                continue
            if call.equivalent_key is None or (usage := usages.get(call.equivalent_key)) is None:
                return None
            forecast = StageForecast.from_usage(usage, _PROMPT_EDIT_MARGIN).mark_conditional(call.is_cached)
            rows.append(((call.stage, call.model), 1.0, forecast))
        return rows

    def scale_forecasts(
        self, forecasts: Mapping[StageKey, StageForecast], uncalibrated: Mapping[StageKey, StageForecast]
    ) -> Iterator[_WeightedForecast]:
        """Weight the video's `forecasts` by the fraction of each stage's `uncalibrated` calls that remains."""
        called_stages = self.project.calls.get_called_stages(self.video.id)
        may_have_new_stages = self.video.recipe_version is None or self.has_same_settings is False
        for key, forecast in forecasts.items():
            hit_count, miss_count = _count_hits_and_misses(self.strict, key)
            expected_count = uncalibrated[key].calls
            is_finished = self.strict.is_stage_finished(key[0])
            remaining_count = miss_count if is_finished else max(miss_count, expected_count - hit_count)
            possible_hit_count, certain_miss_count = _count_hits_and_misses(self.substituted, key)
            conditional_count = possible_hit_count - hit_count
            conditional_fraction = (
                conditional_count / (conditional_count + certain_miss_count)
                if certain_miss_count
                else float(
                    key in called_stages or not may_have_new_stages or self.substituted.is_stage_finished(key[0])
                )
            )
            yield key, min(1, remaining_count / expected_count), forecast.mark_conditional(conditional_fraction)


def _replay_video(project: Project, settings: Settings, video: ProjectVideo) -> _VideoReplays:
    from avhub.runtime import to_generation_video
    from generation.replay import replay_video

    inputs = to_generation_video(project, video)
    start_replay = partial(replay_video, settings, inputs, project.results, project.prompts_directory)
    strict = substituted = run_sync(start_replay())
    if not strict.is_complete and (requests := project.calls.list_cached_requests(video.id)):
        substituted = run_sync(start_replay(requests))
    return _VideoReplays(project, video, _has_same_settings(project, settings, video), strict, substituted)


def _count_hits_and_misses(replay: Replay, key: StageKey) -> tuple[int, int]:
    outcomes = [call.is_cached for call in replay.calls.values() if (call.stage, call.model) == key]
    return outcomes.count(True), outcomes.count(False)


def _has_same_settings(project: Project, settings: Settings, video: ProjectVideo) -> bool | None:
    if not (video.recipe_version and (snapshot := read_snapshot(project, video.recipe_version))):
        return None
    tables = get_shared_tables(settings)
    return all(snapshot.tables.get(name) == tables.get(name) for name in GenerationSettings.model_fields)
