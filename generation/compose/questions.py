"""Rule-based questions. No solver checks them, so their correctness depends on the timeline's."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

from avdc_schema import Check, Moment, Question, Reasoning, Timeline, compute_question_id
from generation.compose import paired_options, question_templates
from generation.compose.events import AudioCue, Cues, VisualEvent, compute_overlap, find_cues
from generation.compose.grammar import to_clause, to_sentence
from generation.compose.question_templates import QuestionDraft, QuestionTemplate
from generation.questions.allocation import OPTION_COUNT, create_rng, shuffle_answer_positions
from generation.questions.confirmation import filter_confirmed_items
from generation.questions.lint import check_duplicate, create_failed_check, lint_question
from generation.questions.option_sets import find_option_set_error
from generation.questions.ordering import OrderingEvent, build_ordering_question
from generation.questions.settings import QuestionSettings
from generation.questions.sound_granularity import generalize_sounds
from generation.questions.yields import QuestionResult, find_missing_evidence

_ORDERING_TASK = "event_sequence_ordering"
_TEMPLATES_BY_TASK: dict[str, tuple[QuestionTemplate, ...]] = {
    "fine_grained_perception": (
        question_templates.draft_visual_during_sound,
        question_templates.draft_sound_during_visual,
    ),
    "context_understanding": (
        question_templates.draft_visual_during_speech,
        question_templates.draft_speech_during_visual,
    ),
    "scene_transformation_detection": (question_templates.draft_visual_change,),
    "temporal": (question_templates.draft_first_event, paired_options.draft_concurrent_pair),
    "cross_modal": (question_templates.draft_speaker_visibility, paired_options.draft_source_visibility),
}
_FALLBACK_TASK = "cross_modal"
_FALLBACK_TEMPLATES = (paired_options.draft_sound_and_subject, paired_options.draft_speech_and_subject)
"""Templates that run last and add at most one question each. Their distractors are absent from the video."""
_MAX_CITATIONS_PER_ITEM = 2
COMPOSED_TASKS = (*_TEMPLATES_BY_TASK, _ORDERING_TASK)
"""The other tasks need a language model as the writer."""

_CHECKS = [Check(name=name, outcome="by_construction") for name in ("cue_occurs_once", "one_answer")]

QuestionForms = tuple[Question | None, Question | None]
"""The open form and the multiple-choice form of a question, where each exists."""


def compose_questions(
    video_id: str, timeline: Timeline, settings: QuestionSettings, is_verified: bool = False
) -> QuestionResult:
    """Return up to `settings.per_video` questions on confirmed evidence, from the tasks in round-robin order."""
    if reason := find_missing_evidence(timeline, filter_confirmed_items(timeline, is_verified)):
        return QuestionResult(empty_reason=reason)
    rng = create_rng(settings.seed, video_id, "compose")
    timeline = generalize_sounds(timeline)
    cues = find_cues(timeline, is_verified)
    tasks = [task for task in COMPOSED_TASKS if task in settings.get_task_table() and task not in settings.custom_tasks]
    selector = _QuestionSelector(timeline, settings, rng.random())
    candidate_iterators = [
        _generate_ordering_candidates(video_id, cues, rng)
        if task == _ORDERING_TASK
        else _generate_candidates(video_id, task, _TEMPLATES_BY_TASK[task], cues, rng)
        for task in rng.sample(tasks, len(tasks))
    ]
    while candidate_iterators:
        candidate_iterators = list(filter(selector.select_next_question, candidate_iterators))
    for template in _FALLBACK_TEMPLATES if _FALLBACK_TASK in tasks else ():
        selector.select_next_question(_generate_candidates(video_id, _FALLBACK_TASK, [template], cues, rng))
    if _FALLBACK_TASK in tasks and not selector.kept:
        templates = [paired_options.draft_voice_and_subject]
        selector.select_next_question(_generate_candidates(video_id, _FALLBACK_TASK, templates, cues, rng))
    kept = shuffle_answer_positions(video_id, selector.kept, settings.seed)
    dropped = shuffle_answer_positions(video_id, selector.dropped, settings.seed)
    planned = min(len(kept) + len(dropped), settings.per_video)
    return QuestionResult(kept, dropped, planned, empty_reason=None if planned else "no cue identifies a single shot")


@dataclass
class _QuestionSelector:
    timeline: Timeline
    settings: QuestionSettings
    choice_quota: float
    """Accumulates the multiple-choice fraction. The multiple-choice form is preferred once it reaches 1."""
    kept: list[Question] = field(default_factory=list)
    dropped: list[Question] = field(default_factory=list)

    def select_next_question(self, candidates: Iterator[QuestionForms]) -> bool:
        """Append the first valid question of `candidates` to `kept`, and return whether one was found."""
        open_share = self.settings.open_share
        next_quota = self.choice_quota + 1 - open_share
        for open_form, choice_form in candidates if len(self.kept) < self.settings.per_video else ():
            forms = [open_form if open_share > 0 else None, choice_form if open_share < 1 else None]
            new_forms = list(filter(self._is_unique_question, filter(None, forms[::-1] if next_quota >= 1 else forms)))
            checks = [self._find_failed_check(form) for form in new_forms]
            if None in checks:
                self.kept.append(new_forms[checks.index(None)])
                self.choice_quota = next_quota - bool(self.kept[-1].options)
                return True
            if checks and len(self.dropped) < self.settings.per_video:
                self.dropped.append(new_forms[0].replace(checks=checks[:1]))
        return False

    def _is_unique_question(self, question: Question) -> bool:
        """Return whether `question` is no duplicate and cites no item that is at `_MAX_CITATIONS_PER_ITEM`.

        An incorrect item invalidates every question that cites it. Sound labels are the least reliable items, so each
        is cited once. An answer is used once, so that one question's answer does not solve another.
        """
        citation_counts = Counter(item_id for other in self.kept for item_id in other.evidence)
        citation_counts.update(sound.id for sound in self.timeline.sounds)
        return (
            all(citation_counts[item_id] < _MAX_CITATIONS_PER_ITEM for item_id in question.evidence)
            and all(set(question.evidence) != set(other.evidence) for other in self.kept)
            and all(question.answer != other.answer for other in self.kept)
            and not check_duplicate(question, self.kept)
            and all(question.id != other.id for other in self.dropped)
        )

    def _find_failed_check(self, question: Question) -> Check | None:
        if error_message := find_option_set_error(question, self.timeline):
            return create_failed_check("options", error_message)
        return lint_question(question, self.timeline)


def _generate_candidates(
    video_id: str, task: str, templates: Sequence[QuestionTemplate], cues: Cues, rng: random.Random
) -> Iterator[QuestionForms]:
    drafts = list(chain.from_iterable(template(cues, rng) for template in templates))
    for draft in rng.sample(drafts, len(drafts)):
        options = [draft.answer, *draft.distractors[: OPTION_COUNT - 1]]
        has_choice_form = len({option.casefold() for option in options}) == OPTION_COUNT
        yield (
            _build_question(video_id, task, draft, []) if draft.has_open_form else None,
            _build_question(video_id, task, draft, options) if has_choice_form else None,
        )


def _generate_ordering_candidates(video_id: str, cues: Cues, rng: random.Random) -> Iterator[QuestionForms]:
    """Yield ordering questions on two audio and two visual cues that are disjoint in time. Each cue is used once."""
    audio_cues = rng.sample(cues.audio_cues, len(cues.audio_cues))
    visual_cues = rng.sample(cues.visual_cues, len(cues.visual_cues))
    while True:
        offsets = range(min(len(audio_cues), 8))
        selections = (_select_disjoint_cues(audio_cues[offset:], visual_cues) for offset in offsets)
        if not (selected := next(filter(None, selections), None)):
            return
        audio_cues = [cue for cue in audio_cues if cue not in selected]
        visual_cues = [cue for cue in visual_cues if cue not in selected]
        events = [
            OrderingEvent(cue.statement.removesuffix("."), isinstance(cue, AudioCue), isinstance(cue, VisualEvent))
            for cue in selected
        ]
        forms = []
        for is_open in (True, False):
            fields = build_ordering_question("In what order do these things happen?", events, is_open, rng)
            draft = QuestionDraft(
                question=fields["question"],
                answer=fields["answer"],
                audio_cues=[cue for cue in selected if isinstance(cue, AudioCue)],
                visual_events=[cue for cue in selected if isinstance(cue, VisualEvent)],
                decomposition="Find each event by ear or by eye, then compare their times.",
                integration=to_sentence(f"first {', then '.join(to_clause(cue.statement) for cue in selected)}"),
            )
            question = _build_question(video_id, _ORDERING_TASK, draft, fields["options"])
            forms.append(question.replace(order=fields["order"]))
        yield forms[0], forms[1]


def _select_disjoint_cues(
    audio_cues: list[AudioCue], visual_cues: list[VisualEvent]
) -> list[AudioCue | VisualEvent] | None:
    selected: list[AudioCue | VisualEvent] = []
    for cues, target_count in ((audio_cues, 2), (visual_cues, 4)):
        for cue in cues:
            if len(selected) < target_count and all(
                compute_overlap(cue, other) <= -_get_min_gap(cue, other) for other in selected
            ):
                selected.append(cue)
        if len(selected) < target_count:
            return None
    return sorted(selected, key=lambda cue: cue.start)


def _get_min_gap(first: AudioCue | VisualEvent, second: AudioCue | VisualEvent) -> float:
    """Return the gap in seconds that an unambiguous order of `first` and `second` requires: 0 within a modality."""
    return 0 if type(first) is type(second) else 0.5


def _build_question(video_id: str, task: str, draft: QuestionDraft, options: list[str]) -> Question:
    cues: list[AudioCue | VisualEvent] = [*draft.audio_cues, *draft.visual_events]
    moments = [Moment(start=cue.start, end=cue.end, note=cue.statement) for cue in cues]
    evidence_ids = [
        *(cue.item.id for cue in draft.audio_cues),
        *(item_id for event in draft.visual_events for item_id in event.evidence_ids),
    ]
    return Question(
        id=compute_question_id(video_id, draft.question, options),
        task=task,
        subtask=draft.subtask,
        question=draft.question,
        options=options,
        answer=draft.answer,
        reasoning=Reasoning(
            decomposition=draft.decomposition,
            temporal_grounding=sorted(moments, key=lambda moment: moment.start),
            visual_cues=" ".join(event.statement for event in draft.visual_events),
            audio_cues=" ".join(cue.statement for cue in draft.audio_cues),
            integration=draft.integration,
        ),
        evidence=list(dict.fromkeys(evidence_ids)),
        checks=_CHECKS,
    )
