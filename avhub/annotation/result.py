"""The result of an annotation run."""

from dataclasses import dataclass, field

from generation.questions.yields import QuestionYield


@dataclass
class AnnotateResult:
    """The outcome of `avhub.annotate`."""

    annotated: int = 0
    """Number of videos annotated in this run."""
    misaligned: int = 0
    """Number of copies created with an out-of-context sound."""
    rewritten: int = 0
    """Number of videos whose texts or questions were regenerated because a review correction outdated them."""
    rejected: list[str] = field(default_factory=list)
    """A message for each video that the verifier rejected, with its reasons."""
    failures: list[str] = field(default_factory=list)
    """An error message for each video that failed in this or an earlier run."""
    notes: list[str] = field(default_factory=list)
    """Warnings that are not failures."""
    stopped: str | None = None
    """Why the run ended early (spending limit, invalid API key, daily quota), and how to resume it."""
    question_yield: QuestionYield = field(default_factory=QuestionYield, compare=False)
    """The question counts of the videos annotated in this run."""
    dollars: float = 0.0
    """The cost of the model calls that were answered in this run."""
