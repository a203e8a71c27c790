"""Regenerates the model-written texts and questions that are withheld after review corrections.

The results are stored as `Rewrite` decisions, so undoing a correction restores the original text.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from avdc_schema import Captions, Question, Timeline
from avhub.corrections.apply import ReviewedAnnotation, build_reviewed_annotation
from avhub.corrections.decisions import Rewrite
from avhub.corrections.questions import compute_rewrite_basis
from avhub.corrections.texts import ReviewedText, format_text_id, get_texts, is_composed, set_texts
from avhub.project.project import Project
from avhub.project.video_selection import VideoSelection
from avhub.state.videos import ProjectVideo
from generation.chat.providers.base import get_public_name
from generation.chat.types import ChatModel
from generation.compose.captions import compose_captions
from generation.context import StageContext
from generation.questions.lint import check_duplicate
from generation.settings import COMPOSE, GenerationSettings
from generation.stages.audit import audit_segments
from generation.stages.caption import caption_segments, caption_video
from generation.stages.questions import generate_questions
from generation.stages.summarize import summarize_video
from generation.timeline.audio_profile import get_audio_profile


def select_videos_to_rewrite(
    project: Project, settings: GenerationSettings, selection: VideoSelection, queue: Sequence[ProjectVideo]
) -> list[ProjectVideo]:
    """Return the videos that a run with `selection` rewrites after it has annotated `queue`."""
    if settings.get_role_models()["writer"] == (COMPOSE,):
        return []
    pending_ids, named_videos = {video.id for video in queue}, selection.find_named_videos(project)
    videos = (
        video
        for video_id in project.decisions.list_corrected_video_ids()
        if video_id not in pending_ids
        and (not selection.is_pilot or video_id in named_videos)
        and (video := project.videos.get(video_id))
        and _has_rewritable_content(project, video_id)
    )
    return list(islice(videos, None if selection.limit is None else max(selection.limit - len(queue), 0)))


def _has_rewritable_content(project: Project, video_id: str) -> bool:
    """Return whether `video_id` has withheld content that the project's writer can replace."""
    reviewed = _load_reviewed_annotation(project, video_id)
    return bool(_list_outdated_texts(project, reviewed) or _count_outdated_questions(project, video_id, reviewed))


async def rewrite_withheld_content(project: Project, context: StageContext) -> None:
    """Store a `Rewrite` of each withheld text, and one of the withheld questions, of `context.video`."""
    video_id, writer = context.video.id, context.models.writer
    assert writer is not None
    model_name = get_public_name(project.settings.get_role_models()["writer"][0])
    reviewed = _load_reviewed_annotation(project, video_id)
    if outdated_texts := _list_outdated_texts(project, reviewed):
        texts = get_texts(await _rewrite_texts(context, writer, reviewed, {text.id for text in outdated_texts}))
        for text in outdated_texts:
            rewrite = Rewrite(reviewer=model_name, target=text.id, basis=text.rewrite_basis or "", text=texts[text.id])
            project.decisions.add_decision(video_id, rewrite)
        reviewed = _load_reviewed_annotation(project, video_id)
    if question_count := _count_outdated_questions(project, video_id, reviewed):
        questions = await _write_replacements(context, reviewed, question_count)
        basis = compute_rewrite_basis(reviewed.annotation)
        rewrite = Rewrite(reviewer=model_name, target="questions", basis=basis, questions=questions)
        project.decisions.add_decision(video_id, rewrite)


def _load_reviewed_annotation(project: Project, video_id: str) -> ReviewedAnnotation:
    annotation = project.annotations.get(video_id)
    assert annotation is not None
    return build_reviewed_annotation(annotation, project.decisions.list_decisions(video_id))


def _list_outdated_texts(project: Project, reviewed: ReviewedAnnotation) -> list[ReviewedText]:
    outputs = project.settings.outputs
    # The writer derives a joint caption from the timeline, which lacks what a reviewer wrote in the audio caption.
    edited_spans = [
        text.segment
        for text in reviewed.texts.values()
        if text.kind == "audio" and text.correction and text.correction.is_independent and text.segment
    ]
    return [
        text
        for text in reviewed.texts.values()
        if text.status == "withheld"
        and text.rewrite_basis
        and (outputs.script if text.kind == "summary" else outputs.captions)
        and not (text.kind == "joint" and text.segment in edited_spans)
    ]


def _count_outdated_questions(project: Project, video_id: str, reviewed: ReviewedAnnotation) -> int:
    annotation = reviewed.annotation
    basis = compute_rewrite_basis(annotation)
    if is_composed(annotation, "questions") or annotation.provenance.planted_sound:
        return 0
    if any(isinstance(item, Rewrite) and item.basis == basis for item in project.decisions.list_decisions(video_id)):
        return 0
    return min(sum(item.is_replaceable for item in reviewed.questions), project.settings.questions.per_video)


async def _rewrite_texts(
    context: StageContext, writer: ChatModel, reviewed: ReviewedAnnotation, outdated_ids: set[str]
) -> Timeline:
    """Regenerate the texts `outdated_ids` of `reviewed` in dependency order. Other texts are unchanged."""
    withheld_ids = {text.id for text in reviewed.texts.values() if text.status == "withheld"}
    timeline = Timeline(**{name: getattr(reviewed.annotation, name) for name in Timeline.model_fields})

    def copy_withheld_texts(source: Timeline, text_ids: set[str] = withheld_ids) -> Timeline:
        new_texts = {text_id: text for text_id, text in get_texts(source).items() if text_id in text_ids}
        return set_texts(timeline, get_texts(timeline) | new_texts)

    # The viewer generated the segments' visual captions from frames; derive them from the corrected shots instead.
    visual_ids = {format_text_id(segment, "visual") for segment in timeline.segments}
    timeline = copy_withheld_texts(compose_captions(timeline), visual_ids & withheld_ids)
    profile = await get_audio_profile(context.run, context.audio) if timeline.has_audio else None
    for window in context.get_segment_windows(timeline):
        segments = window.filter_starting_items(timeline.segments)
        if any(format_text_id(segment, kind) in outdated_ids for segment in segments for kind in ("audio", "joint")):
            timeline = copy_withheld_texts(await caption_segments(context, writer, timeline, window, profile))
        elif unaudited := [
            segment.replace(captions=Captions(visual=segment.captions.visual))
            for segment in segments
            if format_text_id(segment, "visual") in outdated_ids
        ]:
            audited = await audit_segments(context, writer, timeline, unaudited, "")
            texts = {format_text_id(segment, "visual"): segment.captions.visual for segment in audited}
            timeline = set_texts(timeline, get_texts(timeline) | texts)
    if any(format_text_id(None, kind) in outdated_ids for kind in ("audio", "visual", "joint")):
        timeline = copy_withheld_texts(await caption_video(context, writer, timeline, profile))
    if format_text_id(None, "summary") in outdated_ids:
        timeline = copy_withheld_texts(await summarize_video(context, timeline))
    return timeline


async def _write_replacements(context: StageContext, reviewed: ReviewedAnnotation, count: int) -> list[Question]:
    settings = context.settings.replace(questions=context.settings.questions.replace(per_video=count))
    is_verified = reviewed.annotation.quality.verification == "model_checked"
    result = await generate_questions(replace(context, settings=settings), reviewed.annotation, is_verified)
    other_questions = [item.question for item in reviewed.questions if not item.is_replaceable]
    return [question for question in result.kept if not check_duplicate(question, other_questions)]
