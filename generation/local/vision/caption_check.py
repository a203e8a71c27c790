"""Selects the part of a caption that the frame supports: the full clause, a prefix, the detected objects, or nothing.

A small model's first words are usually correct and its later phrases hallucinated, so the candidates are prefixes. Each
is scored against the frame, and a phrase that lowers the score is removed.
"""

import re
from collections.abc import Callable

from generation.compose.grammar import join_list
from generation.local.vision.caption_cleanup import FrameCaption, extract_supported_clause, truncate_at_last_connective
from generation.local.vision.object_classes import (
    OBJECT_CLASSES,
    QUOTATION,
    Detections,
    ObjectClass,
    filter_most_specific,
    find_mentions,
)
from generation.local.vision.scenes import MAX_TRANSITION_SECONDS
from generation.vocabulary.text import split_words

_MAX_CANDIDATE_CLAUSES = 4
_MIN_DETECTION_SCORE, _MIN_PERSON_AREA = 0.15, 0.1
_MIN_UNPROMPTED_SCORE = 0.25
"""The score that an object requires if the caption does not name it."""
_UNCOUNTED_NOUNS = ("water", "rain", "steam", "paper", "cutlery", "dishes", "keys", "scissors", "bagpipes", "fireworks")
_MIN_LOGIT, _MIN_LOGIT_WITH_DETECTION = -1.5, -3.0
"""A clause with a logit between these thresholds is accepted only if it names a detected object."""
_MIN_GRAPHIC_LOGIT = 4.0
"""The threshold for a description of shapes and colors, since any such description fits a graphic fairly well."""
_MAX_LOGIT_LOSS = 0.5
"""A longer clause is kept only if its logit is at most this far below that of every shorter one."""

_PROPER_NAME = r"(?<=[\w,:] )(?!T-shirt|TV|3D)[A-Z0-9][\w.'-]*(?: [A-Z0-9][\w.'-]*)*"
_SCREEN_TEXT = re.compile(
    rf"{QUOTATION.pattern}|(?:(?<=\bsays )|(?<=\breads )|(?<=\bword )|(?<=\bwords ))[^\W_].*|{_PROPER_NAME}"
)
_GRAPHIC_SUBJECT = re.compile(
    r"(?:an?|the) (?:(?!(?:an?|the|in|on|with|against) )[\w,-]+ ){0,4}(?:background|graphic|icon|photo of a sign)\b",
    re.IGNORECASE,
)
_TEXT_INTRODUCTION = re.compile(r"\bthe (?:\w+ )?(?:words?|text|letters?|phrase|title|name),? $")


def list_candidate_clauses(text: str, detections: Detections, read_screen_text: Callable[[], str]) -> list[str]:
    """Return the supported clause of `text` and its prefixes, from the longest to the shortest."""
    clauses = [remove_unconfirmed_screen_text(extract_supported_clause(text, detections), read_screen_text)]
    while len(clauses) < _MAX_CANDIDATE_CLAUSES:
        prefix = truncate_at_last_connective(clauses[-1])
        if not prefix:
            break
        clauses.append(prefix)
    return [clause for clause in clauses if len(clause.split()) >= 2 and not has_unclosed_quotation(clause)]


def has_unclosed_quotation(text: str) -> bool:
    return bool(re.search(r"(?<!\w)['\"]", QUOTATION.sub("", text)))


def remove_unconfirmed_screen_text(clause: str, read_screen_text: Callable[[], str]) -> str:
    """Truncate `clause` before the first quotation or proper name that OCR does not find in the frame."""
    matches = list(_SCREEN_TEXT.finditer(clause))
    screen_words = split_words(read_screen_text()) if matches else []
    for match in matches:
        # OCR can omit or insert spaces, but a match must start and end at its word boundaries.
        pattern = " ?".join(map(re.escape, "".join(split_words(match[0]))))
        if not pattern or not re.search(rf"\b{pattern}\b", " ".join(screen_words)):
            prefix = clause[: match.start()]
            generalized, count = _TEXT_INTRODUCTION.subn("text", prefix)
            return generalized if count else truncate_at_last_connective(prefix)
    return clause


def choose_clause(caption: FrameCaption) -> str | None:
    """Return the longest clause of `caption` with a sufficient logit, or else its objects or setting."""
    detections, logits = caption.detections or Detections(), list(caption.scores.values())
    for index, (clause, logit) in enumerate(caption.scores.items()):
        has_detected_object = any(
            _is_class_detected(object_class, detections) for object_class, _ in find_mentions(clause)
        )
        min_logit = _MIN_LOGIT_WITH_DETECTION if has_detected_object else _MIN_LOGIT
        if _GRAPHIC_SUBJECT.match(clause):
            # OCR has confirmed the quotation, but not what it is written on.
            if quotation := QUOTATION.search(clause):
                return f"the text {quotation[0]}"
            min_logit = _MIN_GRAPHIC_LOGIT
        if logit >= max(min_logit, max(logits[index:]) - _MAX_LOGIT_LOSS):
            return clause
    names = _list_detected_objects(caption, detections)
    if not names and detections.setting and re.search(rf"\b{detections.setting}\b", caption.text):
        names = [detections.setting]
    return join_list([f"{'some' if name in _UNCOUNTED_NOUNS else 'a'} {name}" for name in names]) if names else None


def _list_detected_objects(caption: FrameCaption, detections: Detections) -> list[str]:
    """Return the subject of `caption` if it is detected, and the class with the highest score if that is certain."""
    subject = next((object_class for object_class, _ in find_mentions(caption.text)), None)
    names = []
    if subject and subject.kind not in ("scenery", "prop") and _is_class_detected(subject, detections):
        names.append("person" if subject.kind == "person" and subject.name != "group of people" else subject.name)
    certain = {
        name: score
        for name, score in detections.finds.items()
        if score >= _MIN_UNPROMPTED_SCORE and name in OBJECT_CLASSES and OBJECT_CLASSES[name].kind != "person"
        if not (names and subject and subject.kind == OBJECT_CLASSES[name].kind)
    }
    specific = filter_most_specific(certain)
    if specific and caption.end - caption.start > MAX_TRANSITION_SECONDS:
        names.append(max(specific, key=certain.__getitem__))
    return names


def _is_class_detected(object_class: ObjectClass, detections: Detections) -> bool:
    if object_class.kind == "person":
        # Clutter and darkness can score as a distant crowd, so the detection score is not enough.
        return detections.person_area >= _MIN_PERSON_AREA
    # `format_sentence` corrects the species.
    name = "animal" if object_class.kind == "animal" else object_class.name
    return detections.get_detection_score(name) >= _MIN_DETECTION_SCORE
