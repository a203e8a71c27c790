"""The object classes that the detector is queried for, and their synonyms in captions.

A `person`, `animal` or `object` can be an entity. A `prop` is only verified, as is every sound source that
`things.csv` does not list. `scenery` marks classes that object detectors detect poorly.
"""

import csv
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from importlib.resources import files

from avdc_schema.base import Model
from avdc_schema.support.hashing import compute_digest
from generation.vocabulary.sounds import SOUNDS

FACE, CROWD = "human face", "large crowd"
BIRDS = ("bird", "chicken", "rooster", "turkey", "duck", "goose", "pigeon", "crow", "owl", "seagull")
QUOTATION = re.compile(r"\"[^\"]*\"|(?<!\w)'[^']*'")
_MENTION_TEMPLATE = (
    r"(?<!teddy )(?<!hot )(?<!computer ){}(?! (?:cursor|pointer|pad|icon|logo|bowl|symbol|track|station))"
)


@dataclass(frozen=True)
class ObjectClass:
    name: str
    kind: str
    synonyms: tuple[str, ...] = ()

    @property
    def pattern(self) -> str:
        return rf"\b(?:{'|'.join(sorted((self.name, *self.synonyms), key=len, reverse=True))})(?:e?s)?\b"

    def is_named_in(self, text: str) -> bool:
        return bool(re.search(self.pattern, text, re.IGNORECASE))


def _read_object_classes() -> dict[str, ObjectClass]:
    rows = csv.DictReader(files("generation.local").joinpath("things.csv").read_text("utf-8").splitlines())
    listed = [ObjectClass(row["name"], row["kind"], tuple(filter(None, row["synonyms"].split(";")))) for row in rows]
    sources = [ObjectClass(source, "prop") for sound in SOUNDS.values() for source in sound.sources]
    return {object_class.name: object_class for object_class in (*sources, *listed)}


OBJECT_CLASSES = _read_object_classes()
QUERIES = (FACE, CROWD, *sorted(OBJECT_CLASSES))
BACKGROUND_QUERIES = tuple(
    query
    for query in re.split(
        ", ",
        "wall, floor, sky, grass, road, room, building, plain background, text, logo, blur, darkness, furniture, "
        "rock, landscape, pattern, plant, diagram, hand, clothing, food, machinery",
    )
    if query not in OBJECT_CLASSES
)
"""Negative queries in the softmax with `QUERIES`, so that a region without an object is assigned no class."""
SETTINGS = tuple(
    re.split(
        ", ",
        "forest, meadow, field, mountain, river, lake, beach, desert, cave, garden, street, highway, harbor, bridge, "
        "stadium, farm, airport, kitchen, bathroom, bedroom, living room, office, classroom, library, hallway, "
        "restaurant, shop, gym, stage, church, hospital, swimming pool",
    )
)
SETTING_QUERIES = (
    *SETTINGS,
    *re.split(
        ", ",
        "plain background, diagram, logo, text, blur, darkness, close-up, sky, room, animal, person, machine, factory",
    ),
)
"""The queries of a separate softmax on the whole frame. Those after `SETTINGS` are negative."""
OBJECT_CLASSES_VERSION = compute_digest([list(OBJECT_CLASSES.values()), QUERIES, BACKGROUND_QUERIES, SETTING_QUERIES])


def find_mentions(text: str) -> list[tuple[ObjectClass, re.Match[str]]]:
    """Return the class mentions in `text` in order, ignoring quotations and capitalized words (proper names)."""
    unquoted = QUOTATION.sub(lambda match: " " * len(match[0]), text)
    matches = [
        (object_class, mention)
        for object_class in OBJECT_CLASSES.values()
        for mention in re.finditer(_MENTION_TEMPLATE.format(object_class.pattern), unquoted)
    ]
    mentions: list[tuple[ObjectClass, re.Match[str]]] = []
    for object_class, mention in sorted(matches, key=lambda pair: (pair[1].start(), -pair[1].end())):
        # Keep the longest of overlapping matches: "fire truck" does not also match "fire" or "truck".
        if not mentions or mention.start() >= mentions[-1][1].end():
            mentions.append((object_class, mention))
    return mentions


class Detections(Model):
    """The detector's scores for one frame."""

    hints: dict[str, float] = {}
    """Maximum score of each class over all boxes. A low score indicates absence."""
    finds: dict[str, float] = {}
    """Maximum score over the boxes where no other class scores much higher. A high score indicates presence."""
    face_height: float = 0
    """Height of the largest face, as a fraction of the frame height."""
    person_area: float = 0
    """Fraction of the frame that people cover, except crowds, from a model that does not locate faces."""
    setting: str | None = None
    """The member of `SETTINGS` that the whole frame shows, if one is more probable than all alternatives together."""

    def get_hint_score(self, name: str) -> float:
        return max(self.hints.get(query, 0) for query in list_queries(name))

    def get_detection_score(self, name: str) -> float:
        return max(self.finds.get(query, 0) for query in list_queries(name))


def filter_most_specific(names: Collection[str]) -> list[str]:
    """Return the `names` whose class includes no other member of `names`: "dog" takes precedence over "animal"."""
    return [name for name in names if (set(list_queries(name)) - {name}).isdisjoint(names)]


def list_queries(name: str) -> Iterator[str]:
    """Yield the queries whose detection implies the class `name`."""
    yield name
    if name in ("person", "group of people"):
        yield from (FACE, CROWD)
        yield from (object_class.name for object_class in OBJECT_CLASSES.values() if object_class.kind == "person")
    elif name == "animal":
        yield from (object_class.name for object_class in OBJECT_CLASSES.values() if object_class.kind == "animal")
    elif name == "bird":
        yield from BIRDS
    elif name == "chicken":
        yield "rooster"
    elif name == "water":
        yield from ("sea", "river", "waterfall")
    elif name == "vehicle":
        yield from ("car", "truck", "bus", "motorcycle", "train", "airplane", "helicopter", "boat")
