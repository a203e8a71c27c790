"""Validates a reviewer's submission against the current annotation, and converts it to a decision.

`version` identifies the content that the page displayed. For a correction it contains the previous field values, so
corrections of different fields merge. A verdict covers the entire question, so any change to the question causes a
`ConflictError`. A submission without `version` applies to the current content.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue, StringConstraints

from avdc_schema import Annotation, Entity, Review, TimedItem, Utterance
from avdc_schema.base import Model
from avdc_schema.errors import InputError
from avdc_schema.support.hashing import compute_digest
from avdc_schema.timeline import TIME_TOLERANCE_SECONDS
from avhub.corrections.apply import ReviewedAnnotation, build_reviewed_annotation
from avhub.corrections.changes import Item
from avhub.corrections.decisions import (
    DECISION_ADAPTER,
    CaptionCorrection,
    Correction,
    Decision,
    EntityRef,
    Exclusion,
    ItemKind,
    ItemRef,
    Verdict,
)
from avhub.corrections.question_edits import QuestionForm, build_question_edit, require_text
from avhub.corrections.questions import ReviewedQuestion

type Fields = dict[str, Any]
ReviewerName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]

EDITABLE_FIELDS: dict[ItemKind, dict[str, str]] = {
    "sound": {"label": "name", "heard_as": "name from audio alone", "on_screen": "on screen"},
    "utterance": {"text": "transcript", "speaker": "speaker", "on_screen": "on screen"},
    "shot": {"text": "description"},
    "entity": {"name": "name", "kind": "kind", "description": "description"},
}
"""The label of each field that a reviewer can correct, apart from `start` and `end`."""


class ConflictError(InputError):
    """The submission's `version` is stale, because of another decision or a new annotation."""


class VerdictSubmission(Model):
    kind: Literal["verdict"] = "verdict"
    reviewer: ReviewerName
    digest: str
    """`ReviewedQuestion.digest`."""
    version: str | None = None
    """`compute_question_version` of the question that the page displayed."""
    verdict: Literal["accepted", "rejected"]
    criteria: dict[Literal["factual", "needs_both", "one_answer"], bool] = {}
    edit: QuestionForm | None = None


class TextSubmission(Model):
    """Replaces a caption or the summary, or confirms a withheld one if `text` is unchanged."""

    kind: Literal["text"] = "text"
    reviewer: ReviewerName
    text_id: str
    """`ReviewedText.id`."""
    version: str | None = None
    """`compute_text_version` of the text that the page displayed."""
    text: str


class ItemSubmission(Model):
    kind: ItemKind
    reviewer: ReviewerName
    target: ItemRef | EntityRef
    """The reference to the corrected item, or a unique reference for a new item."""
    version: dict[str, JsonValue] | None = None
    """`get_editable_fields` of the item that the page displayed; empty for a new item."""
    values: dict[str, JsonValue] | None
    """The new field values. None deletes the item."""


class ExclusionSubmission(Model):
    kind: Literal["exclusion"] = "exclusion"
    reviewer: ReviewerName
    reason: str


type Submission = Annotated[
    VerdictSubmission | TextSubmission | ItemSubmission | ExclusionSubmission, Field(discriminator="kind")
]


def build_decision(
    submission: Submission, annotation: Annotation | None, decisions: Sequence[Decision], quorum: int = 1
) -> Decision:
    """Return the decision to store for `submission`, or the element of the active `decisions` that it duplicates.

    Raises `ConflictError` for a stale version, and `InputError` for an invalid value.
    """
    if isinstance(submission, ExclusionSubmission):
        return Exclusion(reviewer=submission.reviewer, reason=require_text(submission.reason, "reason"))
    if annotation is None:
        raise InputError("The video has no annotation.")
    reviewed = build_reviewed_annotation(annotation, decisions)
    if isinstance(submission, TextSubmission):
        return _build_caption_correction(submission, reviewed)
    if isinstance(submission, ItemSubmission):
        return _build_item_correction(submission, reviewed, decisions)
    return _build_verdict(submission, reviewed, quorum)


def compute_question_version(reviewed: ReviewedQuestion, quorum: int) -> str:
    """Return a digest of the state of `reviewed` that a verdict depends on, excluding independent verdicts."""
    question = reviewed.question.model_dump(include={"question", "options", "answer", "order"})
    return compute_digest([question, reviewed.causes, reviewed.verdicts[-1:] if quorum == 1 else None])


def compute_text_version(reviewed: ReviewedAnnotation, text_id: str) -> str:
    text = reviewed.texts[text_id]
    return compute_digest([text.segment, text.text, text.causes])


def get_editable_fields(kind: ItemKind, item: Item) -> Fields:
    return item.model_dump(include={"start", "end", *EDITABLE_FIELDS[kind]})


def _build_verdict(submission: VerdictSubmission, annotation: ReviewedAnnotation, quorum: int) -> Verdict:
    reviewed = next((item for item in annotation.questions if item.digest == submission.digest), None)
    if reviewed is None or reviewed.review_status == "replaced":
        raise ConflictError("The question was replaced after a correction, or the video was annotated again.")
    is_accepted, question = submission.verdict == "accepted", reviewed.question
    if is_accepted and not all(submission.criteria.values()):
        raise InputError("A question that fails one of the three criteria cannot be accepted. Fix it or reject it.")
    criteria = dict.fromkeys(("factual", "needs_both", "one_answer"), True) if is_accepted else submission.criteria
    latest = reviewed.verdicts[-1] if reviewed.verdicts else None
    edit = submission.edit and build_question_edit(submission.edit, question)
    verdict = Verdict(
        wording=reviewed.digest,
        review=Review.model_validate({"verdict": submission.verdict, "reviewer": submission.reviewer, **criteria}),
        rewording=edit or (latest.rewording if latest else None),
        quorum=quorum,
        basis=reviewed.causes,
        rebuilt_question=reviewed.original if reviewed.is_rebuilt else None,
    )
    if verdict in reviewed.votes:
        return verdict
    if submission.version not in (None, compute_question_version(reviewed, quorum)):
        if latest is None or (quorum > 1 and latest.rewording is None) or latest.basis not in (None, reviewed.causes):
            raise ConflictError("The evidence or the verdict changed after you opened this question.")
        action = "edited" if quorum > 1 else f"{'edited and ' * bool(latest.rewording)}{latest.review.verdict}"
        raise ConflictError(
            f"{latest.reviewer} {action} this question after you opened it: “{question.question}” “{question.answer}”"
        )
    if is_accepted and not edit and (problem := question.find_order_problem()):
        raise InputError(f"This question cannot be accepted, because {problem}. Edit it or reject it.")
    other_questions = (item.question for item in annotation.questions if item is not reviewed)
    if edit and any(
        (edit.question, {*edit.options}) == (other.question, {*other.options}) for other in other_questions
    ):
        raise InputError("The video already has a question with this text.")
    return verdict


def _build_caption_correction(submission: TextSubmission, reviewed: ReviewedAnnotation) -> CaptionCorrection:
    if (current := reviewed.texts.get(submission.text_id)) is None:
        raise ConflictError(f"The video has no text {submission.text_id!r}. It may have been annotated again.")
    text, latest = require_text(submission.text, "text"), current.correction
    if latest and current.status == "corrected" and latest.text == text:
        return latest
    if submission.version not in (None, compute_text_version(reviewed, current.id)):
        change = f"{latest.reviewer} edited this text" if latest else "The facts behind this text changed"
        raise ConflictError(f"{change} after you opened it. It now reads: “{current.text or ''}”")
    is_independent = current.status != "withheld" and text != current.text
    return CaptionCorrection(
        reviewer=submission.reviewer,
        previous={"text": current.text},
        segment=current.segment,
        modality=current.kind,
        text=text,
        basis=current.causes,
        is_independent=is_independent or bool(latest and latest.is_independent),
    )


def _build_item_correction(
    submission: ItemSubmission, reviewed: ReviewedAnnotation, decisions: Sequence[Decision]
) -> Decision:
    kind, timeline, values = submission.kind, reviewed.timeline, submission.values
    item = timeline.items.get(timeline.find_item_id(kind, submission.target) or "")
    target = timeline.refs[item.id] if item else submission.target
    latest = next((decision for decision in decisions if getattr(decision, "heard", None) == target), None)
    current = get_editable_fields(kind, item) if item else {}
    displayed_fields = current if submission.version is None else submission.version
    if values is not None:
        values = {name: value.strip() if isinstance(value, str) else value for name, value in values.items()}
    changed = {
        name: value
        for name, value in (values or {}).items()
        if name not in displayed_fields or displayed_fields[name] != value
    }
    confidence = item.confidence if isinstance(item, Utterance) else None
    # Saving an utterance without any change confirms its text.
    is_confirmation = values is not None and not changed and confidence not in (None, 1)
    is_unchanged = current | changed == current and not is_confirmation
    if latest and (is_unchanged if values is not None and item else item is None and values is None):
        return latest
    author = latest.reviewer if latest else "An undo or a new annotation"
    if item is None and (displayed_fields or values is None):
        raise ConflictError(f"{author} removed this {kind} after you opened it.")
    if conflicts := [
        f"{EDITABLE_FIELDS[kind].get(name, name)} to “{_format_value(value, reviewed)}”"
        for name, value in current.items()
        if value != displayed_fields.get(name) and (values is None or changed.get(name, value) != value)
    ]:
        raise ConflictError(f"{author} changed {' and '.join(conflicts)} after you opened this {kind}.")
    injected = reviewed.annotation.provenance.planted_sound
    if values is None and item and injected and injected.sound == item.id:
        raise InputError("This sound was injected by --misalign. It can be corrected, but not removed.")
    if values is not None:
        if is_unchanged:
            raise InputError("Nothing was changed.")
        values = _validate_item_fields(kind, current | changed, item, reviewed)
        if kind == "utterance":
            values["confidence"] = 1.0 if is_confirmation or values["text"] != current.get("text") else confidence
    fields = {"kind": kind, "reviewer": submission.reviewer, "previous": current, "heard": target, kind: values}
    if isinstance(latest, Correction) and values is not None:
        seen_by_latest = latest.previous or {}
        authors = {name: latest.reviewer for name in current if seen_by_latest.get(name, ...) != current[name]}
        authors = latest.earlier_authors | authors
        fields["earlier_authors"] = {name: author for name, author in authors.items() if name not in changed}
    return DECISION_ADAPTER.validate_python(fields)


def _validate_item_fields(kind: ItemKind, fields: Fields, item: Item | None, reviewed: ReviewedAnnotation) -> Fields:
    """Validate the `fields` of an item of `kind`, and return them in their stored form."""
    from generation.vocabulary.sounds import match_sound

    annotation = reviewed.annotation
    for name in ("label", "heard_as", "text", "name"):
        if label := EDITABLE_FIELDS[kind].get(name):
            fields[name] = " ".join(require_text(fields.get(name), label).split())
    if kind == "entity":
        if any(
            other is not item and other.name.casefold() == fields["name"].casefold() for other in annotation.entities
        ):
            raise InputError(f"Another entity is already named “{fields['name']}”.")
        return fields | {"description": fields.get("description") or None}
    if kind != "shot" and not annotation.has_audio:
        raise InputError("This video has no audio.")
    start, end = fields.get("start"), fields.get("end")
    max_end = annotation.duration + TIME_TOLERANCE_SECONDS
    is_valid_span = isinstance(start, int | float) and isinstance(end, int | float) and 0 <= start < end <= max_end
    if not (is_valid_span or (isinstance(item, TimedItem) and (item.start, item.end) == (start, end))):
        raise InputError(f"The {kind} must end after it starts, and within the video's {annotation.duration:g} s.")
    if kind == "sound":
        sound_class = match_sound(fields["label"])
        is_renamed = getattr(item, "label", None) != fields["label"]
        fields["audioset_id"] = (
            sound_class and sound_class.audioset_id if is_renamed else getattr(item, "audioset_id", None)
        )
    if speaker_id := fields.get("speaker"):
        if not isinstance(reviewed.timeline.items.get(str(speaker_id)), Entity):
            raise ConflictError("The speaker is no longer an entity of this video.")
        fields["speaker"] = reviewed.timeline.refs[speaker_id]
    return fields


def _format_value(value: object, reviewed: ReviewedAnnotation) -> str:
    entity_names = {entity.id: entity.name for entity in reviewed.annotation.entities}
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "unknown" if value is None else entity_names.get(str(value), str(value))
