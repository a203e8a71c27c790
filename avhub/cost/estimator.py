"""Prices the recipe's expected calls, and calibrates the result on finished videos if there are any.

Without calibration samples the range is wide, because the amounts of speech and of thinking are unknown. With them,
each stage is scaled by the ratio of its actual to its forecast usage, and the range follows from the per-video
residuals.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from avdc_schema import Split
from avhub.project.settings import Settings
from avhub.state.calls import StageUsage
from avhub.state.videos import ProjectVideo
from generation.chat.pricing import AUDIO_TOKENS_PER_SECOND
from generation.chat.providers.base import Provider, create_provider, get_public_name
from generation.chat.types import ExpectedCall, Usage
from generation.forecast import forecast_calls

StageKey = tuple[str, str]
"""A stage name and the public name of its model."""


class _TokenFactors(NamedTuple):
    """Multipliers of a call's expected text input, expected output and thinking allowance."""

    text: float
    output: float
    thinking: float


_LOW_FACTORS = _TokenFactors(0.5, 0.2, 0.0)
_TYPICAL_FACTORS = _TokenFactors(1.0, 1.0, 0.25)
_HIGH_FACTORS = _TokenFactors(1.5, 1.8, 1.0)
_PRIOR_RELATIVE_DEVIATION = 0.25
"""The assumed deviation of one video's cost from its calibrated forecast, which the residuals then update."""


class VideoProfile(NamedTuple):
    seconds: int
    has_audio: bool
    split: Split


@dataclass(frozen=True)
class CalibrationSample:
    profile: VideoProfile
    usage: dict[StageKey, StageUsage]


@dataclass(frozen=True)
class StageCost:
    """The estimated usage of one model in one stage. `low` and `high` are the range of `dollars`."""

    stage: str
    model: str
    calls: int
    input_tokens: int
    output_tokens: int
    dollars: float
    low: float
    high: float
    conditional_dollars: float = 0.0
    """The part of `dollars` that is spent only if new responses of earlier stages differ from the cached ones."""


class StageForecast(NamedTuple):
    """The fields of `StageUsage`, also at full price, followed by the cost range."""

    calls: float
    input_tokens: float
    output_tokens: float
    dollars: float
    low: float
    high: float
    conditional_dollars: float = 0.0

    @classmethod
    def from_usage(cls, usage: StageUsage, relative_margin: float) -> StageForecast:
        return cls(*usage, usage.dollars * max(0, 1 - relative_margin), usage.dollars * (1 + relative_margin))

    def mark_conditional(self, fraction: float) -> StageForecast:
        """Return a copy in which `fraction` of the cost may not arise, and is therefore not part of `low`."""
        return self._replace(low=self.low * (1 - fraction), conditional_dollars=self.dollars * fraction)


class CostEstimator:
    def __init__(self, settings: Settings, samples: Sequence[CalibrationSample]) -> None:
        self.calibration_samples, self._settings = samples, settings
        self._get_video_forecast = cache(self._forecast_video)
        self._scales = {
            key: [
                sum(sample.usage[key][index] for sample in samples if key in sample.usage) / (forecast[index] or 1)
                for index in range(len(StageUsage._fields))
            ]
            for key, forecast in self.forecast_videos(sample.profile for sample in samples).items()
        }
        squared_error = sum(residual**2 for residual in self._compute_residuals())
        self._variance = (_PRIOR_RELATIVE_DEVIATION**2 + squared_error) / max(len(samples), 1)

    def estimate_stage_costs(self, videos: Sequence[VideoProfile]) -> list[StageCost]:
        return self.to_stage_costs(self.forecast_with_calibration(videos))

    def forecast_with_calibration(self, videos: Sequence[VideoProfile]) -> dict[StageKey, StageForecast]:
        forecasts = self.forecast_videos(videos)
        for key, forecast in forecasts.items():
            if scales := self._scales.get(key):
                usage = StageUsage(*(value * scale for value, scale in zip(forecast, scales, strict=False)))
                standard_error = math.sqrt(self._variance * (1 / len(self.calibration_samples) + 1 / len(videos)))
                forecasts[key] = StageForecast.from_usage(usage, max(0.05, 2 * standard_error))
        return forecasts

    def to_stage_costs(self, forecasts: Mapping[StageKey, StageForecast]) -> list[StageCost]:
        """Return `forecasts` with integer counts, at the price of the configured service tier."""
        costs = []
        for (stage, model), forecast in forecasts.items():
            factor = create_provider(model, self._settings.services).get_price_factor()
            counts = round(forecast.calls), round(forecast.input_tokens), round(forecast.output_tokens)
            costs_usd = forecast.dollars, forecast.low, forecast.high, forecast.conditional_dollars
            costs.append(StageCost(stage, model, *counts, *(factor * cost_usd for cost_usd in costs_usd)))
        return costs

    def _compute_residuals(self) -> list[float]:
        """Return each sample's actual cost minus its calibrated forecast, as a fraction of the mean cost."""
        actual_costs, fitted_costs = [], []
        for sample in self.calibration_samples:
            forecasts = self._get_video_forecast(sample.profile)
            actual_costs.append(sum(usage.dollars for key, usage in sample.usage.items() if key in self._scales))
            fitted_costs.append(sum(forecast.dollars * self._scales[key][-1] for key, forecast in forecasts.items()))
        mean_cost = sum(actual_costs) / len(actual_costs) if any(actual_costs) else 1
        return [(actual - fitted) / mean_cost for actual, fitted in zip(actual_costs, fitted_costs, strict=True)]

    def forecast_videos(self, videos: Iterable[VideoProfile]) -> dict[StageKey, StageForecast]:
        return sum_forecasts(
            (key, count, forecast)
            for video, count in Counter(videos).items()
            for key, forecast in self._get_video_forecast(video).items()
        )

    def _forecast_video(self, video: VideoProfile) -> dict[StageKey, StageForecast]:
        return sum_forecasts(
            ((call.stage, get_public_name(call.model)), count, self._forecast_call(call))
            for call, count in Counter(forecast_calls(self._settings, *video)).items()
        )

    def _forecast_call(self, call: ExpectedCall) -> StageForecast:
        provider = create_provider(call.model, self._settings.services)
        price_function = provider.get_price_function()
        usages = [
            estimate_usage(provider, call, factors) for factors in (_TYPICAL_FACTORS, _LOW_FACTORS, _HIGH_FACTORS)
        ]
        costs_usd = [price_function(usage) if price_function else 0.0 for usage in usages]
        return StageForecast(1, usages[0].input_tokens, usages[0].output_tokens, *costs_usd)


def build_profile(video: ProjectVideo) -> VideoProfile:
    """Return the cost profile of `video`.

    The duration is rounded to two significant digits, so that 100,000 videos need only a few hundred forecasts.
    """
    seconds = math.ceil(float(f"{video.scan.duration:.2g}"))
    return VideoProfile(seconds, video.scan.has_audio, video.split or "train")


def estimate_usage(provider: Provider, call: ExpectedCall, factors: _TokenFactors = _TYPICAL_FACTORS) -> Usage:
    audio_tokens = AUDIO_TOKENS_PER_SECOND * call.audio_seconds
    visual_tokens = provider.get_frame_tokens() * provider.get_frame_count(call.visual_seconds)
    input_tokens = visual_tokens + audio_tokens + factors.text * call.text_tokens
    output_tokens = factors.output * call.output_tokens + factors.thinking * provider.get_thinking_tokens()
    return Usage(round(input_tokens), round(output_tokens), audio_tokens=round(audio_tokens))


def sum_forecasts(rows: Iterable[tuple[StageKey, float, StageForecast]]) -> dict[StageKey, StageForecast]:
    """Return the weighted sum for each key of `rows`, which are (key, weight, forecast)."""
    totals: defaultdict[StageKey, StageForecast] = defaultdict(lambda: StageForecast(0, 0, 0, 0, 0, 0))
    for key, weight, row in rows:
        totals[key] = StageForecast(*(total + weight * value for total, value in zip(totals[key], row, strict=True)))
    return totals
