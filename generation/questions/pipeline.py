"""The question stage: allocate, mine clues, generate, lint, run solver checks, and replace dropped questions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from avdc_schema import Question, Timeline
from generation.chat.types import ChatModel
from generation.questions.allocation import (
    QuestionHistory,
    QuestionSpec,
    plan_question_specs,
    reassign_specs,
    shuffle_answer_positions,
    split_into_even_batches,
)
from generation.questions.checks import check_questions, has_failed_check
from generation.questions.clues import CluePool, mine_clues
from generation.questions.confirmation import filter_confirmed_items, list_unconfirmed_ids, mask_uncertain_speech
from generation.questions.drafts import draft_to_question
from generation.questions.feasibility import compute_question_count, get_feasible_tasks
from generation.questions.lint import check_duplicate
from generation.questions.repeats import check_reuse, list_exhausted_ids
from generation.questions.script_ablation import ablate_script
from generation.questions.settings import QuestionSettings
from generation.questions.sound_granularity import generalize_sounds
from generation.questions.tasks import Task
from generation.questions.writer import Assignment, batch_by_segments, draft_questions
from generation.questions.yields import QuestionResult, find_missing_evidence
from generation.runtime import RunContext, Video, gather_all


async def write_questions(
    run: RunContext,
    writer: ChatModel,
    solver: ChatModel | None,
    settings: QuestionSettings,
    video: Video,
    timeline: Timeline,
    is_verified: bool = False,
) -> QuestionResult:
    """Write and check the questions of `video`. `is_verified` is whether the verifier accepted `timeline`."""
    confirmed = filter_confirmed_items(timeline, is_verified)
    if reason := find_missing_evidence(timeline, confirmed):
        return QuestionResult(empty_reason=reason)
    if not (tasks := get_feasible_tasks(settings, confirmed)):
        return QuestionResult(empty_reason="the evidence supports no enabled task")
    planned_count = compute_question_count(settings, confirmed)
    specs = plan_question_specs(video.id, tasks, settings.replace(per_video=planned_count))
    history = QuestionHistory(unconfirmed=list_unconfirmed_ids(timeline, is_verified))
    writer_timeline = generalize_sounds(ablate_script(timeline, settings))
    generator = _QuestionGenerator(run, writer, settings, video.id, writer_timeline, tasks, history)
    for _ in range(1 + settings.replacement_rounds):
        if not specs:
            break
        generated, declined_specs = await generator.generate_questions(specs)
        candidates = _filter_candidates([question for _, question in generated], history, timeline)
        if solver:
            candidates, dropped = await check_questions(run, solver, settings, video, timeline, candidates)
            history.dropped += dropped
        history.kept += candidates
        history.cited = {item_id for question in (*history.kept, *history.dropped) for item_id in question.evidence}
        history.exhausted = list_exhausted_ids(history.kept, timeline)
        accepted_ids = {question.id for question in candidates}
        specs = []
        for spec, question in generated:
            if question.id in accepted_ids and not has_failed_check(question):
                accepted_ids.remove(question.id)
            else:
                specs.append(spec)
        specs += reassign_specs(declined_specs, generator.get_open_tasks(), [spec for spec, _ in generated])
    # Shuffle last, so that the answer positions are balanced among the accepted questions.
    return QuestionResult(
        kept=shuffle_answer_positions(video.id, history.kept, settings.seed),
        dropped=shuffle_answer_positions(video.id, history.dropped, settings.seed),
        planned=planned_count,
        declined=generator.declined_counts.total(),
    )


@dataclass
class _QuestionGenerator:
    """Sends the writer's requests, and retains unused clues and declined tasks between rounds."""

    run: RunContext
    writer: ChatModel
    settings: QuestionSettings
    video_id: str
    timeline: Timeline
    tasks: Mapping[str, Task]
    history: QuestionHistory
    clue_pool: CluePool = field(default_factory=CluePool)
    declined_counts: Counter[str] = field(default_factory=Counter)
    """The number of declined assignments by task name."""

    @cached_property
    def script(self) -> Timeline:
        """The timeline that the writer reads. The checks use `timeline`, which has the masked words."""
        return mask_uncertain_speech(self.timeline)

    def get_open_tasks(self) -> dict[str, Task]:
        """Return the feasible tasks that the writer has not declined for this video."""
        return {name: task for name, task in self.tasks.items() if name not in self.declined_counts}

    async def generate_questions(
        self, specs: Sequence[QuestionSpec]
    ) -> tuple[list[tuple[QuestionSpec, Question]], list[QuestionSpec]]:
        """Return the drafted questions, in which an invalid one has a failed check, and the declined specs."""
        batches = await self._build_batches(specs)
        responses = await gather_all(
            draft_questions(self.run, self.writer, self.video_id, self.script, batch, self.history) for batch in batches
        )
        generated, declined_specs = [], []
        for batch, drafts in zip(batches, responses, strict=True):
            for number, (spec, clue) in enumerate(batch, 1):
                if (draft := drafts.get(number)) is None:
                    declined_specs.append(spec)
                    continue
                # The direct strategy is the baseline for evidence distance, so no distance is enforced for it.
                scope = spec.task.scope if clue or spec.task.scope == "local" else None
                question = draft_to_question(self.video_id, self.timeline, spec, draft, scope, self.history.unconfirmed)
                generated.append((spec, question))
        self.declined_counts.update(spec.task_name for spec in declined_specs)
        return generated, declined_specs

    async def _build_batches(self, specs: Sequence[QuestionSpec]) -> list[list[Assignment]]:
        """Return the assignments of each writer request. A spec without a clue gets an unused clue or a direct task."""
        settings, history, pool = self.settings, self.history, self.clue_pool
        direct_specs = [spec for spec in specs if not settings.needs_clue(spec.task)]
        clue_assignments, pending = pool.assign_clues(
            [spec for spec in specs if settings.needs_clue(spec.task)], history
        )
        for clues in await gather_all(
            mine_clues(self.run, self.writer, self.video_id, self.script, batch, history)
            for batch in split_into_even_batches(pending, settings.clues_per_request)
        ):
            pool.add_clues(clues, pending, self.timeline, history)
        mined_assignments, pending = pool.assign_clues(pending, history)
        self.declined_counts.update(spec.task_name for spec in pending)
        unused_clue_assignments, pending = pool.assign_clues(pending, history, any_task=True)
        clue_assignments += [*mined_assignments, *unused_clue_assignments]
        direct_tasks = {name: task for name, task in self.get_open_tasks().items() if not settings.needs_clue(task)}
        direct_specs += reassign_specs(pending, direct_tasks, direct_specs)
        history.cited.update(item_id for _, clue in clue_assignments for item_id in clue.evidence)
        history.clue_points = [clue.point for _, clue in clue_assignments]
        direct_assignments: list[Assignment] = [(spec, None) for spec in direct_specs]
        return [
            *split_into_even_batches(direct_assignments, settings.per_request),
            *batch_by_segments(clue_assignments, self.timeline, settings.per_request),
        ]


def _filter_candidates(questions: Sequence[Question], history: QuestionHistory, timeline: Timeline) -> list[Question]:
    """Return the valid, unique `questions` for the solver checks, and append the others to `history.dropped`."""
    candidates: list[Question] = []
    for question in questions:
        # Skip an identical question, so that it cannot pass by chance on a second attempt.
        if any(question.id == other.id for other in (*history.kept, *history.dropped, *candidates)):
            continue
        existing = [*history.kept, *candidates]
        if has_failed_check(question):
            history.dropped.append(question)
        elif failure := check_duplicate(question, existing) or check_reuse(question, existing, timeline):
            history.dropped.append(question.replace(checks=[failure]))
        else:
            candidates.append(question)
    return candidates
