"""Builds the result of `avhub add` from the recorded outcome of each input."""

from dataclasses import dataclass, field

from avhub.file_identity import to_display_path
from avhub.ingest.discovery import DiscoveredInputs
from avhub.ingest.entry import InputEntry
from avhub.ingest.manifest_fields import RESERVED_FIELDS
from avhub.ingest.registration import InputRegistry
from avhub.project.project import Project
from avhub.tabular import normalize_column_name


@dataclass
class AddResult:
    """The outcome of `add`."""

    new: int = 0
    """The number of new videos that passed the filters."""
    known: int = 0
    """The number of inputs whose content the project already contained."""
    rejected: list[str] = field(default_factory=list)
    """A message for each excluded input, with the reason."""
    failures: list[str] = field(default_factory=list)
    """A message for each unreadable input, with the error."""
    notes: list[str] = field(default_factory=list)
    """Messages about skipped files, unused columns and replaced values."""


def build_add_result(
    registry: InputRegistry, inputs: DiscoveredInputs, new_keys: set[str], measurement_failures: list[str]
) -> AddResult:
    result = AddResult(failures=[*inputs.failures, *measurement_failures])
    exclusion_reasons = registry.project.videos.get_exclusion_reasons()
    for entry, status in registry.iter_part_statuses(inputs.entries):
        assert status is not None
        if status.state is not None:
            message = to_display_path(entry.problem) if entry.problem else f"{entry.display_location}: {status.reason}"
            (result.failures if status.state == "failed" else result.rejected).append(message)
            continue
        if exclusion_reason := exclusion_reasons.get(str(status.video_id)):
            result.rejected.append(f"{entry.display_location}: {exclusion_reason}")
        elif entry.key in new_keys:
            result.new += 1
        else:
            result.known += 1
        split = entry.split and registry.project.videos.get_split(str(status.video_id))
        if split and split != entry.split:
            result.notes.append(
                f"{entry.display_location} stays in {split}, not {entry.split}: a split is assigned only once."
            )
    result.notes += [*_describe_columns(registry.project, inputs.entries), *registry.conflicts, *inputs.notes]
    return result


def _describe_columns(project: Project, entries: list[InputEntry]) -> list[str]:
    """Return messages for published columns that none of `entries` has, and for unused manifest columns."""
    if not (columns := {column for entry in entries for column in entry.columns or ()}):
        return []
    published_columns = project.settings.dataset.metadata_columns
    notes = [
        f'No manifest has the column "{name}" that is to be published.'
        for name in published_columns
        if normalize_column_name(name) not in columns and not project.videos.has_manifest_column(name)
    ]
    nonempty_columns = {name for entry in entries for name, cell in (entry.columns or {}).items() if cell is not None}
    if unused := sorted(nonempty_columns.difference(RESERVED_FIELDS, map(normalize_column_name, published_columns))):
        notes.append(f"Manifest columns not used: {', '.join(unused)}. `--metadata COLUMN` publishes one.")
    return notes
