"""Allocates a video's tasks, question forms and answer positions, and tracks the accepted and dropped questions.

Videos are annotated independently and in any order, so there are no counters across videos. Each video instead
cycles through permutations seeded by its id. The allocation is balanced within the video as far as the question
count allows, and the remainders average out over the dataset.
"""

import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from avdc_schema import Question
from avdc_schema.question import parse_event_list
from generation.questions.settings import QuestionSettings
from generation.questions.tasks import Task

OPTION_COUNT = 4

_FAILURE_REASONS = {
    "blind": "it was answered without the video",
    "sound_only": "it was answered from the sound alone",
    "picture_only": "it was answered from the picture alone",
    "full": "a solver with sound and picture did not find yours to be the one right answer",
}


@dataclass(frozen=True)
class QuestionSpec:
    """The task and form of one question to generate."""

    task_name: str
    task: Task
    subtask: str | None
    is_open: bool


@dataclass
class QuestionHistory:
    """A video's questions from earlier rounds. The prompt templates read the fields and call the methods."""

    kept: list[Question] = field(default_factory=list)
    dropped: list[Question] = field(default_factory=list)
    cited: set[str] = field(default_factory=set)
    """Item ids cited by clues and earlier questions. Avoiding them distributes the questions over the video."""
    unconfirmed: list[str] = field(default_factory=list)
    """Ids of the utterances and sounds that are too uncertain to cite."""
    exhausted: list[str] = field(default_factory=list)
    """Ids of the items that have reached `MAX_QUESTIONS_PER_ITEM`."""
    clue_points: list[str] = field(default_factory=list)
    """The points of this round's clues, which questions without a clue must not repeat."""

    def faults(self) -> list[tuple[str, str | None]]:
        """Return the text and the failure reason of each dropped question."""
        last_checks = ((_format_question(question), question.checks[-1]) for question in self.dropped)
        return [(text, _FAILURE_REASONS.get(check.name, check.detail)) for text, check in last_checks]

    def list_kept_texts(self) -> list[str]:
        return list(map(_format_question, self.kept))


def _format_question(question: Question) -> str:
    """Return the text of `question`, with its events if it is an ordering question, whose stem is generic."""
    # An ordering question that failed the `order` check has its events only in `answer`.
    if question.order or any(check.name == "order" for check in question.checks):
        return f"{parse_event_list(question.question)[0]} Events: {question.answer}"
    return question.question


def plan_question_specs(video_id: str, tasks: Mapping[str, Task], settings: QuestionSettings) -> list[QuestionSpec]:
    """Return `settings.per_video` specs distributed over `tasks`, grouped by task."""
    if not tasks:
        return []
    rng = create_rng(settings.seed, video_id, "plan")
    task_order = rng.sample(sorted(tasks), len(tasks))
    task_names = sorted(
        (task_order[index % len(task_order)] for index in range(settings.per_video)), key=task_order.index
    )
    subtasks = {
        name: _iter_shuffled_values(list(tasks[name].subtasks), rng) for name in task_order if tasks[name].subtasks
    }
    # Systematic sampling meets `open_share` to within one question, and gives each task both forms in proportion.
    offset = rng.random()
    cumulative_open_counts = [int(offset + index * settings.open_share) for index in range(len(task_names) + 1)]
    return [
        QuestionSpec(
            task_name=name,
            task=tasks[name],
            subtask=next(subtasks[name]) if name in subtasks else None,
            is_open=cumulative_open_counts[index + 1] > cumulative_open_counts[index],
        )
        for index, name in enumerate(task_names)
    ]


def reassign_specs(
    specs: Sequence[QuestionSpec], tasks: Mapping[str, Task], existing_specs: Sequence[QuestionSpec]
) -> list[QuestionSpec]:
    """Return `specs`, each with its form unchanged and the least used of `tasks`, or [] if `tasks` is empty."""
    counts = Counter(spec.task_name for spec in existing_specs)
    reassigned = []
    for spec in specs if tasks else ():
        name = min(tasks, key=counts.__getitem__)
        subtasks: list[str | None] = [*tasks[name].subtasks] or [None]
        reassigned.append(QuestionSpec(name, tasks[name], subtasks[counts[name] % len(subtasks)], spec.is_open))
        counts[name] += 1
    return reassigned


def shuffle_answer_positions(video_id: str, questions: Sequence[Question], seed: int) -> list[Question]:
    """Shuffle the options of `questions` so that each position has the correct option equally often."""
    rng = create_rng(seed, video_id, "places")
    position_iterators = {
        count: _iter_shuffled_values(range(count), rng) for count in {len(question.options) for question in questions}
    }
    return [
        question.replace(options=arrange_options(question, next(position_iterators[len(question.options)]), rng))
        if question.options
        else question
        for question in questions
    ]


def arrange_options(question: Question, answer_index: int, rng: random.Random) -> list[str]:
    """Return the options in random order, with the correct one at `answer_index`."""
    distractors = sorted(option for option in question.options if option != question.answer)
    rng.shuffle(distractors)
    return [*distractors[:answer_index], question.answer, *distractors[answer_index:]]


def create_rng(*parts: object) -> random.Random:
    return random.Random("/".join(map(str, parts)))


def split_into_even_batches[T](items: Sequence[T], max_size: int) -> list[list[T]]:
    """Split `items`, in order, into the fewest batches of at most `max_size`, with sizes differing by at most 1."""
    batch_count = -(-len(items) // max_size)
    remaining = iter(items)
    return [list(islice(remaining, len(range(index, len(items), batch_count)))) for index in range(batch_count)]


def _iter_shuffled_values[T](values: Sequence[T], rng: random.Random) -> Iterator[T]:
    while True:
        yield from rng.sample(values, len(values))
