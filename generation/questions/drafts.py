"""Converts the writer's drafts to questions. The writer cites item ids, and the times come from the timeline.

An invalid draft becomes a question with a failed check. This loses one question, whereas a repair request would
resend the timeline.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise

from pydantic import BaseModel

from avdc_schema import Check, Moment, Question, Reasoning, TimedItem, Timeline, compute_question_id
from avdc_schema.timeline import TIME_TOLERANCE_SECONDS, is_visual_item
from generation.questions.allocation import OPTION_COUNT, QuestionSpec, create_rng
from generation.questions.evidence import find_evidence_error, narrow_segment_to_shot
from generation.questions.lint import create_failed_check, lint_question
from generation.questions.option_sets import find_option_set_error
from generation.questions.ordering import EVENT_COUNT_RANGE, OrderingEvent, QuestionFields, build_ordering_question
from generation.questions.quotations import find_quotation_error
from generation.questions.tasks import Scope
from generation.questions.timing import find_timing_error

_MISSING = "(missing)"


class Citation(BaseModel):
    id: str
    note: str


class DraftEvent(BaseModel):
    text: str
    ids: list[str]


class Draft(BaseModel):
    number: int
    grounding: list[Citation]
    cue: str | None = None
    audio_cues: str
    visual_cues: str
    question: str
    answer: str
    distractors: list[str]
    events: list[DraftEvent]
    decomposition: str
    integration: str


class Drafts(BaseModel):
    questions: list[Draft]


def draft_to_question(
    video_id: str,
    timeline: Timeline,
    spec: QuestionSpec,
    draft: Draft,
    scope: Scope | None,
    unconfirmed_ids: Collection[str] = (),
) -> Question:
    """Convert `draft` to a question, with a failed check if it violates a rule or its evidence violates `scope`."""
    items = timeline.get_items_by_id()
    notes = {item_id: event.text for event in draft.events if spec.task.ordering for item_id in event.ids}
    notes |= {citation.id: citation.note for citation in draft.grounding}
    notes = {
        narrow_segment_to_shot(items[item_id], note, timeline).id if item_id in items else item_id: note
        for item_id, note in notes.items()
    }
    cited_items = sorted(
        (items[item_id] for item_id in notes if item_id in items), key=lambda item: (item.start, item.end)
    )
    fields, form_failure = (
        _build_ordering_fields(video_id, spec, draft, items)
        if spec.task.ordering
        else _build_question_fields(spec, draft)
    )
    question = Question(
        id=compute_question_id(video_id, fields["question"], fields["options"]),
        task=spec.task_name,
        subtask=spec.subtask,
        **fields,
        reasoning=Reasoning(
            decomposition=draft.decomposition.strip(),
            temporal_grounding=[Moment(start=item.start, end=item.end, note=notes[item.id]) for item in cited_items],
            visual_cues=draft.visual_cues.strip(),
            audio_cues=draft.audio_cues.strip(),
            integration=draft.integration.strip(),
        ),
        evidence=[item.id for item in cited_items],
    )
    error_message = find_evidence_error(list(notes), timeline, scope, unconfirmed_ids)
    error_message = error_message or find_quotation_error(question, timeline, unconfirmed_ids)
    failure = (
        create_failed_check("evidence", error_message)
        if error_message
        else _check_required_fields(spec, draft) or form_failure or lint_question(question, timeline)
    )
    if not failure and (error_message := find_option_set_error(question, timeline)):
        failure = create_failed_check("options", error_message)
    if not (failure or spec.task.ordering) and (
        error_message := find_timing_error(
            question.question, question.evidence, draft.cue, timeline, is_local=spec.task.scope == "local"
        )
    ):
        failure = create_failed_check("timing", error_message)
    return question.replace(checks=[failure]) if failure else question


def _check_required_fields(spec: QuestionSpec, draft: Draft) -> Check | None:
    required_fields = ["question", "decomposition", "audio_cues", "visual_cues", "integration"]
    required_fields += ["answer"] * (not spec.task.ordering)
    if empty_fields := [field for field in required_fields if not getattr(draft, field).strip()]:
        return create_failed_check("wording", f"has no {empty_fields[0]}")
    return None


def _build_question_fields(spec: QuestionSpec, draft: Draft) -> tuple[QuestionFields, Check | None]:
    stem, answer = _normalize_whitespace(draft.question), _normalize_whitespace(draft.answer)
    open_fields = QuestionFields(question=stem, options=[], answer=answer, order=[])
    if spec.is_open:
        return open_fields, None
    options = _normalize_options([answer, *filter(str.strip, draft.distractors)])
    if len(options) != OPTION_COUNT or len({option.casefold() for option in options}) != OPTION_COUNT:
        detail = f"needs {OPTION_COUNT} distinct options, and has: {' | '.join(options)}"
        return open_fields, create_failed_check("options", detail)
    return QuestionFields(question=stem, options=options, answer=options[0], order=[]), None


def _normalize_options(options: Sequence[str]) -> list[str]:
    """Strip option letters, and make capitalization and final periods consistent across `options`."""
    options = [_normalize_whitespace(option) for option in options]
    unlettered = [re.sub(r"^\(?[A-D][.)] (?=\S)", "", option) for option in options]
    if all(stripped != option for stripped, option in zip(unlettered, options, strict=True)):
        options = unlettered
    if not all(option.endswith(".") for option in options):
        options = [_normalize_whitespace(option.removesuffix(".")) for option in options]
    if any(option[0].isupper() for option in options):
        options = [option[0].upper() + option[1:] for option in options]
    return options


def _build_ordering_fields(
    video_id: str, spec: QuestionSpec, draft: Draft, items: Mapping[str, TimedItem]
) -> tuple[QuestionFields, Check | None]:
    stem = _normalize_whitespace(draft.question)
    texts = _normalize_options([event.text.strip().removesuffix(".") for event in draft.events])
    evidence = [[items[item_id] for item_id in event.ids if item_id in items] for event in draft.events]
    has_duplicates = len({text.casefold() for text in texts}) < len(texts)
    if len(texts) not in EVENT_COUNT_RANGE or has_duplicates or not all(evidence):
        error_message = (
            f"needs {EVENT_COUNT_RANGE[0]} to {EVENT_COUNT_RANGE[-1]} distinct events, each with its evidence"
        )
    else:
        timed_events = sorted(map(_build_timed_event, texts, evidence, strict=True), key=lambda entry: entry[0])
        events = [event for _, event in timed_events]
        if any(earlier[1] > later[0] + TIME_TOLERANCE_SECONDS for (earlier, _), (later, _) in pairwise(timed_events)):
            error_message = "two events overlap in time, so their order is not known"
        elif all(event.is_audible for event in events) or all(event.is_visible for event in events):
            error_message = "one modality shows all of the events"
        else:
            return build_ordering_question(stem, events, spec.is_open, create_rng(video_id, *texts)), None
    fields = QuestionFields(question=stem, options=[], answer=_normalize_whitespace("; ".join(texts)), order=[])
    return fields, create_failed_check("order", error_message)


def _build_timed_event(text: str, evidence: Sequence[TimedItem]) -> tuple[tuple[float, float], OrderingEvent]:
    """Return the event and its span. Audio times take precedence, because they are more precise."""
    audio_items = [item for item in evidence if not is_visual_item(item)]
    span = min(item.start for item in audio_items or evidence), max(item.end for item in audio_items or evidence)
    return span, OrderingEvent(text, is_audible=bool(audio_items), is_visible=len(audio_items) < len(evidence))


def _normalize_whitespace(text: str) -> str:
    return " ".join(text.split()) or _MISSING
