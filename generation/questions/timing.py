"""Tests the temporal relation that a question states ("while", "just after") against the times of its evidence."""

import re
from collections.abc import Sequence
from typing import Literal

from avdc_schema import Shot, SoundEvent, TimedItem, Timeline, Utterance

Relation = Literal["while", "just after", "just before"]

TIMING_TOLERANCE_SECONDS = 1.0
"""The resolution of shot times, since viewers receive one frame per second."""

_SUCCESSION_PATTERN = re.compile(r"\b(?:just|right|immediately|directly|straight|shortly) (after|before)\b")
_SIMULTANEITY_PATTERN = re.compile(
    r"\b(?:while|whilst|meanwhile|during|just as|at the (?:same )?(?:time|moment))\b"
    r"|(?:^|, )as \w|\bas (?:an?|the|he|she|they|someone) (?:\w+ ){0,4}(?:is heard|says?|sounds?)\b"
)
_QUOTATION_PATTERN = re.compile(r"“[^”]*”|\"[^\"]*\"")


def find_timing_error(
    question_text: str, item_ids: Sequence[str], cue_id: str | None, timeline: Timeline, *, is_local: bool = True
) -> str | None:
    """Return why the times of `item_ids` contradict the relation in `question_text`, or None.

    `cue_id` is the item that the question names. If it is not among `item_ids`, any of them can be the cue. A timeline
    without shots has no visual times to test. Unless `is_local`, "when" states no relation, because it can introduce
    one of two distant events.
    """
    if not timeline.shots or not (relation := _parse_relation(question_text, is_local)):
        return None
    items = timeline.get_items_by_id()
    shots = [item for item_id in item_ids if isinstance(item := items[item_id], Shot)]
    audio_items = [item for item_id in item_ids if isinstance(item := items[item_id], Utterance | SoundEvent)]
    if not shots:
        return f'says "{relation}", but cites a whole segment and no shot'
    candidates = [(item, shots) for item in audio_items] + [(shot, audio_items) for shot in shots]
    candidates = [candidate for candidate in candidates if candidate[0].id == cue_id] or candidates
    if relation == "while":
        if any(_is_simultaneous(cue, targets, shots) for cue, targets in candidates):
            return None
        return 'says "while", but the cited speech or sound does not lie within the cited shots'
    if any(_is_adjacent(cue, target, relation, timeline) for cue, targets in candidates for target in targets):
        return None
    return f'says "{relation}", but the cited events are not consecutive within {TIMING_TOLERANCE_SECONDS:g} s'


def _parse_relation(question_text: str, is_local: bool) -> Relation | None:
    text = _QUOTATION_PATTERN.sub("", question_text).casefold()
    if match := _SUCCESSION_PATTERN.search(text):
        return "just after" if match[1] == "after" else "just before"
    return "while" if _SIMULTANEITY_PATTERN.search(text) or (is_local and re.search(r"\bwhen\b", text)) else None


def _is_simultaneous(cue: TimedItem, targets: Sequence[TimedItem], shots: Sequence[Shot]) -> bool:
    """Return whether `cue` coincides with one of `targets`.

    An audio `cue` must lie within `shots`, because another shot would otherwise be an equally correct answer. The same
    applies to an utterance in `targets`, which has no word timestamps. A sound in `targets` only has to overlap `cue`.
    """
    if not isinstance(cue, Shot):
        return _is_within_shots(cue, shots)
    return any(
        _has_overlap(cue, target) and (isinstance(target, SoundEvent) or _is_within_shots(target, shots))
        for target in targets
    )


def _has_overlap(first: TimedItem, second: TimedItem) -> bool:
    shorter_duration = min(first.end - first.start, second.end - second.start)
    return min(first.end, second.end) - max(first.start, second.start) >= min(
        TIMING_TOLERANCE_SECONDS, shorter_duration / 2
    )


def _is_within_shots(item: TimedItem, shots: Sequence[Shot]) -> bool:
    """Return whether `shots` overlap `item` and leave no part of it uncovered that exceeds the tolerance."""
    covered_until = item.start
    for shot in sorted(shots, key=lambda shot: shot.start):
        if shot.start <= covered_until + TIMING_TOLERANCE_SECONDS:
            covered_until = max(covered_until, shot.end)
    return item.end <= covered_until + TIMING_TOLERANCE_SECONDS and any(_has_overlap(item, shot) for shot in shots)


def _is_adjacent(cue: TimedItem, target: TimedItem, relation: Relation, timeline: Timeline) -> bool:
    """Return whether `target` directly follows or precedes `cue`, with no item of its modality between them."""
    earlier, later = (cue, target) if relation == "just after" else (target, cue)
    if later.start < earlier.start or abs(later.start - earlier.end) > TIMING_TOLERANCE_SECONDS:
        return False
    others = timeline.shots if isinstance(target, Shot) else [*timeline.speech, *timeline.sounds]
    if relation == "just after":
        return not any(cue.end <= other.start < target.start for other in others)
    return not any(target.end < other.end <= cue.start for other in others)
