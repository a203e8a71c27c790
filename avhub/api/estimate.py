"""`avhub.estimate`: the expected cost of an annotation run."""

from collections.abc import Sequence

from avdc_schema.errors import UsageError
from avhub.annotation.rewriting import select_videos_to_rewrite
from avhub.cost.estimates import Estimate, estimate_annotation
from avhub.project.project import ProjectLike, open_project
from avhub.project.settings import Settings
from avhub.project.video_selection import VideoSelection
from generation.provenance import compute_recipe_version
from generation.settings import list_presets


def estimate(
    project: ProjectLike = ".",
    *,
    models: str | None = None,
    limit: int | None = None,
    videos: str | Sequence[str] = (),
    sample: int | None = None,
    seed: int = 0,
    retry_failed: bool = False,
    redo: bool = False,
) -> Estimate:
    """Estimate the calls, tokens and cost of `annotate` with the same options, without calling a model.

    Calls whose responses are cached are not counted. Cached calls that follow an uncached one are repeated only if its
    response changes their input, so they count in `dollars`, `high` and `conditional_dollars`, but not in `low`.

    Args:
        project: The project directory, or an open project.
        models: A model preset that replaces `models.preset` for this call. It is not saved.
        limit: The maximum number of videos.
        videos: Only these videos, each given by its id, file name or path.
        sample: Only this many randomly chosen videos.
        seed: The seed of `sample`.
        retry_failed: Include the videos that failed in an earlier run.
        redo: Include the videos that were annotated with another recipe version.

    Returns:
        The totals, the cost of each stage, and a spending cap that should suffice.

    Raises:
        UsageError: The project or the preset does not exist, or the price of a remote model is unknown.
    """
    with open_project(project) as current_project:
        settings = apply_preset(current_project.settings, models)
        redo_version = compute_recipe_version(settings, current_project.prompts_directory) if redo else None
        selection = VideoSelection(videos, sample, seed, limit)
        queue = selection.list_videos(current_project, retry_failed=retry_failed, redo_version=redo_version)
        corrected = select_videos_to_rewrite(current_project, settings, selection, queue)
        return estimate_annotation(current_project, settings, queue, corrected)


def apply_preset(settings: Settings, preset: str | None) -> Settings:
    """Return a copy of `settings` with `models.preset` replaced, or `settings` itself if `preset` is None."""
    if preset is not None and preset not in (presets := list_presets()):
        raise UsageError(f'--models is one of {", ".join(presets)}, not "{preset}".')
    return settings.model_copy(update={"models": settings.models.replace(preset=preset)}) if preset else settings
