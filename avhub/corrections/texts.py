"""Selects each caption and the summary of a corrected timeline, so that none contradicts it.

A reviewer's text takes precedence. Rule-based text is composed again, and a model's text that a correction affects is
withheld until a reviewer confirms it or `annotate` stores a `Rewrite`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from avdc_schema import Annotation, Captions, Entity, Segment, Timeline
from avdc_schema.support.hashing import compute_digest
from avhub.corrections.changes import FactChange, compute_iou, group_changes_by_segment, is_decision_outdated
from avhub.corrections.decisions import CaptionCorrection, Decision, Rewrite, Span, TextKind
from avhub.corrections.timeline import find_segment

CAPTION_KINDS: tuple[TextKind, ...] = ("audio", "visual", "joint")
VIDEO_SCOPE = "video"


@dataclass(frozen=True)
class ReviewedText:
    """A caption or the summary."""

    id: str
    """`<segment id>:<kind>`, or `video:<kind>`."""
    segment: Span | None
    kind: TextKind
    text: str | None
    """The text, even if it is withheld."""
    causes: list[str]
    """The keys of the corrections that affect `text`."""
    status: Literal["original", "corrected", "rebuilt", "rewritten", "withheld"] = "original"
    correction: CaptionCorrection | None = None
    rewrite_basis: str | None = None
    """The `basis` of a `Rewrite` of `text`. None unless `text` is model-generated and affected by a correction."""

    @property
    def published_text(self) -> str | None:
        return None if self.status == "withheld" else self.text


def review_texts(
    annotation: Annotation, timeline: Timeline, changes: Sequence[FactChange], decisions: Sequence[Decision]
) -> dict[str, ReviewedText]:
    """Return the texts by id. `timeline` is `annotation` with the `changes` of `decisions`."""
    corrections = {
        format_text_id(segment, decision.modality): decision
        for decision in decisions
        if isinstance(decision, CaptionCorrection)
        and ((segment := find_segment(annotation.segments, decision.segment)) or decision.segment is None)
    }
    rewrites = {decision.basis: decision.text for decision in decisions if isinstance(decision, Rewrite)}
    texts, nearby_changes = {}, group_changes_by_segment(changes, annotation.segments)
    for segment, kind, original in _iter_texts(annotation):
        text_id = format_text_id(segment, kind)
        correction = corrections.get(text_id)
        current = correction.text if correction else original
        candidates = nearby_changes[segment.id] if segment else changes
        causes = [change for change in candidates if change.affects_text(segment, kind, current or "")]
        span = Span(start=segment.start, end=segment.end) if segment else None
        text = ReviewedText(text_id, span, kind, current, [cause.key for cause in causes], correction=correction)
        if correction:
            is_withheld = is_decision_outdated(correction, correction.basis, causes, decisions)
            text = replace(text, status="withheld" if is_withheld else "corrected")
        elif causes and original and not _is_text_composed(annotation, kind):
            basis = compute_digest([text_id, original, sorted(text.causes)])
            status: Literal["rewritten", "withheld"] = "rewritten" if basis in rewrites else "withheld"
            text = replace(text, text=rewrites.get(basis, original), status=status, rewrite_basis=basis)
        texts[text_id] = text
    if changes and any(_is_text_composed(annotation, kind) for kind in ("joint", "summary")):
        texts |= _recompose_texts(annotation, timeline, texts, changes)
    return texts


def set_texts[T: Timeline](timeline: T, texts: dict[str, str | None]) -> T:
    """Return `timeline` with the captions and summary in `texts`, by id. Those that `texts` lacks become None."""

    def build_captions(segment: Segment | None) -> Captions:
        return Captions(**{kind: texts.get(format_text_id(segment, kind)) for kind in CAPTION_KINDS})

    return timeline.replace(
        summary=texts.get(format_text_id(None, "summary")),
        captions=build_captions(None),
        segments=[segment.replace(captions=build_captions(segment)) for segment in timeline.segments],
    )


def get_texts(timeline: Timeline) -> dict[str, str | None]:
    """Return the captions and summary of `timeline` by id."""
    return {format_text_id(segment, kind): text for segment, kind, text in _iter_texts(timeline)}


def format_text_id(segment: Segment | None, kind: TextKind) -> str:
    return f"{segment.id if segment else VIDEO_SCOPE}:{kind}"


def is_composed(annotation: Annotation, stage: str) -> bool:
    """Return whether rules, rather than a model, produced the output of `stage`."""
    return {origin.model for origin in annotation.provenance.stages if origin.stage == stage} == {"compose"}


def _is_text_composed(annotation: Annotation, kind: TextKind) -> bool:
    return is_composed(annotation, "summarize" if kind == "summary" else "caption")


def _iter_texts(timeline: Timeline) -> Iterator[tuple[Segment | None, TextKind, str | None]]:
    kinds = [kind for kind in CAPTION_KINDS if timeline.has_audio or kind != "audio"]
    for segment in timeline.segments:
        yield from ((segment, kind, getattr(segment.captions, kind)) for kind in kinds)
    yield from ((None, kind, getattr(timeline.captions, kind)) for kind in kinds)
    yield None, "summary", timeline.summary


def _recompose_texts(
    annotation: Annotation, timeline: Timeline, texts: dict[str, ReviewedText], changes: Sequence[FactChange]
) -> dict[str, ReviewedText]:
    """Recompose the `texts` near `changes`. Other texts are kept, because their audio measurements are unavailable."""
    from generation.compose.captions import compose_captions
    from generation.compose.stated_dynamics import recover_sound_dynamics

    def is_near_change(text: ReviewedText) -> bool:
        spans = [span for change in changes if not change.segment for span in change.spans]
        is_overlapped = any(text.segment is None or compute_iou(span, text.segment) > 0 for span in spans)
        return (
            bool(text.causes)
            or is_overlapped
            or any(isinstance(change.old, Entity) for change in changes if text.kind == "joint")
        )

    # `compose_captions` keeps the visual captions of segments, so only the unaffected ones are passed to it.
    unaffected = {text.id: text.published_text for text in texts.values() if text.correction or not text.causes}
    dynamics = recover_sound_dynamics(annotation, timeline)
    composed = get_texts(compose_captions(set_texts(timeline, unaffected), stated_dynamics=dynamics))
    # A text that the corrections do not alter stays, because it may state silence, which requires the audio.
    uncorrected = get_texts(compose_captions(set_texts(annotation, unaffected), stated_dynamics=dynamics))
    return {
        text.id: replace(text, text=composed[text.id], status="rebuilt")
        for text in texts.values()
        if text.status == "original"
        and _is_text_composed(annotation, text.kind)
        and is_near_change(text)
        and composed[text.id] != text.text
        and (text.causes or composed[text.id] != uncorrected[text.id])
    }
