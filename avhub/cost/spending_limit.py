"""Resolves the spending cap of a run. A paid run requires a configured cap or a confirmed estimate."""

import math
from collections.abc import Callable, Iterable, Sequence

from avdc_schema.errors import UsageError
from avhub.cost.estimates import estimate_annotation, estimate_call_costs, get_recipe_price_functions, round_up_to_cent
from avhub.project.project import Project
from avhub.state.videos import ProjectVideo
from generation.chat.providers.base import get_public_name
from generation.chat.types import ExpectedCall

_EVALUATION_COST_FACTOR = 2.0
"""The proposed cap as a multiple of the estimate: video durations and the amount of thinking may be unknown."""
_EVALUATION_HEADROOM_USD = 1.0
"""Covers the reservation of the last call."""


def resolve_max_cost(
    project: Project,
    videos: Sequence[ProjectVideo],
    max_cost: float | None,
    confirm: Callable[[str], bool] | None,
    videos_to_rewrite: Sequence[ProjectVideo] = (),
) -> float | None:
    """Return the configured or confirmed spending cap for annotating `videos`, or None if the run is free."""
    if not (paid_models := get_recipe_price_functions(project.settings)):
        return None
    if (max_cost := get_configured_max_cost(project, max_cost)) is not None:
        return max_cost
    estimate = estimate_annotation(project, project.settings, videos, videos_to_rewrite)
    assert estimate.max_cost is not None
    actions = [f"annotating {_format_video_count(videos)}"] if videos or not videos_to_rewrite else []
    if videos_to_rewrite:
        actions.append(f"rewriting the withheld content of {_format_video_count(videos_to_rewrite)}")
    summary = (
        f"{' and '.join(actions).capitalize()} with {_format_models(paid_models)} should cost {estimate.format_cost()}."
    )
    return _confirm_max_cost(summary, estimate.max_cost, confirm)


def resolve_evaluation_max_cost(
    project: Project, calls: Sequence[ExpectedCall], max_cost: float | None, confirm: Callable[[str], bool] | None
) -> float | None:
    """Return the configured or confirmed spending cap for `calls`, or None if they are free."""
    costs_usd = estimate_call_costs(project.settings, calls)
    max_cost = get_configured_max_cost(project, max_cost)
    if not costs_usd:
        return None
    if max_cost is not None:
        return max_cost
    cost_usd = sum(costs_usd.values())
    summary = (
        f"This evaluation with {_format_models(sorted(costs_usd))} should cost about ${cost_usd:,.2f}, "
        "or less if responses are cached."
    )
    total_usd = project.calls.get_total_cost() + _EVALUATION_COST_FACTOR * cost_usd + _EVALUATION_HEADROOM_USD
    return _confirm_max_cost(summary, round_up_to_cent(total_usd), confirm)


def get_configured_max_cost(project: Project, max_cost: float | None) -> float | None:
    """Return the validated `max_cost` argument, or `budget.max_cost` if the argument is None."""
    if max_cost is not None and not 0 <= max_cost < math.inf:
        raise UsageError(f"--max-cost must be a finite number of dollars, 0 or more, not {max_cost}.")
    return project.settings.budget.max_cost if max_cost is None else max_cost


def _confirm_max_cost(summary: str, max_cost: float, confirm: Callable[[str], bool] | None) -> float:
    if confirm and confirm(f"{summary} Continue with a cap of ${max_cost:,.2f} on the project's total cost?"):
        return max_cost
    raise UsageError(
        f"{summary} Nothing was sent. A paid run needs a cap: add --max-cost {max_cost:.2f}, "
        "set budget.max_cost in avhub.toml, or accept the estimate with --yes."
    )


def _format_video_count(videos: Sequence[ProjectVideo]) -> str:
    return f"{len(videos):,} video{'s' * (len(videos) != 1)}"


def _format_models(names: Iterable[str]) -> str:
    return ", ".join(map(get_public_name, names))
