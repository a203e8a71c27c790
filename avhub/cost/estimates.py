"""Cost estimates of annotation runs and evaluations."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from avhub.cost.cache_savings import forecast_uncached_calls
from avhub.cost.estimator import (
    CalibrationSample,
    CostEstimator,
    StageCost,
    build_profile,
    estimate_usage,
)
from avhub.project.project import Project
from avhub.project.settings import Settings
from avhub.state.videos import ProjectVideo
from generation.chat.pricing import PriceFunction
from generation.chat.providers.base import create_provider
from generation.chat.types import ExpectedCall, Usage
from generation.provenance import compute_recipe_version
from generation.stage_table import DERIVED_STAGES, plan_stages

_LARGEST_CALL_USAGE = Usage(input_tokens=200_000, output_tokens=40_000)
"""Each call is reserved at its maximum cost, so the last call needs this much headroom above the total cost."""


@dataclass(frozen=True)
class Estimate:
    """The expected usage and cost of an annotation run. `low` and `high` are the range of `dollars`."""

    videos: int
    seconds: float
    calls: int
    input_tokens: int
    output_tokens: int
    dollars: float
    low: float
    high: float
    pilot_videos: int
    """The number of finished videos that calibrate the estimate. With 0, it assumes typical videos."""
    spent: float
    """The project's total cost so far, in US dollars."""
    max_cost: float | None
    """A spending cap that should suffice for the run, or None if the run is free."""
    stages: list[StageCost]
    conditional_dollars: float = 0.0
    """The part of `dollars` that is spent only if new responses change the input of later, cached requests."""

    def format_cost(self) -> str:
        """Return the cost with its range and, if part of it is conditional, the reason for the range."""
        if not self.conditional_dollars:
            return f"about ${self.dollars:,.2f}, most likely ${self.low:,.2f} to ${self.high:,.2f}"
        return (
            f"${self.low:,.2f} to ${self.high:,.2f}. The requests that are not cached cost about "
            f"${self.dollars - self.conditional_dollars:,.2f}. Later requests add up to about "
            f"${self.conditional_dollars:,.2f} if the new responses change their input, which is unknown until the run"
        )


def estimate_annotation(
    project: Project, settings: Settings, videos: Sequence[ProjectVideo], videos_to_rewrite: Sequence[ProjectVideo] = ()
) -> Estimate:
    estimator = _create_estimator(project, settings)
    stages = estimator.to_stage_costs(forecast_uncached_calls(project, settings, videos, estimator))
    stages += _estimate_rewrite_costs(estimator, settings, videos_to_rewrite)
    spent_usd, high_usd = project.calls.get_total_cost(), sum(stage.high for stage in stages)
    price_functions = get_recipe_price_functions(settings).values()
    headroom_usd = max((price_function(_LARGEST_CALL_USAGE) for price_function in price_functions), default=None)
    return Estimate(
        videos=len(videos) + len(videos_to_rewrite),
        seconds=sum(video.scan.duration for video in (*videos, *videos_to_rewrite)),
        calls=sum(stage.calls for stage in stages),
        input_tokens=sum(stage.input_tokens for stage in stages),
        output_tokens=sum(stage.output_tokens for stage in stages),
        dollars=sum(stage.dollars for stage in stages),
        low=sum(stage.low for stage in stages),
        high=high_usd,
        pilot_videos=len(estimator.calibration_samples),
        spent=spent_usd,
        max_cost=None if headroom_usd is None else round_up_to_cent(spent_usd + high_usd + headroom_usd),
        stages=stages,
        conditional_dollars=sum(stage.conditional_dollars for stage in stages),
    )


def create_video_cost_estimator(project: Project, *, is_rewrite: bool = False) -> Callable[[ProjectVideo], float]:
    """Return a function that computes the upper estimate of a video's cost, for `ChatSession.admit_video`."""
    if not get_recipe_price_functions(project.settings):
        return lambda video: 0.0
    estimator = _create_estimator(project, project.settings)
    if is_rewrite:
        return lambda video: sum(stage.high for stage in _estimate_rewrite_costs(estimator, project.settings, [video]))
    return lambda video: sum(stage.high for stage in estimator.estimate_stage_costs([build_profile(video)]))


def estimate_call_costs(settings: Settings, calls: Sequence[ExpectedCall]) -> dict[str, float]:
    """Return the typical cost of `calls` in US dollars at the configured service tier, for each paid model."""
    costs_usd = {}
    for name, price_function in _get_price_functions(settings, (call.model for call in calls)).items():
        provider = create_provider(name, settings.services)
        usages = [estimate_usage(provider, call) for call in calls if call.model == name]
        # The mean call is priced instead of the sum, because some rates increase with the length of a request.
        mean_usage = Usage(
            sum(usage.input_tokens for usage in usages) // len(usages),
            sum(usage.output_tokens for usage in usages) // len(usages),
            audio_tokens=sum(usage.audio_tokens for usage in usages) // len(usages),
        )
        costs_usd[name] = len(usages) * price_function(mean_usage) * provider.get_price_factor()
    return costs_usd


def get_recipe_price_functions(settings: Settings) -> dict[str, PriceFunction]:
    """Return the price function of each paid model that the recipe calls."""
    return _get_price_functions(settings, (step.model for step in plan_stages(settings) if step.uses_prompts))


def round_up_to_cent(cost_usd: float) -> float:
    return math.ceil(100 * cost_usd) / 100


def _estimate_rewrite_costs(
    estimator: CostEstimator, settings: Settings, videos: Sequence[ProjectVideo]
) -> list[StageCost]:
    """Return the cost of writing the captions, summary and questions of `videos` again, without their timelines."""
    skipped_stages = {step.stage.name for step in plan_stages(settings)} - DERIVED_STAGES
    return [
        replace(cost, stage=f"{cost.stage} (rewrite)")
        for cost in estimator.estimate_stage_costs([build_profile(video) for video in videos])
        if cost.stage not in skipped_stages
    ]


def _get_price_functions(settings: Settings, names: Iterable[str]) -> dict[str, PriceFunction]:
    providers = (create_provider(name, settings.services) for name in dict.fromkeys(names))
    return {provider.name: function for provider in providers if (function := provider.get_price_function())}


def _create_estimator(project: Project, settings: Settings) -> CostEstimator:
    recipe_version = compute_recipe_version(settings, project.prompts_directory)
    samples = [
        CalibrationSample(build_profile(video), usage)
        for video_id, usage in project.calls.get_usage_by_finished_video(recipe_version).items()
        if (video := project.videos.get(video_id))
    ]
    return CostEstimator(settings, samples)
