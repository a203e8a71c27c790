"""The shots in the responses of the viewer and the verifier: their validation and conversion."""

from collections.abc import Iterable, Sequence

from avdc_schema import Entity, Shot
from generation.roles import Span
from generation.stages.shared.modality_leaks import check_visual_only
from generation.stages.shared.responses import NonEmptyLine, TimedResponse, check_known_names, check_times
from generation.timeline.windows import Window

_HALF_FRAME_SECONDS = 0.5
"""Models receive one frame per second, so their times have this uncertainty."""


class ShotResponse(TimedResponse):
    text: NonEmptyLine
    entities: list[NonEmptyLine]

    def to_shot(self, shot_id: str, span: Span, entities: Iterable[Entity]) -> Shot:
        ids_by_name = {entity.name.casefold(): entity.id for entity in entities}
        entity_ids = list(dict.fromkeys(ids_by_name[name.casefold()] for name in self.entities))
        return Shot(id=shot_id, start=span[0], end=span[1], text=self.text, entities=entity_ids)


def check_shots(shots: Sequence[ShotResponse], window: Window, entity_names: Sequence[str]) -> None:
    check_times(shots, window)
    check_known_names("entity named", (name for shot in shots for name in shot.entities), entity_names)
    check_visual_only("A shot", (shot.text for shot in shots))


def filter_alignable_cuts(cuts: Iterable[float], spans: Sequence[Span]) -> list[float]:
    """Return the `cuts` with none of `spans` entirely within half a frame. Its aligned neighbor would overlap it."""
    return [
        cut
        for cut in cuts
        if not any(cut - _HALF_FRAME_SECONDS <= start < end <= cut + _HALF_FRAME_SECONDS for start, end in spans)
    ]


def align_span(span: Span, bounds: Span, cuts: Iterable[float]) -> Span:
    """Clamp `span` to `bounds`, and move each endpoint to a cut or bound that is at most half a frame away.

    A zero-length `span` is widened to one second. Endpoints that would move to the same cut are unchanged.
    """
    start, end = span if span[0] < span[1] else (span[0] - _HALF_FRAME_SECONDS, span[1] + _HALF_FRAME_SECONDS)
    start, end = (round(min(max(time, bounds[0]), bounds[1]), 3) for time in (start, end))
    edges = [*bounds, *(cut for cut in cuts if bounds[0] < cut < bounds[1])]

    def align_time(time: float) -> float:
        edge = min(edges, key=lambda edge: abs(edge - time))
        return round(edge, 3) if abs(edge - time) <= _HALF_FRAME_SECONDS else time

    aligned = align_time(start), align_time(end)
    return aligned if aligned[0] < aligned[1] else (start, end)
