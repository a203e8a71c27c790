"""`avhub annotate`: runs the recipe on every pending video."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from avdc_schema.errors import UsageError
from avdc_schema.support.progress import Progress, ignore_progress
from avhub.annotation.default_tagger import mark_upgradable_videos
from avhub.annotation.outdated_copies import find_outdated_copies
from avhub.annotation.result import AnnotateResult
from avhub.annotation.rewriting import select_videos_to_rewrite
from avhub.annotation.runner import AnnotationJob, run_annotation
from avhub.annotation.sound_library import read_sound_library
from avhub.cost.estimates import create_video_cost_estimator
from avhub.cost.spending_limit import resolve_max_cost
from avhub.curation.pipeline import curate_videos
from avhub.curation.splits import assign_splits
from avhub.ingest.rescan import rescan_pending_videos
from avhub.project.project import Project, ProjectLike, open_project
from avhub.project.video_selection import VideoSelection, describe_skipped_video
from generation.prompts import check_overrides
from generation.provenance import compute_recipe_version


def annotate(
    project: ProjectLike = ".",
    *,
    models: str | None = None,
    max_cost: float | None = None,
    limit: int | None = None,
    videos: str | Sequence[str] = (),
    sample: int | None = None,
    seed: int = 0,
    retry_failed: bool = False,
    redo: bool = False,
    question_imports: bool = False,
    misalign: float | None = None,
    sounds: str | Path | None = None,
    confirm: Callable[[str], bool] | None = None,
    ray: str | None = None,
    progress: Progress = ignore_progress,
) -> AnnotateResult:
    """Annotate the pending videos of a project. A run with paid models requires a spending limit or `confirm`.

    Args:
        project: Project directory.
        models: Model preset: "local", "gemini" or "openai". Saved for later runs.
        max_cost: Limit on the project's total cost, in US dollars. Overrides `budget.max_cost`.
        limit: Maximum number of videos to annotate.
        videos: Only these videos, each given by its id, file name or path.
        sample: Only this many randomly chosen videos.
        seed: The seed of `sample`.
        retry_failed: Also annotate the videos that failed in earlier runs.
        redo: Annotate the videos whose recipe is outdated, instead of new videos.
        question_imports: Also write questions for imported annotations.
        misalign: Fraction of the videos, from 0 to 1, that get a copy with an out-of-context sound.
        sounds: Directory of audio files for `misalign`. By default, sounds come from other videos of the same split.
        confirm: Called with the cost estimate if no spending limit is set. Returns whether to proceed.
        ray: Address of a Ray cluster to run the workers on.
        progress: Called with the step name, the completed count and the total count. While videos are being
            annotated, the name includes their stages, as in "Annotating (view)".

    Returns:
        Counts and messages. A failed video or a stopped run is reported here and does not raise.

    Raises:
        UsageError: An argument, setting or prompt override is invalid, or the cost is neither limited nor confirmed.
        ProjectError: There is no project, or another command is writing to it.
    """
    if misalign is not None and not 0 <= misalign <= 1:
        raise UsageError(f"--misalign is the fraction of videos to copy, from 0 to 1, not {misalign:g}.")
    if sounds is not None and not misalign:
        raise UsageError("--sounds gives the sounds for --misalign. Add --misalign FRACTION.")
    selection = VideoSelection(videos, sample, seed, limit)
    sound_clips = None if sounds is None else read_sound_library(Path(sounds))
    with open_project(project, write=True) as project:
        selection.find_named_videos(project)  # Rejects an unknown name before any work.
        project.save_options({"models": {"preset": models}})
        check_overrides(project.prompts_directory)
        rescan_pending_videos(project, ray, progress)
        result = AnnotateResult(failures=curate_videos(project, ray=ray, progress=progress))
        recipe_version = compute_recipe_version(project.settings, project.prompts_directory)
        redo_version = recipe_version if redo else None
        if redo_version:
            mark_upgradable_videos(project, redo_version, result.notes)
        queue = selection.list_videos(
            project, retry_failed=retry_failed, redo_version=redo_version, include_imported=question_imports
        )
        if not (retry_failed or selection.is_pilot):
            result.failures += [
                f"{video.source.name}: failed earlier ({video.reason}); --retry-failed tries again"
                for video in project.videos.iter_by_state("failed")
            ]
        if redo and (new_count := project.videos.count_new_videos()):
            result.notes.append(f"--redo starts no new videos ({new_count:,} pending). Omit it to annotate them.")
        if not (redo or selection.videos) and (outdated_count := _count_outdated_videos(project, recipe_version)):
            result.notes.append(
                f"Outdated videos ({outdated_count:,}) keep the annotations that other models, prompts or settings "
                "made. Add --redo to renew them."
            )
        corrected = select_videos_to_rewrite(project, project.settings, selection, queue)
        selected_ids = {video.id for video in (*queue, *corrected)}
        named_videos = selection.find_named_videos(project)
        result.notes += [
            describe_skipped_video(video, recipe_version)
            for video in named_videos.values()
            if video.id not in selected_ids
        ]
        has_outdated_copies = project.misalignment.has_copies_of_corrected_parents() or (
            redo and find_outdated_copies(project, include_prompts=True)
        )
        if not (queue or corrected or misalign or has_outdated_copies):
            return result
        job = AnnotationJob(
            max_cost=resolve_max_cost(project, queue, max_cost, confirm, corrected),
            videos_to_rewrite=corrected,
            create_queue=partial(assign_splits, project, queue),
            estimate_max_cost=create_video_cost_estimator(project),
            estimate_max_rewrite_cost=create_video_cost_estimator(project, is_rewrite=True),
            copy_parent_ids={*selected_ids, *named_videos} if selection.is_pilot else None,
            misalign_fraction=misalign or 0,
            sound_clips=sound_clips,
            redo=redo,
            progress=progress,
        )
        initial_cost_usd = _get_confirmed_cost(project)
        run_annotation(project, job, result, ray)
        result.dollars = _get_confirmed_cost(project) - initial_cost_usd
        return result


def _count_outdated_videos(project: Project, recipe_version: str) -> int:
    return sum(total.outdated_count for total in project.totals.list_totals(recipe_version))


def _get_confirmed_cost(project: Project) -> float:
    return sum(row.dollars for row in project.calls.list_spend())
