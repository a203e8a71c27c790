"""The `view` stage: identifies the main entities, times the shots and describes each segment, without audio.

A chat model lists the entities before the segments in one response, so the list conditions the descriptions and the
frames are billed once. Each request includes the entities of the previous windows.
"""

from collections.abc import Sequence
from functools import partial
from typing import Literal

from pydantic import Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from avdc_schema import Captions, Entity, Segment, Shot, Timeline
from avdc_schema.timestamps import format_timestamp
from generation.chat.types import ChatModel, InvalidResponseError, Request
from generation.context import StageContext, log_stage_duration
from generation.roles import Span, Viewer, VisualAnalysis
from generation.stages.shared.modality_leaks import check_visual_only
from generation.stages.shared.responses import (
    NonEmptyLine,
    ResponseModel,
    check_id_permutation,
    check_known_names,
    requests_field,
)
from generation.stages.shared.shot_responses import ShotResponse, align_span, check_shots, filter_alignable_cuts
from generation.timeline.ids import assign_ids, get_next_id
from generation.timeline.rendering import render_entity
from generation.timeline.segmentation import segment_video
from generation.timeline.shots import replace_shots
from generation.timeline.windows import Window

_SEGMENT_TOLERANCE_SECONDS = 1.0
"""A shot that exceeds its segment by at most this much is clamped rather than rejected."""


class EntityResponse(ResponseModel):
    name: NonEmptyLine
    kind: Literal["person", "animal", "object"]
    description: NonEmptyLine


class UntimedSegmentResponse(ResponseModel):
    id: str
    entities: list[NonEmptyLine]
    description: NonEmptyLine
    events: list[NonEmptyLine]


# The response to an overridden prompt that does not ask for `shots`.
class UntimedViewingResponse(ResponseModel, title="Viewing"):
    entities: list[EntityResponse]
    segments: list[UntimedSegmentResponse]


class SegmentResponse(ResponseModel):
    id: str
    shots: list[ShotResponse]
    description: NonEmptyLine
    events: SkipJsonSchema[list[NonEmptyLine]] = Field(default_factory=list)

    @model_validator(mode="before")
    @classmethod
    def _accept_untimed_events(cls, fields: object) -> object:
        return {"shots": [], **fields} if isinstance(fields, dict) and "events" in fields else fields

    @property
    def entities(self) -> list[str]:
        return list(dict.fromkeys(name for shot in self.shots for name in shot.entities))


class ViewingResponse(ResponseModel, title="Viewing"):
    entities: list[EntityResponse]
    segments: list[SegmentResponse]


type _Response = ViewingResponse | UntimedViewingResponse


@log_stage_duration
async def describe_video(context: StageContext, timeline: Timeline) -> Timeline:
    model = context.models.viewer
    spans = segment_video(
        timeline.duration, context.video.visual.cuts, timeline.speech, context.settings.recipe.segment_seconds
    )
    if isinstance(model, ChatModel):
        timeline, shots = await _run_chat_viewer(context, model, timeline, spans)
    else:
        analysis = await _run_local_viewer(context, model, spans)
        shots = [Shot(**dict(shot)) for shot in analysis.shots]
        segments = [segment.replace(visual_events=[]) if shots else segment for segment in analysis.segments]
        timeline = timeline.replace(entities=analysis.entities, segments=segments)
    return replace_shots(timeline, assign_ids("shot", shots))


async def _run_local_viewer(context: StageContext, model: Viewer, spans: Sequence[Span]) -> VisualAnalysis:
    times = [(float(start), float(end)) for start, end in spans]
    return await context.get_or_compute(
        "view", model, times, VisualAnalysis, partial(model.describe_video, context.run, context.video.visual, spans)
    )


async def _run_chat_viewer(
    context: StageContext, model: ChatModel, timeline: Timeline, spans: Sequence[Span]
) -> tuple[Timeline, list[Shot]]:
    empty_segments = [
        Segment(id=f"segment{number}", start=start, end=end) for number, (start, end) in enumerate(spans, 1)
    ]
    entities: list[Entity] = []
    segments: list[Segment] = []
    shots: list[Shot] = []
    for window in context.get_segment_windows(timeline.replace(segments=empty_segments)):
        window_segments = window.filter_starting_items(empty_segments)
        cuts = [cut for cut in context.video.visual.cuts if window.start < cut < window.end]
        response = await model.generate_response(
            _build_request(context, window, window_segments, cuts, entities, segments[-1] if segments else None)
        )
        entities = merge_entities(entities, response.entities)
        descriptions = {description.id: description for description in response.segments}
        for segment in window_segments:
            description = descriptions[segment.id]
            shot_responses = description.shots if isinstance(description, SegmentResponse) else []
            events = [] if shot_responses else description.events
            segments.append(segment.replace(visual_events=events, captions=Captions(visual=description.description)))
            shot_spans = [window.to_video_span(shot.start, shot.end) for shot in shot_responses]
            alignable_cuts = filter_alignable_cuts(cuts, shot_spans)
            for shot, span in zip(shot_responses, shot_spans, strict=True):
                aligned_span = align_span(span, (segment.start, segment.end), alignable_cuts)
                _append_shot(shots, shot.to_shot("shot", aligned_span, entities))
    return timeline.replace(entities=entities, segments=segments), shots


def _append_shot(shots: list[Shot], shot: Shot) -> None:
    """Append `shot`, or extend the last of `shots` if `shot` continues it unchanged."""
    if shots and (shots[-1].end, shots[-1].text, shots[-1].entities) == (shot.start, shot.text, shot.entities):
        shots[-1] = shots[-1].replace(end=shot.end)
    else:
        shots.append(shot)


def merge_entities(entities: Sequence[Entity], new_entities: Sequence[EntityResponse]) -> list[Entity]:
    """Return `entities` plus those of `new_entities` whose names it does not contain."""
    entities_by_name = {entity.name.casefold(): entity for entity in entities}
    for new_entity in new_entities:
        entities_by_name.setdefault(
            new_entity.name.casefold(), Entity(id=get_next_id("entity", entities_by_name.values()), **dict(new_entity))
        )
    return list(entities_by_name.values())


def check_descriptions(
    segments: Sequence[SegmentResponse | UntimedSegmentResponse],
    new_entities: Sequence[EntityResponse],
    names: Sequence[str],
) -> None:
    check_visual_only("An entity's description", (entity.description for entity in new_entities))
    for segment in segments:
        check_known_names("entity named", segment.entities, [*names, *(entity.name for entity in new_entities)])
        check_visual_only(segment.id, [segment.description, *segment.events])
        if segment.entities and not any(name.casefold() in segment.description.casefold() for name in segment.entities):
            raise InvalidResponseError(
                f"The description of {segment.id} must use the listed names: {segment.entities}."
            )


def _build_request(
    context: StageContext,
    window: Window,
    segments: list[Segment],
    cuts: list[float],
    existing_entities: list[Entity],
    previous: Segment | None,
) -> Request[_Response]:
    task = context.render_prompt(
        "view",
        length=window.length,
        segments=[(segment.id, segment.start - window.start, segment.end - window.start) for segment in segments],
        cuts=[cut - window.start for cut in cuts],
        known=[render_entity(entity) for entity in existing_entities],
        previous=previous.captions.visual if previous else None,
    )
    is_timed = requests_field(task, "shots")
    shot_tokens = round(30 * window.length) + 60 * len(cuts) if is_timed else 0
    return Request(
        stage="view",
        video_id=context.video.id,
        visual=context.video.visual,
        span=window.span,
        task=task,
        response_type=ViewingResponse if is_timed else UntimedViewingResponse,
        check=partial(_check_response, window, segments, existing_entities),
        max_output_tokens=1000 + 400 * len(segments) + round(50 * window.length) + shot_tokens,
    )


def _check_response(
    window: Window, segments: list[Segment], existing_entities: list[Entity], response: _Response
) -> None:
    check_id_permutation([segment.id for segment in response.segments], [segment.id for segment in segments])
    if len({entity.name.casefold() for entity in response.entities}) < len(response.entities):
        raise InvalidResponseError("Two entities have the same name. Give each a name that tells it from the others.")
    names = [entity.name for entity in existing_entities]
    check_descriptions(response.segments, response.entities, names)
    if isinstance(response, ViewingResponse):
        segments_by_id = {segment.id: segment for segment in segments}
        for description in response.segments:
            check_shots(description.shots, window, [*names, *(entity.name for entity in response.entities)])
            _check_shots_within(segments_by_id[description.id], description, window)


def _check_shots_within(segment: Segment, description: SegmentResponse, window: Window) -> None:
    if not (description.shots or "events" in description.model_fields_set):
        raise InvalidResponseError(f"{segment.id} has no shots. Give at least one, even if nothing changes in it.")
    start, end = segment.start - window.start, segment.end - window.start
    for shot in description.shots:
        overlap = min(shot.end, end) - max(shot.start, start)
        excess = max(start - shot.start, shot.end - end)
        if overlap < 0 or (overlap == 0 and shot.start < shot.end) or excess > _SEGMENT_TOLERANCE_SECONDS:
            raise InvalidResponseError(
                f"The shot at {format_timestamp(shot.start)}-{format_timestamp(shot.end)} is not within {segment.id}, "
                f"{format_timestamp(start)}-{format_timestamp(end)}. Count from the start of the video."
            )
