"""Local viewer: captions each scene's keyframe, and retains the clauses that an image-text model confirms."""

from collections.abc import Sequence

from avdc_schema import Segment, Timeline
from generation.compose.captions import compose_visual_caption
from generation.local.base import BaseLocalModel, get_or_run_job, split_evenly
from generation.local.registry import IMAGE_TEXT_MODEL
from generation.local.vision.caption_check import choose_clause
from generation.local.vision.caption_cleanup import PROMPTS, FrameCaption, find_confirmed_species, format_sentence
from generation.local.vision.entities import find_entities, list_entity_ids
from generation.local.vision.frames import FRAMES_VERSION
from generation.local.vision.object_classes import OBJECT_CLASSES_VERSION, Detections
from generation.local.vision.scenes import split_at_cuts
from generation.roles import Span, ViewedShot, VisualAnalysis
from generation.runtime import RunContext, VisualInput
from generation.timeline.shots import replace_shots

_MAX_JOB_SECONDS = 120


class FrameViewer(BaseLocalModel):
    method = (9, PROMPTS, IMAGE_TEXT_MODEL, FRAMES_VERSION, OBJECT_CLASSES_VERSION)

    async def describe_video(self, run: RunContext, visual: VisualInput, spans: Sequence[Span]) -> VisualAnalysis:
        captions: list[FrameCaption] = []
        for start, end in split_evenly(spans[-1][1], _MAX_JOB_SECONDS):
            parts = split_at_cuts((start, end), visual.cuts)
            job = ("describer.describe", (self.model, IMAGE_TEXT_MODEL), (visual.path, parts), end - start)
            captions += await get_or_run_job(run, visual.video_id, [self.version, parts], list[FrameCaption], *job)
        return build_visual_analysis(spans, captions)


def build_visual_analysis(spans: Sequence[Span], captions: Sequence[FrameCaption]) -> VisualAnalysis:
    species = find_confirmed_species(captions)
    sentences: list[tuple[FrameCaption, str]] = []
    for caption in captions:
        if caption.detections is None:
            sentences.append((caption, caption.text))
        elif text := format_sentence(choose_clause(caption) or "", caption.detections, species):
            sentences.append((caption, text))
    sentences = _merge_continuations(sentences)
    entities = find_entities((text, caption.detections or Detections()) for caption, text in sentences)
    shots = [
        ViewedShot(
            id=f"shot{number}",
            start=caption.start,
            end=caption.end,
            text=text,
            entities=list_entity_ids(text, entities),
        )
        for number, (caption, text) in enumerate(sentences, 1)
    ]
    segments = [Segment(id=f"segment{number}", start=start, end=end) for number, (start, end) in enumerate(spans, 1)]
    timeline = Timeline(duration=spans[-1][1], has_audio=False, entities=entities, segments=segments)
    segments = [
        segment.replace(captions={"visual": compose_visual_caption(segment, shots)})
        for segment in replace_shots(timeline, shots).segments
    ]
    return VisualAnalysis(entities=entities, segments=segments, shots=shots)


def _merge_continuations(sentences: Sequence[tuple[FrameCaption, str]]) -> list[tuple[FrameCaption, str]]:
    """Merge adjacent shots with the same sentence, or with prefixes of one caption, under the shorter sentence."""
    merged: list[tuple[FrameCaption, str]] = []
    for caption, text in sentences:
        if (
            merged
            and merged[-1][0].end == caption.start
            and (merged[-1][1] == text or (caption.text and merged[-1][0].text == caption.text))
        ):
            merged[-1] = merged[-1][0].replace(end=caption.end), min(merged[-1][1], text, key=len)
        else:
            merged.append((caption, text))
    return merged
