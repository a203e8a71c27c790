"""Defines, validates and applies the corrections of a verifier to a timeline."""

import re
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from avdc_schema import Captions, Entity, Shot, TimedItem, Timeline, Utterance
from generation.chat.types import InvalidResponseError
from generation.roles import Span
from generation.stages.link import EntityLink, apply_links, check_links
from generation.stages.listen import SoundResponse
from generation.stages.shared.phrase_edits import PhraseEdit, apply_phrase_edits
from generation.stages.shared.responses import NonEmptyLine, ResponseModel, TimedResponse, check_ids, check_times
from generation.stages.shared.shot_responses import ShotResponse, align_span, check_shots, filter_alignable_cuts
from generation.stages.view import EntityResponse, UntimedSegmentResponse, check_descriptions, merge_entities
from generation.timeline.ids import get_next_id
from generation.timeline.shots import replace_shots
from generation.timeline.windows import Window
from generation.vocabulary.text import split_words


class UtteranceEdit(TimedResponse):
    id: str | None
    text: NonEmptyLine


class ShotEdit(ShotResponse):
    id: str | None


class TimeEdit(TimedResponse):
    id: str


# The response to an overridden prompt that does not ask for `edits`.
class RewritingResponse(ResponseModel, title="Verdict"):
    problems: list[NonEmptyLine]
    score: Annotated[int, Field(ge=1, le=5)]
    invented: list[str] = Field(default_factory=list)
    missed_sounds: list[SoundResponse] = Field(default_factory=list)
    retimed: list[TimeEdit] = Field(default_factory=list)
    speech: list[UtteranceEdit] = Field(default_factory=list)
    entities: list[EntityResponse] = Field(default_factory=list)
    links: list[EntityLink] = Field(default_factory=list)
    segments: list[UntimedSegmentResponse] = Field(default_factory=list)


class VerifierResponse(RewritingResponse):
    segments: SkipJsonSchema[list[UntimedSegmentResponse]] = Field(default_factory=list)
    shots: list[ShotEdit] = Field(default_factory=list)
    edits: list[PhraseEdit] = Field(default_factory=list)


def to_verifier_response(verdict: RewritingResponse) -> VerifierResponse:
    return VerifierResponse(**dict(verdict))


def check_verdict(window_timeline: Timeline, window: Window, response: RewritingResponse) -> None:
    """Validate `response` against `window_timeline`, which has only the speech, sounds and shots of `window`."""
    verdict = to_verifier_response(response)
    if verdict.score < 5 and not verdict.problems:
        raise InvalidResponseError("A score under 5 needs its reasons in `problems`.")
    if not window_timeline.has_audio and (verdict.missed_sounds or verdict.speech):
        raise InvalidResponseError("This video has no sound, so no speech or sound can be missing.")
    audio_ids = [item.id for item in (*window_timeline.speech, *window_timeline.sounds)]
    shot_ids = [shot.id for shot in window_timeline.shots]
    timed_ids = [*audio_ids, *shot_ids]
    # An entity that is not in this window may be in another.
    removable_ids = timed_ids if window.span else [*timed_ids, *(entity.id for entity in window_timeline.entities)]
    segments = window.filter_starting_items(window_timeline.segments)
    check_ids(verdict.invented, removable_ids)
    check_ids([edit.id for edit in verdict.retimed], timed_ids)
    check_ids([edit.id for edit in verdict.links], audio_ids)
    check_ids([edit.id for edit in verdict.shots if edit.id], shot_ids)
    check_ids([edit.id for edit in verdict.speech if edit.id], [item.id for item in window_timeline.speech])
    check_ids(
        [*(edit.id for edit in verdict.segments), *(edit.segment for edit in verdict.edits)],
        [segment.id for segment in segments],
    )
    check_times([*verdict.missed_sounds, *verdict.retimed, *verdict.speech], window)
    retained_entities = [entity for entity in window_timeline.entities if entity.id not in verdict.invented]
    check_links(verdict.links, retained_entities, [edit.name for edit in verdict.entities])
    check_descriptions(verdict.segments, verdict.entities, [entity.name for entity in retained_entities])
    visible_names = [entity.name for entity in retained_entities if entity.kind != "voice"]
    check_shots(verdict.shots, window, [*visible_names, *(edit.name for edit in verdict.entities)])
    corrected = apply_verifier_edits(window_timeline, verdict, window, ())
    for entity in window_timeline.entities:
        if entity.id in verdict.invented:
            _check_entity_unreferenced(entity.name, corrected)


def _check_entity_unreferenced(removed_name: str, timeline: Timeline) -> None:
    # A remaining entity's name can contain the removed one: "dog" and "dog walker".
    names = sorted([removed_name, *(entity.name for entity in timeline.entities)], key=len, reverse=True)
    pattern = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, names))})(?!\w)", re.IGNORECASE)
    texts = [(segment.id, segment.captions.visual or "") for segment in timeline.segments]
    texts += [(shot.id, shot.text) for shot in timeline.shots]
    texts += [(segment.id, event) for segment in timeline.segments for event in segment.visual_events]
    for item_id, text in texts:
        if removed_name.casefold() in map(str.casefold, pattern.findall(text)):
            raise InvalidResponseError(f"{removed_name!r} is invented, so correct {item_id}, which tells of it.")


def apply_verifier_edits(
    timeline: Timeline, verdict: VerifierResponse, window: Window, cuts: Sequence[float]
) -> Timeline:
    """Return `timeline` with every correction except `missed_sounds`, which a listener must confirm."""
    removed_ids = set(verdict.invented)
    times: dict[str | None, TimedResponse] = {
        item.id: item for edits in (verdict.retimed, verdict.speech) for item in edits
    }
    timeline = timeline.replace(entities=_apply_entity_edits(timeline, verdict))
    timeline = apply_phrase_edits(_apply_rewrites(timeline, verdict.segments), verdict.edits)
    shots = [
        shot.replace(entities=[entity_id for entity_id in shot.entities if entity_id not in removed_ids])
        for shot in _apply_shot_edits(timeline, verdict, window, cuts)
        if shot.id not in removed_ids
    ]
    speech = [
        _apply_time_edit(item, times.get(item.id), window)
        for item in _apply_speech_edits(timeline.speech, verdict, window)
    ]
    sounds = [_apply_time_edit(item, times.get(item.id), window) for item in timeline.sounds]
    timeline = replace_shots(timeline, shots).replace(
        entities=[entity for entity in timeline.entities if entity.id not in removed_ids],
        speech=[
            item.replace(speaker=None) if item.speaker in removed_ids else item
            for item in speech
            if item.id not in removed_ids
        ],
        sounds=[
            item.replace(source=None) if item.source in removed_ids else item
            for item in sounds
            if item.id not in removed_ids
        ],
    )
    return apply_links(timeline if timeline.speech else timeline.replace(language=None), verdict.links)


def _apply_rewrites(timeline: Timeline, rewrites: Sequence[UntimedSegmentResponse]) -> Timeline:
    """Replace the description and events of each rewritten segment, and keep the shots that are among its events."""
    rewrites_by_id, shots_by_segment = {item.id: item for item in rewrites}, timeline.group_shots_by_segment()
    removed_ids = {
        shot.id for item in rewrites for shot in shots_by_segment.get(item.id, ()) if shot.text not in item.events
    }
    timeline = replace_shots(timeline, (shot for shot in timeline.shots if shot.id not in removed_ids))
    segments = [
        segment.replace(visual_events=item.events, captions=Captions(visual=item.description))
        if (item := rewrites_by_id.get(segment.id))
        else segment
        for segment in timeline.segments
    ]
    return timeline.replace(segments=segments)


def _apply_shot_edits(
    timeline: Timeline, verdict: VerifierResponse, window: Window, cuts: Sequence[float]
) -> list[Shot]:
    shots = {shot.id: shot for shot in timeline.shots}
    edits: list[TimeEdit | ShotEdit] = [*verdict.retimed, *verdict.shots]
    spans = [window.to_video_span(edit.start, edit.end) for edit in edits]
    cuts = filter_alignable_cuts(cuts, [*spans, *((shot.start, shot.end) for shot in timeline.shots)])
    for edit, edit_span in zip(edits, spans, strict=True):
        span = align_span(edit_span, (window.start, window.end), cuts)
        if shot := shots.get(edit.id or ""):
            span = _keep_unverified_times(shot, span, window)
        if isinstance(edit, ShotEdit):
            shot_id = edit.id or get_next_id("shot", shots.values())
            shots[shot_id] = edit.to_shot(shot_id, span, timeline.entities)
        elif shot:
            shots[shot.id] = shot.replace(start=span[0], end=span[1])
    return list(shots.values())


def _apply_entity_edits(timeline: Timeline, verdict: VerifierResponse) -> list[Entity]:
    entity_edits = {edit.name.casefold(): edit for edit in verdict.entities}
    return [
        entity.replace(kind=edit.kind, description=edit.description)
        if (edit := entity_edits.get(entity.name.casefold()))
        else entity
        for entity in merge_entities(timeline.entities, verdict.entities)
    ]


def _apply_speech_edits(speech: list[Utterance], verdict: VerifierResponse, window: Window) -> list[Utterance]:
    edited_texts = {edit.id: edit.text for edit in verdict.speech}
    speech = [_replace_text(item, edited_texts.get(item.id, item.text)) for item in speech]
    for edit in verdict.speech:
        if not edit.id:
            start, end = window.to_video_span(edit.start, edit.end)
            speech.append(Utterance(id=get_next_id("speech", speech), start=start, end=end, text=edit.text))
    return speech


def _replace_text(utterance: Utterance, text: str) -> Utterance:
    """Return `utterance` with `text`. The transcriber's `confidence` is kept only if the words are unchanged."""
    has_same_words = split_words(text) == split_words(utterance.text)
    return utterance.replace(text=text, confidence=utterance.confidence if has_same_words else None)


def _apply_time_edit[Item: TimedItem](item: Item, times: TimedResponse | None, window: Window) -> Item:
    if times is None:
        return item
    start, end = _keep_unverified_times(item, window.to_video_span(times.start, times.end), window)
    return item.replace(start=start, end=end)


def _keep_unverified_times(item: TimedItem, span: Span, window: Window) -> Span:
    """Return `span`, except that an endpoint of `item` outside `window` was not verified, and is kept."""
    return item.start if item.start < window.start else span[0], item.end if item.end > window.end else span[1]
