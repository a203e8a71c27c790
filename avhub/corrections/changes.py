"""Decides which captions and questions a corrected fact affects."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from avdc_schema import Entity, Question, Segment, Shot, SoundEvent, TimedItem, Utterance
from avdc_schema.timeline import TIME_TOLERANCE_SECONDS, find_segments, is_visual_item
from avhub.corrections.decisions import CaptionCorrection, Decision, Span, TextKind, TimelineCorrection
from generation.vocabulary.text import get_content_words, stem_word

type Item = Entity | Utterance | SoundEvent | Shot

MIN_EVENT_OVERLAP = 0.5
"""Minimum intersection over union at which two time spans are the same event."""

_VISIBILITY_PATTERN = re.compile(
    r"\b(?:(?:on|off)[- ]?(?:screen|camera)|(?:in|out of) (?:view|frame|sight)|(?:in)?visible|unseen|voice-?over"
    r"|narrat\w+|speaker|who (?:says|said|speaks|is speaking))\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class FactChange:
    """The effect of one correction: an item before and after it, or the segment whose caption it replaces."""

    correction: TimelineCorrection | CaptionCorrection
    old: Item | None
    new: Item | None
    segment: Segment | None = None

    @cached_property
    def key(self) -> str:
        return self.correction.key

    @cached_property
    def spans(self) -> list[TimedItem]:
        return [item for item in (self.old, self.new, self.segment) if isinstance(item, TimedItem)]

    @cached_property
    def fields(self) -> set[str]:
        """The changed field names. `existence` denotes an addition, a deletion or a move by more than half."""
        old, new = self.old, self.new
        if old is None or new is None or (self.spans and compute_iou(*self.spans) < MIN_EVENT_OVERLAP):
            return {"existence"}
        names = ("name", "kind", "label", "heard_as", "text", "speaker", "on_screen")
        changed = {name for name in names if getattr(old, name, None) != getattr(new, name, None)}
        # Nothing was derived from a value that was unknown.
        return {name for name in changed if getattr(old, name) is not None}

    @cached_property
    def text_kinds(self) -> set[TextKind]:
        """The kinds of text that may state the changed fact."""
        if isinstance(self.correction, CaptionCorrection):
            return {self.correction.modality, "joint", "summary"}
        if not self.fields or (self.old is None and isinstance(self.new, Entity)):
            return set()
        if isinstance(self.old or self.new, Entity | Shot):
            return {"visual", "joint", "summary"}
        is_audible = not self.fields.isdisjoint({"existence", "heard_as", "text"})
        return {"audio", "joint", "summary"} if is_audible else {"joint", "summary"}

    def affects_text(self, segment: Segment | None, kind: TextKind, text: str) -> bool:
        """Return whether the `kind` of text of `segment`, or of the full video if that is None, may be outdated."""
        if kind not in self.text_kinds:
            return False
        if segment is None:
            return True
        if isinstance(self.old, Entity):
            return not _get_stems(self.old.name).isdisjoint(_get_stems(" ".join([text, *segment.visual_events])))
        if isinstance(self.correction, CaptionCorrection) and self.correction.modality == kind:
            return False
        return any(_has_time_overlap(span, segment) for span in self.spans)

    def affects_question(self, question: Question, items: Mapping[str, TimedItem], is_composed: bool) -> bool:
        """Return whether `question`, whose evidence is in `items`, may depend on the changed fact."""
        if not self.text_kinds or (self.segment and "visual" not in self.text_kinds):
            return False
        text = " ".join([question.question, question.answer, *question.options])
        if isinstance(self.old, Entity):
            return mentions_item(text + (question.reasoning.model_dump_json() if question.reasoning else ""), self.old)
        evidence = [items[item_id] for item_id in question.evidence if item_id in items]
        is_cited = any(span.id in question.evidence for span in self.spans)
        overlapping = [item for item in evidence if any(_has_time_overlap(span, item) for span in self.spans)]
        if "visual" in self.text_kinds:
            return is_cited or any(
                isinstance(item, Segment) or self.segment for item in overlapping if is_visual_item(item)
            )
        if isinstance(self.old, Utterance) and self.fields == {"on_screen"}:
            return is_cited and _VISIBILITY_PATTERN.search(text) is not None
        if is_cited or (is_composed and overlapping and "audio" in self.text_kinds):
            return True
        # The question may state the old name without citing it, or offer the new one as a wrong option.
        is_related = "audio" in self.text_kinds and bool(overlapping or not evidence)
        return is_related and any(item and mentions_item(text, item) for item in (self.old, self.new))


def group_changes_by_segment(changes: Sequence[FactChange], segments: Sequence[Segment]) -> dict[str, list[FactChange]]:
    """Return the `changes` that may affect the texts of each segment, in their order, by segment id."""
    groups: dict[str, list[FactChange]] = {segment.id: [] for segment in segments}
    for change in changes:
        nearby_segments = segments
        if change.spans:
            start, end = min(span.start for span in change.spans), max(span.end for span in change.spans)
            nearby_segments = find_segments(segments, start - TIME_TOLERANCE_SECONDS, end + TIME_TOLERANCE_SECONDS)
        for segment in nearby_segments:
            groups[segment.id].append(change)
    return groups


def is_decision_outdated(
    decision: Decision | None, basis: list[str] | None, causes: Sequence[FactChange], decisions: Sequence[Decision]
) -> bool:
    """Return whether the corrections differ from `basis`, the correction keys recorded with `decision`.

    A decision without a `basis` is outdated only by a later correction in `causes` that records `previous`.
    """
    if basis is None:
        later_decisions = decisions[decisions.index(decision) + 1 :] if decision else decisions
        return any(cause.correction.previous is not None and cause.correction in later_decisions for cause in causes)
    active_keys = {getattr(active, "key", None) for active in decisions} if basis else set()
    return not {cause.key for cause in causes} <= set(basis) <= active_keys


def mentions_item(text: str, item: Item) -> bool:
    """Return whether `text` has all content words of the name of `item`, in any inflection."""
    stems = _get_stems(get_item_name(item))
    return bool(stems) and stems <= _get_stems(text)


def get_item_name(item: Item) -> str:
    return item.name if isinstance(item, Entity) else item.label if isinstance(item, SoundEvent) else item.text


def strip_article(name: str) -> str:
    return re.sub(r"^(?:the|an?)\s+(?=\S)", "", name.strip(), flags=re.IGNORECASE)


def compute_iou(first: Span | TimedItem, second: Span | TimedItem) -> float:
    """Return the intersection over union of the spans `first` and `second`; negative if they are disjoint."""
    union = max(first.end, second.end) - min(first.start, second.start)
    return (min(first.end, second.end) - max(first.start, second.start)) / union if union else 1.0


def _has_time_overlap(first: TimedItem, second: TimedItem) -> bool:
    return compute_iou(first, second) > 0 or second.start <= first.start == first.end <= second.end


def _get_stems(text: str) -> set[str]:
    return set(map(stem_word, get_content_words(text)))
