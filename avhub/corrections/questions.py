"""Applies verdicts to questions, and withholds or replaces the questions that corrections affect."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from avdc_schema import Annotation, Quality, Question, TimedItem, Timeline, compute_question_id
from avdc_schema.support.hashing import compute_digest
from avhub.corrections.changes import FactChange, is_decision_outdated
from avhub.corrections.decisions import Decision, QuestionEdit, Rewrite, Verdict, compute_question_digest
from avhub.corrections.texts import is_composed
from avhub.corrections.verdicts import find_majority, select_votes

ReviewStatus = Literal["open", "accepted", "rejected", "withheld", "replaced"]

_CANDIDATE_COUNT = 60
"""The number of questions that are composed, from which replacements are selected."""


@dataclass(frozen=True)
class ReviewedQuestion:
    """A question with its verdicts and edit applied."""

    question: Question
    original: Question
    """The unedited question."""
    digest: str
    """The digest of the unedited question, which is the `wording` of a verdict on it."""
    review_status: ReviewStatus
    """`withheld`: the question is not packed until accepted. `replaced`: a rebuilt question is packed instead."""
    causes: list[str] = field(default_factory=list)
    """The keys of the corrections that affect `question`."""
    verdicts: list[Verdict] = field(default_factory=list)
    """All active verdicts on `question`."""
    votes: list[Verdict] = field(default_factory=list)
    """The subset of `verdicts` that applies to the current text and evidence of `question`."""
    is_rebuilt: bool = False
    """Whether `question` was derived from the corrected timeline, and so is not in the stored annotation."""

    @property
    def is_replaceable(self) -> bool:
        """Whether the question is withheld because of a correction and has no `verdicts`."""
        return self.review_status == "withheld" and bool(self.causes) and not self.verdicts

    def needs_verdict(self, quorum: int, reviewer: str = "") -> bool:
        """Return whether the question needs another verdict under `quorum` that `reviewer`, if set, may submit."""
        is_undecided = self.review_status in ("open", "withheld") or 0 < len(self.votes) < quorum
        return is_undecided and (quorum == 1 or all(v.reviewer.casefold() != reviewer.casefold() for v in self.votes))


def review_questions(
    annotation: Annotation, timeline: Timeline, changes: Sequence[FactChange], decisions: Sequence[Decision]
) -> list[ReviewedQuestion]:
    """Return the questions of `annotation`, then the rebuilt ones. `timeline` is `annotation` after `decisions`."""
    reviewer = _QuestionReviewer(annotation, timeline, changes, decisions)
    questions = [reviewer.review_question(question) for question in annotation.questions]
    replaceable = [reviewed for reviewed in questions if reviewed.is_replaceable]
    rebuilt: list[Question] = []
    if replaceable and reviewer.is_composed:
        rebuilt = _compose_replacements(timeline, questions, replaceable, annotation.quality)
    elif changes:
        basis = compute_rewrite_basis(timeline)
        rewrites = (decision for decision in decisions if isinstance(decision, Rewrite) and decision.basis == basis)
        rebuilt = next((rewrite.questions for rewrite in rewrites), [])
    rebuilt_by_digest = {compute_question_digest(question): question for question in rebuilt}
    # Keep each question that was rebuilt with the same digest. Each new question replaces one outdated question.
    stored_digests = {reviewed.digest for reviewed in questions}
    outdated_digests = [reviewed.digest for reviewed in replaceable if reviewed.digest not in rebuilt_by_digest]
    replaced_digests = outdated_digests[: len(rebuilt_by_digest.keys() - stored_digests)]
    for index, reviewed in enumerate(questions):
        if reviewed.digest in replaced_digests:
            questions[index] = replace(reviewed, review_status="replaced")
        elif reviewed.is_replaceable and reviewed.digest in rebuilt_by_digest:
            question = rebuilt_by_digest[reviewed.digest].replace(id=reviewed.question.id)
            questions[index] = reviewer.review_question(question, is_rebuilt=True)
    judged = {
        decision.wording: decision.rebuilt_question
        for decision in decisions
        if isinstance(decision, Verdict) and decision.rebuilt_question
    }
    return questions + [
        reviewer.review_question(question, is_rebuilt=True)
        for digest, question in (rebuilt_by_digest | judged).items()
        if digest not in stored_digests
    ]


def compute_rewrite_basis(timeline: Timeline) -> str:
    """Return the `basis` of a `Rewrite` of questions, which changes with any item of the corrected `timeline`."""
    events = [segment.visual_events for segment in timeline.segments]
    return compute_digest([timeline.entities, timeline.speech, timeline.sounds, timeline.shots, events])


def apply_edit(question: Question, edit: QuestionEdit) -> Question:
    has_same_id = (edit.question, sorted(edit.options)) == (question.question, sorted(question.options))
    video_id = question.id.rpartition("-")[0]
    return question.replace(
        id=question.id if has_same_id else compute_question_id(video_id, edit.question, edit.options),
        **edit.model_dump(exclude={"keep_reasoning"}),
        reasoning=question.reasoning if edit.keep_reasoning else None,
        checks=[],  # The checks ran on the unedited text.
    )


class _QuestionReviewer:
    def __init__(
        self, annotation: Annotation, timeline: Timeline, changes: Sequence[FactChange], decisions: Sequence[Decision]
    ) -> None:
        self.is_composed = is_composed(annotation, "questions") and not annotation.provenance.planted_sound
        self._changes, self._decisions = changes, decisions
        self._items = timeline.get_items_by_id()
        self._all_items = self._items | annotation.get_items_by_id()
        self._verdicts: dict[str, list[Verdict]] = defaultdict(list)
        for decision in decisions:
            if isinstance(decision, Verdict):
                self._verdicts[decision.wording].append(decision)

    def review_question(self, original: Question, is_rebuilt: bool = False) -> ReviewedQuestion:
        digest = compute_question_digest(original)
        verdicts = self._verdicts.get(digest, [])
        edit = verdicts[-1].rewording if verdicts else None
        question = apply_edit(original, edit) if edit else original
        causes = [item for item in self._changes if item.affects_question(question, self._all_items, self.is_composed)]
        votes = [
            vote
            for vote in select_votes(verdicts)
            if vote.review.verdict == "rejected" or not is_decision_outdated(vote, vote.basis, causes, self._decisions)
        ]
        if verdicts:
            review = find_majority(votes, verdicts[-1].quorum)
            review = review.replace(edited=True) if review and edit else review
            is_withheld = not votes or bool(edit) or any(vote.review.verdict == "rejected" for vote in votes)
        else:
            review = None if is_decision_outdated(None, None, causes, self._decisions) else question.review
            is_withheld = bool(causes) and not is_rebuilt
        if question.find_order_problem() and not (review and review.verdict == "rejected"):
            review, votes, is_withheld = None, [], True
        question = _filter_evidence(question, self._items)
        return ReviewedQuestion(
            question if review == question.review else question.replace(review=review),
            original,
            digest,
            review.verdict if review else "withheld" if is_withheld else "open",
            [cause.key for cause in causes],
            verdicts,
            votes,
            is_rebuilt,
        )


def _compose_replacements(
    timeline: Timeline, questions: Sequence[ReviewedQuestion], replaceable: Sequence[ReviewedQuestion], quality: Quality
) -> list[Question]:
    """Return a composed question for each of `replaceable`, as far as the corrected `timeline` supports one.

    The tasks and forms follow from the stored questions, since the settings may have changed after they were composed.
    """
    from generation.compose.questions import COMPOSED_TASKS, compose_questions
    from generation.questions.lint import check_duplicate
    from generation.questions.settings import QuestionSettings

    if not (tasks := sorted({reviewed.question.task for reviewed in questions}.intersection(COMPOSED_TASKS))):
        return []
    video_id = replaceable[0].question.id.rpartition("-")[0]
    settings = [
        QuestionSettings(per_video=_CANDIDATE_COUNT, tasks=[task], open_share=float(is_open))
        for is_open in sorted({not reviewed.question.options for reviewed in replaceable})
        for task in tasks
    ]
    is_verified = quality.verification == "model_checked"
    candidates = [
        candidate
        for task_settings in settings
        for candidate in compose_questions(video_id, timeline, task_settings, is_verified).kept
    ]
    retained_questions = [reviewed.question for reviewed in questions if not reviewed.is_replaceable]
    replacements: list[Question] = []
    for reviewed in replaceable:
        old = reviewed.question
        scores = [
            (
                compute_question_digest(candidate) == reviewed.digest,
                len({*candidate.evidence} & {*old.evidence}),
                candidate.task == old.task,
                bool(candidate.options) == bool(old.options),
            )
            for candidate in candidates
        ]
        ranked = (
            candidate for _, candidate in sorted(zip(scores, candidates, strict=True), key=lambda pair: pair[0])[::-1]
        )
        if best := next(
            (candidate for candidate in ranked if not check_duplicate(candidate, [*retained_questions, *replacements])),
            None,
        ):
            replacements.append(best)
    return replacements


def _filter_evidence(question: Question, items: Mapping[str, TimedItem]) -> Question:
    """Return `question` without evidence ids missing from `items`, and without spans that overlap no evidence."""
    evidence = [items[item_id] for item_id in question.evidence if item_id in items]
    reasoning = question.reasoning
    if reasoning and evidence:
        spans = reasoning.temporal_grounding
        overlapping = [
            span for span in spans if any(item.start <= span.end and span.start <= item.end for item in evidence)
        ]
        reasoning = reasoning if overlapping == spans else reasoning.replace(temporal_grounding=overlapping)
    if len(evidence) == len(question.evidence) and reasoning is question.reasoning:
        return question
    return question.replace(evidence=[item.id for item in evidence], reasoning=reasoning)
