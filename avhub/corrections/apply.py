"""Applies a video's decisions to its annotation. The functions are pure, so packing can call them in workers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from avdc_schema import Annotation, StageOrigin
from avhub.corrections.decisions import CaptionCorrection, Correction, Decision, Rewrite, Verdict
from avhub.corrections.questions import ReviewedQuestion, compute_rewrite_basis, review_questions
from avhub.corrections.texts import ReviewedText, review_texts, set_texts
from avhub.corrections.timeline import CorrectedTimeline
from avhub.corrections.verdicts import count_acceptances_in_first_pair

REWRITE_STAGE = "rewrite"


@dataclass(frozen=True)
class ReviewedAnnotation:
    annotation: Annotation
    """The annotation to pack."""
    questions: list[ReviewedQuestion]
    """All questions, including rejected, withheld and replaced ones."""
    texts: dict[str, ReviewedText]
    """All captions and the summary by id, including withheld ones."""
    timeline: CorrectedTimeline
    stale_decisions: list[Decision]
    """Decisions that refer to an item missing from the annotation."""

    def count_outcomes(self) -> Counter[str]:
        """Count the questions by status, the withheld texts, and the pairs of verdicts by number of acceptances."""
        counts: Counter[str] = Counter(reviewed.review_status for reviewed in self.questions)
        counts["withheld_texts"] = sum(text.status == "withheld" for text in self.texts.values())
        pairs = (count_acceptances_in_first_pair(reviewed.verdicts) for reviewed in self.questions)
        counts.update(f"pairs_with_{number}_accepted" for number in pairs if number is not None)
        return +counts


def apply_decisions(annotation: Annotation, decisions: Sequence[Decision]) -> Annotation:
    """Return `annotation` after `decisions`: corrected, without rejected questions, with `review` on accepted ones."""
    return build_reviewed_annotation(annotation, decisions).annotation if decisions else annotation


def build_reviewed_annotation(annotation: Annotation, decisions: Sequence[Decision]) -> ReviewedAnnotation:
    """Apply `decisions` to `annotation`, and return the result with the status of each question and text."""
    corrected = CorrectedTimeline(annotation, decisions)
    timeline = corrected.to_timeline()
    texts = review_texts(annotation, timeline, corrected.changes, decisions)
    timeline = set_texts(timeline, {text.id: text.published_text for text in texts.values()})
    questions = review_questions(annotation, timeline, corrected.changes, decisions)

    applied_captions = [text.correction for text in texts.values() if text.correction]
    digests = {item.digest for item in questions}
    rewrite_bases = {text.rewrite_basis for text in texts.values()}
    if any(reviewed.is_rebuilt for reviewed in questions):
        rewrite_bases.add(compute_rewrite_basis(timeline))
    stale_decisions = corrected.stale_decisions + [
        decision
        for decision in decisions
        if (isinstance(decision, CaptionCorrection) and decision not in applied_captions)
        or (isinstance(decision, Verdict) and decision.wording not in digests)
        or (isinstance(decision, Rewrite) and decision.basis not in rewrite_bases)
    ]
    applied = [decision for decision in decisions if decision not in stale_decisions]
    reviewers = {
        name
        for item in applied
        if isinstance(item, Correction)
        for name in (item.reviewer, *item.earlier_authors.values())
    }
    writers = sorted({decision.reviewer for decision in applied if isinstance(decision, Rewrite)})
    origins = [StageOrigin(stage=REWRITE_STAGE, model=writer) for writer in writers]
    stages = [*annotation.provenance.stages, *(item for item in origins if item not in annotation.provenance.stages)]
    # After `annotate`, an edited question may have the same id as a new one. The accepted question takes precedence.
    retained = {
        reviewed.question.id: reviewed
        for status in ("open", "accepted")
        for reviewed in questions
        if reviewed.review_status == status
    }
    result = annotation.replace(
        **dict(timeline),
        questions=[reviewed.question for reviewed in questions if retained.get(reviewed.question.id) is reviewed],
        quality=annotation.quality.replace(corrected_by=sorted({*annotation.quality.corrected_by, *reviewers})),
        provenance=annotation.provenance.replace(stages=stages),
    )
    return ReviewedAnnotation(result, questions, texts, corrected, stale_decisions)
