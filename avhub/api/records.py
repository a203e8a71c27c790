"""Reads and corrects a project's records from Python, through the decisions of the review page."""

from collections.abc import Iterator
from typing import Literal

from pydantic import ValidationError

from avdc_schema import Annotation, Record
from avdc_schema.base import format_validation_error
from avdc_schema.errors import InputError
from avhub.corrections.apply import ReviewedAnnotation, apply_decisions, build_reviewed_annotation
from avhub.corrections.submissions import TextSubmission, VerdictSubmission
from avhub.corrections.texts import VIDEO_SCOPE
from avhub.project.project import Project, ProjectLike, open_project
from avhub.project.reviewing import record_submission


def iter_records(project: ProjectLike = ".") -> Iterator[Record]:
    """Iterate over the records that `pack` would write, with all review decisions applied, in the order of their ids.

    Args:
        project: The project directory.

    Returns:
        An iterator with the record of each annotated video that is not excluded.

    Raises:
        ProjectError: The project does not exist or cannot be opened.
    """
    with open_project(project, read_only=True) as project:
        for video in filter(None, map(project.videos.get, sorted(project.videos.get_ids("annotated")))):
            annotation = apply_decisions(_get_annotation(project, video.id), project.decisions.list_decisions(video.id))
            yield Record.from_parts(video.to_identity(), annotation)


def drop_question(video_id: str, question_id: str, *, reviewer: str, project: ProjectLike = ".") -> None:
    """Reject a question, as on the review page. With `review.verdicts = 2` this is one of its verdicts.

    Args:
        video_id: The id of the question's record.
        question_id: The id of the question.
        reviewer: The name that is stored with the decision, such as that of the script.
        project: The project directory.

    Raises:
        InputError: The video or the question does not exist, or `reviewer` is empty.
    """
    with open_project(project) as project:
        questions = _get_reviewed_annotation(project, video_id).questions
        digests = [
            item.digest for item in questions if item.question.id == question_id and item.review_status != "replaced"
        ]
        if not digests:
            raise InputError(f"Video {video_id} has no question {question_id!r}.")
        # An edited question can have the id of another one, which would be packed instead of it.
        for digest in digests:
            _submit_decision(project, video_id, VerdictSubmission, reviewer=reviewer, digest=digest, verdict="rejected")


def correct_caption(
    video_id: str,
    kind: Literal["audio", "visual", "joint", "summary"],
    text: str,
    *,
    reviewer: str,
    segment: str | None = None,
    project: ProjectLike = ".",
) -> None:
    """Replace a caption or the summary, as on the review page.

    Args:
        video_id: The id of the record.
        kind: The modality of the caption, or `summary`.
        text: The new text.
        reviewer: The name that is stored with the decision, and published in `quality.corrected_by`.
        segment: The id of a segment. If None, the text of the whole video is replaced.
        project: The project directory.

    Raises:
        InputError: The video, `segment` or `kind` does not exist, or `text` or `reviewer` is empty.
    """
    with open_project(project) as project:
        if (text_id := f"{segment or VIDEO_SCOPE}:{kind}") not in _get_reviewed_annotation(project, video_id).texts:
            raise InputError(f"Video {video_id} has no text of kind={kind!r} and segment={segment!r}.")
        _submit_decision(project, video_id, TextSubmission, reviewer=reviewer, text_id=text_id, text=text)


def _get_annotation(project: Project, video_id: str) -> Annotation:
    if (annotation := project.annotations.get(video_id)) is None:
        raise InputError(f"The project has no annotated video {video_id!r}.")
    return annotation


def _get_reviewed_annotation(project: Project, video_id: str) -> ReviewedAnnotation:
    return build_reviewed_annotation(_get_annotation(project, video_id), project.decisions.list_decisions(video_id))


def _submit_decision(
    project: Project, video_id: str, model: type[TextSubmission | VerdictSubmission], **fields: str
) -> None:
    try:
        submission = model.model_validate(fields)
    except ValidationError as error:
        raise InputError(format_validation_error(error)) from error
    record_submission(project, video_id, submission)
