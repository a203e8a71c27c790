"""Scores the object classes in a frame with SigLIP or an open-vocabulary detector (OWL-ViT or OWLv2)."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForZeroShotObjectDetection, AutoProcessor

from generation.local.models.image_text import ImageTextModel, load_image_text_model
from generation.local.vision.frames import map_distinct_frames, read_frames
from generation.local.vision.object_classes import FACE, QUERIES, Detections
from generation.torch_runtime.loading import load_for_inference, report_load_errors

_MIN_RELATIVE_SCORE = 0.6
_MIN_STORED_SCORE = 0.01
_MIN_FACE_SCORE = 0.2


class OwlDetector:
    def __init__(self, model_name: str) -> None:
        with report_load_errors(model_name, "an OWL-ViT or OWLv2 detector"):
            self._model = load_for_inference(AutoModelForZeroShotObjectDetection, model_name)
            self._processor = AutoProcessor.from_pretrained(model_name)
            texts = self._processor.tokenizer(
                [f"a photo of a {query}" for query in QUERIES], padding=True, return_tensors="pt"
            )
            backbone = getattr(self._model, self._model.config.model_type)
            self._queries = backbone.get_text_features(**texts.to(self._model.device)).pooler_output[None]

    def detect_objects(self, frames: Sequence[Any]) -> list[Detections]:
        return list(map(self._run_model, frames))

    def _run_model(self, frame: Any) -> Detections:
        model = self._model
        pixels = self._processor.image_processor(frame, return_tensors="pt").pixel_values
        grid = model.image_embedder(pixels.to(model.device, model.dtype))[0]
        patches = grid.flatten(1, 2)
        scores = model.class_predictor(patches, self._queries)[0][0].float().sigmoid()
        dominant_scores = scores * (scores >= _MIN_RELATIVE_SCORE * scores.amax(1, keepdim=True))
        heights = model.box_predictor(patches, grid)[0, :, 3] * (
            dominant_scores[:, QUERIES.index(FACE)] >= _MIN_FACE_SCORE
        )
        return Detections(
            hints=_get_max_scores(scores),
            finds=_get_max_scores(dominant_scores),
            face_height=round(float(heights.max()), 3),
        )


def _get_max_scores(scores: Any) -> dict[str, float]:
    max_scores = zip(QUERIES, scores.amax(0).tolist(), strict=True)
    return {query: round(score, 3) for query, score in max_scores if score >= _MIN_STORED_SCORE}


@cache
def load_detector(model_name: str) -> OwlDetector | ImageTextModel:
    with report_load_errors(model_name, "a SigLIP, OWL-ViT or OWLv2 detector"):
        model_type = AutoConfig.from_pretrained(model_name).model_type
    return load_image_text_model(model_name) if model_type == "siglip" else OwlDetector(model_name)


@torch.inference_mode()
def detect_objects_in_frames(model_name: str, requests: Sequence[tuple[Path, Sequence[int]]]) -> list[list[Detections]]:
    """Return the detections for each of `requests`, which pair a proxy's path with seconds in it."""
    return map_distinct_frames(
        load_detector(model_name).detect_objects, [read_frames(*request) for request in requests]
    )
