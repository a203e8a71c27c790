"""`avhub add`: discovers videos, decodes each once, and applies the filters."""

from collections.abc import Sequence
from pathlib import Path

from avdc_schema.errors import UsageError
from avdc_schema.support.progress import Progress, ignore_progress
from avhub.curation.pipeline import curate_videos
from avhub.ingest.add_report import AddResult as AddResult, build_add_result
from avhub.ingest.discovery import DiscoveredInputs, SourceLike, find_inputs
from avhub.ingest.registration import InputRegistry
from avhub.ingest.time_ranges import parse_clip_length
from avhub.media_jobs.downloader import read_cookies
from avhub.media_jobs.split import ClipLength
from avhub.project.project import Project, ProjectLike, open_project


def add(
    *sources: SourceLike,
    project: ProjectLike = ".",
    filters: Sequence[str] | None = None,
    metadata_columns: Sequence[str] | None = None,
    retry_failed: bool = False,
    restore: bool = False,
    clip: str | None = None,
    cookies: str | Path | None = None,
    ray: str | None = None,
    progress: Progress = ignore_progress,
) -> AddResult:
    """Add videos to the project, creating it if necessary. An invalid input is reported and does not stop the others.

    Args:
        *sources: Video files, directories, archives, manifests, and URLs of files or video pages.
        project: The project directory.
        filters: Filter presets to apply in this and later runs; `["none"]` clears them.
        metadata_columns: Manifest columns to publish, in this and later runs.
        retry_failed: Scan inputs that failed permanently again, even if they are unchanged.
        restore: Add videos again that `remove` removed.
        clip: "MIN-MAX" in seconds. Videos longer than MAX are cut into clips at pauses and shot cuts.
        cookies: A Netscape cookie file to send to video sites. It is not stored.
        ray: The address of a Ray cluster to run the workers on.
        progress: Called with the step name, the completed count and the total count.

    Returns:
        The counts of new and existing videos, and a message for each input that was not added.

    Raises:
        UsageError: `sources` is empty, or `clip` is invalid.
        InputError: No source contains a video. The project is not created.
        ProjectError: The project cannot be opened or is locked by another command.
    """
    if not sources:
        raise UsageError("Specify at least one video, directory, manifest or URL.")
    clip_length, cookie_text, inputs = parse_clip_length(clip), read_cookies(cookies), find_inputs(sources)
    with open_project(project, write=True, create=True) as project:
        save_selection_options(project, filters, metadata_columns)
        return add_inputs(
            project,
            inputs,
            retry_failed=retry_failed,
            restore=restore,
            clip_length=clip_length,
            cookies=cookie_text,
            ray=ray,
            progress=progress,
        )


def save_selection_options(project: Project, filters: Sequence[str] | None, columns: Sequence[str] | None) -> None:
    presets = None if filters is None else [name for name in filters if name != "none"]
    project.save_options({"filters": {"presets": presets}, "dataset": {"metadata_columns": columns}})


def add_inputs(
    project: Project,
    inputs: DiscoveredInputs,
    *,
    retry_failed: bool,
    restore: bool,
    clip_length: ClipLength | None = None,
    cookies: str | None = None,
    ray: str | None,
    progress: Progress,
) -> AddResult:
    registry = InputRegistry(project, cookies=cookies)
    new_keys = registry.register_entries(
        inputs.entries, retry_failed=retry_failed, restore=restore, clip_length=clip_length, ray=ray, progress=progress
    )
    measurement_failures = curate_videos(project, ray=ray, progress=progress)
    with project.open_transaction():  # Otherwise the query of each input would lock the database.
        return build_add_result(registry, inputs, new_keys, measurement_failures)
