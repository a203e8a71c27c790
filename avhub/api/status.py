"""`avhub status` and `avhub list`. Both only read, so they can run concurrently with a build."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from avdc_schema import Split
from avhub.annotation.outdated_copies import count_outdated_copies
from avhub.curation.filters import EARLIER_EXCLUSIONS, FILTERS, LATER_EXCLUSIONS
from avhub.curation.value_summary import ValueSummary, read_measured_values, summarize_values
from avhub.file_identity import from_stored_location, to_display_path
from avhub.project.project import ProjectLike, open_project
from avhub.state.calls import Spend
from avhub.state.collection import CollectionSummary
from avhub.state.videos import VideoState
from generation.provenance import compute_recipe_version
from generation.questions.yields import QuestionYield


@dataclass(frozen=True, slots=True)
class InputRow:
    """One row of `avhub list`. The media fields are None for an input that produced no video."""

    id: str | None
    source: str
    state: VideoState
    reason: str | None
    duration: float | None = None
    width: int | None = None
    height: int | None = None
    has_audio: bool | None = None
    cuts: list[float] | None = None
    split: Split | None = None
    group: str | None = None
    question_yield: QuestionYield | None = None
    """The question counts. None if the video is unannotated, imported, or was annotated in state format 1."""
    measured: dict[str, float | str | None] = field(default_factory=dict)
    """The filters' values, named as their settings without `min_` or `max_`. Only enabled model filters have one."""


@dataclass(frozen=True)
class Status:
    """The input counts, dataset totals and cost of a project."""

    inputs: int
    added: int
    """The number of videos that await annotation."""
    annotated: int
    rejected: int
    failed: int
    outdated: int
    """The number of videos whose models, prompts or settings have since changed; see `annotate --redo`."""
    funnel: dict[str, int]
    """The number of inputs that each filter excluded, in the order that the filters are applied."""
    splits: dict[Split, int]
    seconds: float
    """The total duration of the annotated videos."""
    questions: int
    dollars: float
    spend: list[Spend]
    collection: CollectionSummary | None
    """The funnel and category mix of `collect`, or None if it never ran."""
    question_yield: QuestionYield = field(default_factory=QuestionYield)
    """The question counts of the annotated videos, before review decisions."""
    measured: dict[str, ValueSummary] = field(default_factory=dict)
    """The distribution of each value in `InputRow.measured`."""


def list_inputs(project: ProjectLike = ".", *, state: VideoState | None = None) -> Iterator[InputRow]:
    """Iterate over the project's inputs in the order that they were added, followed by videos without an input.

    Args:
        project: The project directory.
        state: Yield only the rows in this state.

    Returns:
        An iterator with one row for each input.

    Raises:
        ProjectError: The project does not exist or cannot be opened.
    """
    with open_project(project, read_only=True) as project:
        values_by_video = read_measured_values(project)
        for location, columns in project.inputs.iter_listing(state):
            columns["measured"] = values_by_video.get(columns["id"], {})
            if columns["state"] == "annotated":
                columns["question_yield"] = project.question_yields.get_yield(columns["id"])
            yield InputRow(source=to_display_path(from_stored_location(project.root, location)), **columns)


def status(project: ProjectLike = ".") -> Status:
    """Count the project's inputs by state, filter and split, and total the cost of its model calls.

    Args:
        project: The project directory.

    Returns:
        The counts and totals.

    Raises:
        ProjectError: The project does not exist or cannot be opened.
    """
    with open_project(project, read_only=True) as project:
        totals = project.totals.list_totals(compute_recipe_version(project.settings, project.prompts_directory))
        annotated_totals = [total for total in totals if total.state == "annotated"]
        state_counts, filter_counts = Counter[str](), Counter[str | None]()
        for total in totals:
            state_counts[total.state] += total.input_count
            filter_counts[total.filter_name] += total.input_count
        spend = project.calls.list_spend()
        funnel_order = (*EARLIER_EXCLUSIONS, *(row.name for row in FILTERS), *LATER_EXCLUSIONS)
        return Status(
            inputs=state_counts.total(),
            added=state_counts["added"],
            annotated=state_counts["annotated"],
            rejected=state_counts["rejected"],
            failed=state_counts["failed"],
            outdated=sum(total.outdated_count for total in totals) + count_outdated_copies(project),
            funnel={name: filter_counts[name] for name in funnel_order if filter_counts[name]},
            splits={total.split: total.input_count for total in annotated_totals if total.split},
            seconds=round(sum(total.duration_seconds for total in annotated_totals), 3),
            questions=sum(total.question_count for total in annotated_totals),
            dollars=sum(row.dollars for row in spend),
            spend=spend,
            collection=project.collection.get_summary(),
            question_yield=project.question_yields.compute_total(),
            measured=summarize_values(project),
        )
