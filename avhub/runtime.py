"""Builds the run context, video inputs and chat session of `generation` from a project."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from avdc_media.types import AUDIO_NAME, PROXY_NAME
from avhub.project.project import Project
from avhub.state.videos import ProjectVideo
from avhub.workers.factory import start_model_workers, start_workers
from avhub.workers.sizing import get_local_video_concurrency
from generation.runtime import AudioInput, RunContext, Video, VisualInput

if TYPE_CHECKING:
    from generation.chat.session import ChatSession


@contextmanager
def open_run_context(project: Project, ray: str | None = None, share_gpus: bool = False) -> Iterator[RunContext]:
    with start_workers(ray) as workers, start_model_workers(ray, share_gpus) as model_workers:
        yield RunContext(
            project.results,
            workers,
            model_workers,
            project.scratch_directory,
            project.prompts_directory,
            model_worker_count=model_workers.size,
            local_video_concurrency=get_local_video_concurrency(model_workers.size, model_workers.uses_gpus),
        )


def to_generation_video(project: Project, video: ProjectVideo) -> Video:
    media_directory, scan = project.get_media_directory(video.id), video.scan
    visual = VisualInput(video.id, media_directory / PROXY_NAME, scan.duration, scan.cuts)
    audio = AudioInput(video.id, media_directory / AUDIO_NAME, scan.duration) if scan.has_audio else None
    return Video(video.id, scan.duration, video.split or "train", visual, audio)


def open_chat_session(project: Project, run: RunContext, max_cost: float | None) -> ChatSession:
    """Return a session limited to `max_cost`. The limit is enforced only if `project` holds the write lock."""
    from generation.chat.session import ChatSession
    from generation.provenance import compute_recipe_version

    ledger = project.calls.with_recipe_version(compute_recipe_version(project.settings, project.prompts_directory))
    return ChatSession(project.settings.services, run, ledger, max_cost)
