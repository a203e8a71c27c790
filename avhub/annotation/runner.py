"""Runs the recipe on pending videos and stores the results."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from avdc_schema.errors import RunStoppedError
from avdc_schema.support.progress import Progress
from avhub.annotation.default_tagger import select_available_listeners
from avhub.annotation.failure_streaks import MAX_CONSECUTIVE_FAILURES, FailureStreaks, get_error_signature
from avhub.annotation.misalignment import Misaligner
from avhub.annotation.result import AnnotateResult
from avhub.annotation.rewriting import rewrite_withheld_content
from avhub.annotation.stage_progress import StageProgress
from avhub.concurrency import run_concurrently, run_sync
from avhub.failures import get_video_failure_reason
from avhub.media_recovery import restore_scan_files
from avhub.project.project import Project
from avhub.project.recipe import capture_recipe, save_snapshot
from avhub.runtime import open_chat_session, open_run_context, to_generation_video
from avhub.state.videos import ProjectVideo
from generation import recipe
from generation.chat.session import ChatSession
from generation.context import RoleModels, StageContext, resolve_role_models, uses_only_preset_models
from generation.misalignment.sound_clips import SoundClip
from generation.provenance import compute_recipe_version
from generation.questions.yields import sum_yields
from generation.runtime import RunContext
from generation.settings import GenerationSettings

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class AnnotationJob:
    """The parameters of one annotation run."""

    create_queue: Callable[[], Sequence[ProjectVideo]]
    """Called after the models are resolved, so that invalid settings assign no splits."""
    videos_to_rewrite: Sequence[ProjectVideo] = ()
    estimate_max_cost: Callable[[ProjectVideo], float]
    estimate_max_rewrite_cost: Callable[[ProjectVideo], float]
    copy_parent_ids: Collection[str] | None
    """The videos whose outdated misaligned copies are updated. None selects all."""
    max_cost: float | None
    misalign_fraction: float
    sound_clips: Sequence[SoundClip] | None
    redo: bool
    progress: Progress


def run_annotation(project: Project, job: AnnotationJob, result: AnnotateResult, ray: str | None) -> None:
    """Annotate the queued videos, then update the misaligned copies. Outcomes are accumulated in `result`."""

    async def annotate_queue(run: RunContext) -> None:
        async with open_chat_session(project, run, job.max_cost) as session:
            resolve_role_models(project.settings, session)  # Rejects invalid models before splits are assigned.
            recipe_version = compute_recipe_version(project.settings, project.prompts_directory)
            save_snapshot(project, recipe_version, capture_recipe(project))
            queue = job.create_queue()
            settings = select_available_listeners(project.settings, queue, result.notes)
            models = resolve_role_models(settings, session, run.local_video_concurrency)
            logger.debug("Annotating %d videos with recipe version %s", len(queue), recipe_version)
            streaks = FailureStreaks({video.id: index for index, video in enumerate(queue)})
            progress = StageProgress(job.progress)
            annotator = _Annotator(
                project, run, session, settings, models, recipe_version, job, result, streaks, progress
            )
            await run_concurrently(queue, annotator.process_video, models.video_concurrency, "Annotating", progress)
            if corrected := job.videos_to_rewrite:
                await run_concurrently(
                    corrected, annotator.rewrite_video, models.video_concurrency, "Rewriting", job.progress
                )
            misaligner = Misaligner(project, run, models, session.release_video, result)
            await misaligner.update_outdated_copies(job.copy_parent_ids, include_prompts=job.redo)
            if job.misalign_fraction:
                await misaligner.create_copies(job.misalign_fraction, job.sound_clips, job.progress)

    with open_run_context(project, ray, share_gpus=uses_only_preset_models(project.settings)) as run:
        try:
            run_sync(annotate_queue(run))
        except RunStoppedError as error:
            result.stopped = str(error)


@dataclass(frozen=True)
class _Annotator:
    project: Project
    run: RunContext
    session: ChatSession
    settings: GenerationSettings
    models: RoleModels
    recipe_version: str
    job: AnnotationJob
    result: AnnotateResult
    streaks: FailureStreaks
    progress: StageProgress

    async def process_video(self, video: ProjectVideo) -> None:
        try:
            async with self.session.admit_video(video.id, self.job.estimate_max_cost(video)):
                await self._annotate_video(video)
        except Exception as error:  # noqa: BLE001 - one video's failure must not stop the run
            error_message = get_video_failure_reason(error, video.source.name)
            self.project.videos.mark_failed(video.id, error_message)
            self.result.failures.append(f"{video.source.name}: {error_message}")
            self._check_failure_streak(video, error_message)

    async def rewrite_video(self, video: ProjectVideo) -> None:
        project = self.project
        try:
            async with self.session.admit_video(video.id, self.job.estimate_max_rewrite_cost(video)):
                await restore_scan_files(project, self.run, video)
                context = StageContext(self.run, self.models, project.settings, to_generation_video(project, video))
                await rewrite_withheld_content(project, context)
                self.result.rewritten += 1
        except Exception as error:  # noqa: BLE001 - one video's failure must not stop the run
            reason = get_video_failure_reason(error, video.source.name)
            self.result.failures.append(f"{video.source.name}: its withheld text was not rewritten: {reason}")

    def _check_failure_streak(self, video: ProjectVideo, error_message: str) -> None:
        """Requeue the videos of a failure streak and raise `RunStoppedError`."""
        is_repeated = video.reason is not None and get_error_signature(video.reason) == get_error_signature(
            error_message
        )
        if is_repeated and (video.state == "failed" or self.result.annotated):
            return  # The error recurs on this video although others succeed, so the video is the cause.
        if video_ids := self.streaks.record_failure(video.id, error_message):
            self.project.videos.requeue_failed_videos(video_ids)
            raise RunStoppedError(
                f"{MAX_CONSECUTIVE_FAILURES} consecutive videos failed with the same error: "
                f"{error_message.rstrip('.')}. Fix the cause and run the same command: these videos are still pending, "
                "and cached responses are reused."
            )

    async def _annotate_video(self, video: ProjectVideo) -> None:
        project = self.project
        await restore_scan_files(project, self.run, video)
        context = StageContext(
            self.run, self.models, self.settings, to_generation_video(project, video), self.progress.track_stage
        )
        imported_annotation = project.annotations.get(video.id) if video.recipe_version is None else None
        outcome = await (
            recipe.add_questions(context, imported_annotation)
            if imported_annotation
            else recipe.annotate_video(context)
        )
        is_annotated = project.annotations.save_annotation(
            video.id,
            outcome.annotation,
            recipe_version=None if imported_annotation else self.recipe_version,
            dropped=outcome.dropped,
            rejection=outcome.rejection,
            question_yield=outcome.question_yield,
        )
        project.commit_options(exclude=[("dataset", "rendition")])
        if outcome.rejection and is_annotated:
            self.result.notes.append(
                f"{video.source.name} keeps its reviewed annotation; the new one was rejected: {outcome.rejection}"
            )
        elif outcome.rejection:
            self.result.rejected.append(f"{video.source.name}: {outcome.rejection}")
        else:
            self.result.annotated += 1
            self.result.question_yield = sum_yields(filter(None, [self.result.question_yield, outcome.question_yield]))
