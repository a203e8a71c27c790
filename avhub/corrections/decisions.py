"""The types of decision that a reviewer makes, and the rewrites that `annotate` stores with them.

Decisions are stored separately from the annotation, which `annotate` may replace at any time, so they do not rely on
timeline ids. A verdict identifies its question by a digest, a caption correction its segment by a time span, and other
corrections their item by name and time span. `apply.py` applies the decisions. Field names are stored as JSON.
"""

import hashlib
from typing import Annotated, ClassVar, Literal

from pydantic import Field, JsonValue, TypeAdapter
from pydantic_core import to_json

from avdc_schema.base import Model
from avdc_schema.question import Question, Review
from avdc_schema.support.hashing import compute_digest
from avdc_schema.timeline import EntityKind, Probability, Seconds, Text

TextKind = Literal["audio", "visual", "joint", "summary"]
ItemKind = Literal["sound", "utterance", "shot", "entity"]
EXCLUSION_SUBJECT = "exclusion"


class Span(Model):
    start: Seconds
    end: Seconds


class ItemRef(Span):
    """Identifies a sound event, utterance or shot by its uncorrected time span and name."""

    name: str
    """A sound's `heard_as`, or the text of an utterance or shot."""
    key: Annotated[str | None, Field(exclude_if=lambda key: key is None)] = None
    """Set for an item that a reviewer added, so that it matches no other item."""


class EntityRef(Model):
    """Identifies an entity by its uncorrected name. The id only distinguishes entities with equal names."""

    name: str
    id: str


class QuestionEdit(Model):
    question: Text
    options: list[Text] = []
    answer: Text
    order: list[Text] = []
    keep_reasoning: bool = True


class Verdict(Model):
    kind: Literal["verdict"] = "verdict"
    wording: str
    """`compute_question_digest` of the unedited question."""
    review: Review
    rewording: QuestionEdit | None = None
    quorum: int = 1
    """The number of agreeing reviewers that the settings required when this verdict was given."""
    basis: list[str] | None = None
    """The keys of the corrections that affected the question when this verdict was stored, or None if unrecorded."""
    rebuilt_question: Question | None = None
    """The question, if it was derived from corrections and is therefore not in the stored annotation."""

    @property
    def reviewer(self) -> str:
        return self.review.reviewer

    @property
    def subject(self) -> str:
        if self.quorum == 1:
            return f"question {self.wording}"
        return f"question {self.wording} {compute_digest([self.reviewer.casefold(), self.rewording])}"


class Correction(Model):
    reviewer: Text
    previous: dict[str, JsonValue] | None = None
    """The field values that the correction replaced; empty for a new item. None if they were not recorded."""
    earlier_authors: dict[str, str] = {}
    """By field name, the reviewers of earlier corrections whose values this correction retains."""

    @property
    def key(self) -> str:
        """A digest of the corrected values, by which derived text records the corrections that it reflects."""
        return compute_digest(self.model_dump(exclude={"reviewer", "previous", "earlier_authors", "basis"}))[:16]


class CaptionCorrection(Correction):
    kind: Literal["caption"] = "caption"
    segment: Span | None = None
    """The time span of the caption's segment. None for the summary and the captions of the full video."""
    modality: TextKind
    text: Text
    basis: list[str] | None = None
    """The keys of the corrections that affected the text when this correction was stored, or None if unrecorded."""
    is_independent: bool = True
    """False if `text` only reflects other corrections and states no new facts."""

    @property
    def subject(self) -> str:
        return f"caption {self.modality} {to_json(self.segment).decode()}"


class CorrectedSound(Span):
    label: Text
    heard_as: Text
    audioset_id: str | None = None
    on_screen: bool | None = None


class CorrectedUtterance(Span):
    text: Text
    speaker: EntityRef | None = None
    on_screen: bool | None = None
    confidence: Probability | None = None
    """1 if a reviewer entered or confirmed `text`, otherwise the transcriber's value."""


class CorrectedShot(Span):
    text: Text


class CorrectedEntity(Model):
    name: Text
    kind: EntityKind
    description: str | None = None


ITEM_VALUE_TYPES: dict[ItemKind, type[Model]] = {
    "entity": CorrectedEntity,
    "utterance": CorrectedUtterance,
    "sound": CorrectedSound,
    "shot": CorrectedShot,
}


class ItemCorrection[Ref: (ItemRef, EntityRef)](Correction):
    """Replaces, adds or deletes an item. A subclass stores the new values, or None, in the field named `kind`."""

    subject_prefix: ClassVar[str]
    heard: Ref

    @property
    def subject(self) -> str:
        return f"{self.subject_prefix} {self.heard.model_dump_json()}"


class SoundCorrection(ItemCorrection[ItemRef]):
    subject_prefix = "sound"
    kind: Literal["sound"] = "sound"
    sound: CorrectedSound | None


class UtteranceCorrection(ItemCorrection[ItemRef]):
    subject_prefix = "speech"
    kind: Literal["utterance"] = "utterance"
    utterance: CorrectedUtterance | None


class SpeechCorrection(ItemCorrection[ItemRef]):
    """Sets only `on_screen`, as in format 1."""

    subject_prefix = "speech"
    kind: Literal["speech"] = "speech"
    on_screen: bool | None


class ShotCorrection(ItemCorrection[ItemRef]):
    subject_prefix = "shot"
    kind: Literal["shot"] = "shot"
    shot: CorrectedShot | None


class EntityCorrection(ItemCorrection[EntityRef]):
    subject_prefix = "entity"
    kind: Literal["entity"] = "entity"
    entity: CorrectedEntity | None


class Exclusion(Model):
    """A reviewer's decision to exclude the video from the dataset."""

    subject: ClassVar[str] = EXCLUSION_SUBJECT
    kind: Literal["exclusion"] = "exclusion"
    reviewer: Text
    reason: Text


class Rewrite(Model):
    """A model's replacement for a withheld text or for withheld questions. It applies while `basis` is current."""

    kind: Literal["rewrite"] = "rewrite"
    reviewer: Text
    """The name of the model."""
    target: str
    """A `ReviewedText.id`, or "questions"."""
    basis: str
    """A digest of the withheld content and of the corrections that affected it."""
    text: Text | None = None
    questions: list[Question] = []

    @property
    def subject(self) -> str:
        return f"rewrite {self.target}"


TimelineCorrection = SoundCorrection | UtteranceCorrection | SpeechCorrection | ShotCorrection | EntityCorrection
Decision = Annotated[
    Verdict | CaptionCorrection | TimelineCorrection | Exclusion | Rewrite, Field(discriminator="kind")
]
DECISION_ADAPTER: TypeAdapter[Decision] = TypeAdapter(Decision, config={"defer_build": True})


def compute_question_digest(question: Question) -> str:
    """Return a digest of the text, options, answer and order of `question`.

    Unlike the question id, the digest covers the answer.
    """
    fields = [question.question, sorted(question.options), question.answer, question.order]
    return hashlib.sha256(to_json(fields)).hexdigest()[:24]
