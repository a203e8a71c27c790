"""The viewer's job: embeds the frames, finds the scenes, captions their keyframes and scores the captions."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from generation.local.models.frame_captioner import load_captioner
from generation.local.models.image_text import ImageTextModel, load_image_text_model
from generation.local.models.screen_text import read_screen_text
from generation.local.vision.caption_check import list_candidate_clauses
from generation.local.vision.caption_cleanup import FrameCaption, classify_subject
from generation.local.vision.frames import get_blank_color, get_integer_seconds, read_frames
from generation.local.vision.object_classes import Detections
from generation.local.vision.scenes import choose_caption_sources, embed_seconds, find_scenes
from generation.roles import Span


@dataclass(eq=False)
class _SceneDraft:
    span: Span
    keyframe: Any
    embeddings: Any
    """One row for each frame of the scene."""
    detections: Detections | None
    """None for a blank scene."""
    text: str = ""
    source: _SceneDraft | None = field(default=None, repr=False)
    """The draft whose caption this one uses."""


@torch.inference_mode()
def caption_scenes(
    model_name: str, checker_name: str, requests: Sequence[tuple[Path, Sequence[Span]]]
) -> list[list[FrameCaption]]:
    """Return the scored captions for each of `requests`, which pair a proxy's path with spans that contain no cut."""
    checker = load_image_text_model(checker_name)
    videos = _draft_videos(checker, requests)
    drafts = [draft for video in videos for draft in video]
    if sources := [draft for draft in drafts if draft.source is draft]:
        subjects = [classify_subject(draft.detections or Detections()) for draft in sources]
        texts = load_captioner(model_name).caption_frames([draft.keyframe for draft in sources], subjects)
        for draft, text in zip(sources, texts, strict=True):
            draft.text = text
    clauses = {
        draft: list_candidate_clauses(draft.source.text, draft.detections, partial(read_screen_text, draft.keyframe))
        for draft in drafts
        if draft.source and draft.detections
    }
    texts = list(dict.fromkeys(clause for candidates in clauses.values() for clause in candidates))
    text_embeddings = dict(zip(texts, checker.embed_texts(texts) if texts else (), strict=True))

    def build_caption(draft: _SceneDraft) -> FrameCaption:
        scores = {
            clause: round(float(np.median(checker.compute_logits(draft.embeddings, text_embeddings[clause]))), 2)
            for clause in clauses.get(draft, ())
        }
        start, end = draft.span
        text = (draft.source or draft).text
        return FrameCaption(start=start, end=end, text=text, detections=draft.detections, scores=scores)

    return [list(map(build_caption, video)) for video in videos]


def _draft_videos(checker: ImageTextModel, requests: Sequence[tuple[Path, Sequence[Span]]]) -> list[list[_SceneDraft]]:
    """Return the scenes of each of `requests`. Only their keyframes stay in memory."""
    videos = [
        (spans, read_frames(path, [second for span in spans for second in get_integer_seconds(span)]))
        for path, spans in requests
    ]
    return [
        _draft_scenes(checker, spans, frames, embeddings) if spans else []
        for (spans, frames), embeddings in zip(videos, embed_seconds(checker.embed_frames, videos), strict=True)
    ]


def _draft_scenes(
    checker: ImageTextModel, spans: Sequence[Span], frames: Sequence[Any], region_embeddings: Sequence[Any]
) -> list[_SceneDraft]:
    embeddings = np.stack([regions[0] for regions in region_embeddings])
    drafts = {}
    for scene in find_scenes(spans, embeddings):
        keyframe, indices = frames[scene.keyframe_index], scene.frame_indices
        color = get_blank_color(keyframe)
        detections = None if color else checker.score_objects([region_embeddings[index] for index in indices])
        text = f"The screen is {color}." if color else ""
        drafts[scene] = _SceneDraft((scene.start, scene.end), keyframe, embeddings[indices], detections, text)
    visible_scenes = [scene for scene, draft in drafts.items() if draft.detections is not None]
    for scene, source in choose_caption_sources(visible_scenes, embeddings).items():
        drafts[scene].source = drafts[source]
    return list(drafts.values())
