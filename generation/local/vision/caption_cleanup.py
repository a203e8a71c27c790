"""Reduces a small image-text model's caption to one sentence that the frame's detections support."""

import re
from collections.abc import Collection, Iterable
from typing import Literal

from avdc_schema.base import Model
from generation.local.vision.object_classes import (
    BIRDS,
    OBJECT_CLASSES,
    QUOTATION,
    Detections,
    find_mentions,
    list_queries,
)

Subject = Literal["people", "animals", "neither"]

_ACTION_PROMPT = "What is happening in this picture? Answer in one sentence."
PROMPTS: dict[Subject, str] = {
    "people": _ACTION_PROMPT,
    "animals": _ACTION_PROMPT,
    "neither": "Write a short caption for this photo.",
}

_MIN_HINT_SCORE, _MIN_SUBJECT_SCORE, _MIN_SPECIES_SCORE = 0.04, 0.15, 0.2
"""Detector thresholds: an object is possibly present, a person or animal is present, a species is confirmed."""
_MIN_SPECIES_HINT_SCORE = 0.27
"""A species with this hint has 90% of a region's probability, which names a detected animal without the caption."""

_PREAMBLE = re.compile(
    r"^(?:in (?:this|the) [\w ]{0,20}?(?:image|picture|photo|frame|scene),? )?"
    r"(?:(?:we|i|you) (?:can )?see |there (?:is|are) |(?:this|it) is "
    r"|(?:this|the) (?:image|picture|photo|frame) (?:shows|features|depicts|displays|captures|presents|is of|is) )?"
    r"(?:an? (?:cartoon )?(?:image|picture|photo|photograph|scene|shot) of "
    r"|a scene from (?:a|the) [^,]{0,40}?(?:,['\"]?)? (?:where|with|showing|featuring) )?",
    re.IGNORECASE,
)
_PARENTHETICAL = re.compile(
    r", (?:including|all|each|both|possibly|likely|who|which|with|dressed|an?|\w+ing)\b[^.]*?,(?= (?:is|are|\w+s) )"
)
_TRAILING_CLAUSE = re.compile(
    r",(?=['\"]? (?:with|which|who|and|as|but|while|where|its?|his|her|their|an?|the|one|some|possibly|likely|perhaps|"
    r"each|including|specifically|set|\w+ing(?! (?:scene|\w+ scene))|\w+ed (?:by|with|in|on|against))\b)"
    r"| (?:as if|possibly|likely|that (?:appears|seems)|and (?:it|he|she|they|there)(?:'s| is| are))\b"
)
_SUBJECTIVE_ADJECTIVE = (
    r"(?:lush|vibrant|serene|beautiful|stunning|picturesque|majestic|intricate|bustling|eerie|ominous|foreboding|cozy|"
    r"dimly lit|brightly lit|surreal|\w+-like|"
    r"charming|adorable|cute|tranquil|peaceful|whimsical|sleek|captivating|striking)"
)
_SUBJECTIVE_PHRASE = re.compile(
    rf"(?:,| and) {_SUBJECTIVE_ADJECTIVE}\b|\b{_SUBJECTIVE_ADJECTIVE}(?:,| and)? | named [A-Z]\w+| seen(?= \w+ing)"
    r"|(?: (?:is|are) \w+)? in this (?:image|picture|photo)\b(?=[,.])"
)
_POSTURE = re.compile(r"(?: is| are)? (?:(?:sitting|standing|kneeling)\b|looking(?: out)?$)")
"""A small model guesses these, and the image-text model cannot distinguish them."""
_CONNECTIVE = re.compile(
    r" (?:in front of|next to|in|on|at|with|of|to|by|and|near|around|against|through|from|that|while)\b"
)
_NOUN_REQUIRING_OF = re.compile(
    r"\b(?:close-up|shot|view|image|scene|pair|couple|group|set|collection|piece|row|stack|herd|flock|heart|middle|"
    r"backdrop|perspective|center|edge|top|side|end)$"
)
_UNFINISHED_NOUN_PHRASE = re.compile(r"\ban? (?:\w+, \w+|large|small|long|tall|dark)$")
_PARENTHESIS = re.compile(r" \([^)]*(?:\)|$)")
_LOCATION_NAME = re.compile(r" in (?:[A-Z][a-z]+ ?)+$")
_VERB = re.compile(
    r"\b(?:is|are|has|have|stands?|sits?|lies|walks|runs|looks|appears|holds|wears|rests|flies|shows|unfolds)\b"
)


class FrameCaption(Model):
    """The raw caption and the detections of one scene."""

    start: float
    end: float
    text: str
    """Empty if the scene was not captioned."""
    detections: Detections | None
    """None for a blank frame."""
    scores: dict[str, float] = {}
    """The image-text model's logit for each clause derived from `text`, from the longest to the shortest."""


def classify_subject(detections: Detections) -> Subject:
    if detections.get_detection_score("person") >= _MIN_SUBJECT_SCORE:
        return "people"
    return "animals" if detections.get_detection_score("animal") >= _MIN_SUBJECT_SCORE else "neither"


def list_unsupported_words(subject: Subject) -> list[str]:
    if subject == "people":
        return []
    person_classes = (object_class for object_class in OBJECT_CLASSES.values() if object_class.kind == "person")
    people = [word for object_class in person_classes for word in (object_class.name, *object_class.synonyms)]
    return [*people, "character"] if subject == "neither" else people


def has_complete_clause(text: str) -> bool:
    """Return whether the first clause of `text` has ended. A comma before any verb may only open a parenthetical."""
    boundary = _TRAILING_CLAUSE.search(_PREAMBLE.sub("", text.strip()))
    return bool(re.search(r"[a-z]{2}[.!?]$", text) or (boundary and _VERB.search(boundary.string[: boundary.start()])))


def find_confirmed_species(captions: Iterable[FrameCaption]) -> set[str]:
    """Return the animal classes on which the caption and the detector agree in at least one frame."""
    return {
        object_class.name
        for caption in captions
        for object_class, _ in find_mentions(caption.text)
        if object_class.kind == "animal"
        and caption.detections
        and caption.detections.get_detection_score(object_class.name) >= _MIN_SPECIES_SCORE
    } - {"animal"}


def extract_supported_clause(text: str, detections: Detections) -> str:
    """Return the first clause of `text` without subjective phrases and undetected objects. It can be empty."""
    return _truncate_unsupported(_extract_first_clause(_SUBJECTIVE_PHRASE.sub("", text)), detections)


def format_sentence(clause: str, detections: Detections, species: Collection[str] = ()) -> str | None:
    """Return `clause` as a sentence that names only animals of `species`, or None if it is too short."""
    text = clause.replace("character", "animal") if classify_subject(detections) == "animals" else clause
    text = _normalize_animal_names(_POSTURE.sub("", text), detections, species)
    text = re.sub(r"\b(a)n?(?= (\w))", _correct_article, text, flags=re.IGNORECASE)
    if len(text.split()) < 2 or not re.match(r"[^\W_]", text):
        return None
    if _VERB.search(re.split(r" (?:that|which|who) ", QUOTATION.sub("", text))[0]):
        return f"{text[0].upper()}{text[1:]}."
    return f"We see {text[0].lower()}{text[1:]}."


def _extract_first_clause(text: str) -> str:
    text = _PREAMBLE.sub("", " ".join(text.split()))
    text, *rest = re.split(r"[.!?](?=[\"']?(?: |$))", _PARENTHETICAL.sub("", text), maxsplit=1)
    ends = [match.start() for match in _TRAILING_CLAUSE.finditer(text) if len(text[: match.start()].split()) >= 2]
    if ends:
        text = text[: ends[0]]
        if _UNFINISHED_NOUN_PHRASE.search(text):
            # The comma is within a list of adjectives.
            text = truncate_at_last_connective(text)
    elif not rest and len(text.split()) > 12:
        # The token limit truncated the caption within a phrase.
        text = truncate_at_last_connective(text)
    text = _PARENTHESIS.sub("", text)
    unclosed = re.search(r"(?<!\w)['\"]", QUOTATION.sub("", text))
    return _LOCATION_NAME.sub("", text.rstrip(", ") + (unclosed[0] if unclosed else ""))


def truncate_at_last_connective(text: str) -> str:
    connectives = list(_CONNECTIVE.finditer(text))
    if not connectives:
        return ""
    prefix = text[: connectives[-1].start()]
    if connectives[-1][0] == " of" and _NOUN_REQUIRING_OF.search(prefix):
        return truncate_at_last_connective(prefix)
    return re.sub(r"(?: that| which)?(?: (?:is|are) \w+ed| (?:is|are|deep)|,)$", "", prefix)


def _truncate_unsupported(text: str, detections: Detections) -> str:
    """Truncate `text` before the first phrase that mentions an object scored below `_MIN_HINT_SCORE`."""
    for object_class, mention in find_mentions(text):
        query = object_class.kind if object_class.kind in ("person", "animal") else object_class.name
        if object_class.kind != "scenery" and detections.get_hint_score(query) < _MIN_HINT_SCORE:
            return truncate_at_last_connective(text[: mention.start()])
    return text


def _normalize_animal_names(text: str, detections: Detections, species: Collection[str]) -> str:
    """Replace each animal in `text` with a detected member of `species`, or with "bird" or "animal"."""
    detected_species = [name for name in sorted(species) if detections.get_detection_score(name) >= _MIN_SUBJECT_SCORE]
    if not detected_species and detections.get_detection_score("animal") >= _MIN_SUBJECT_SCORE:
        detected_species = [
            name
            for name in list_queries("animal")
            if name not in ("animal", *BIRDS) and detections.get_hint_score(name) >= _MIN_SPECIES_HINT_SCORE
        ]
    for object_class, mention in reversed(find_mentions(text)):
        if object_class.kind == "animal":
            is_bird = object_class.name in BIRDS and detections.get_detection_score("bird") >= _MIN_SUBJECT_SCORE
            name = object_class.name
            if name not in detected_species:
                fallback_name = "bird" if is_bird else "animal"
                name = max(detected_species, key=detections.get_detection_score, default=fallback_name)
            is_plural = mention[0].endswith("s") and mention[0] not in object_class.synonyms
            if not (is_plural and name == object_class.name):
                text = text[: mention.start()] + name + "s" * is_plural + text[mention.end() :]
    return text


def _correct_article(match: re.Match[str]) -> str:
    """Return "a" or "an" for the next word. Skip words with initial h or u, as in "an hour" and "a unit"."""
    next_letter = match[2].lower()
    return match[0] if next_letter in "hu" else match[1] + "n" * (next_letter in "aeio")
