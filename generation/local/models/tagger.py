"""Runs an audio tagger, in `transformers` or ONNX format, on half-overlapping windows of the whole track."""

import json
import warnings
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import batched, chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import snapshot_download
from transformers import AutoFeatureExtractor, AutoModelForAudioClassification
from transformers.models.auto.modeling_auto import MODEL_FOR_AUDIO_CLASSIFICATION_MAPPING_NAMES

from avdc_media.audio import read_audio
from avdc_media.types import SAMPLE_RATE
from generation.local.audio.segmentation import find_audible_range
from generation.local.audio.tag_events import TaggerPrediction
from generation.local.models.onnx_tagger import OnnxTagger, convert_logits, find_onnx_graph
from generation.roles import Span
from generation.torch_runtime.loading import get_batch_size, load_for_inference, report_load_errors

_MIN_STORED_PROBABILITY = 0.005
_MAX_STORED_CLASSES = 24
_WINDOW_SECONDS = 3
_AST_FRAMES_PER_SECOND = 100
_INT8_MODULES = (r"^audio_spectrogram_transformer\.",)


class TransformersTagger:
    window_samples = _WINDOW_SECONDS * SAMPLE_RATE

    def __init__(self, model_name: str) -> None:
        self._extractor = _load_extractor(model_name)
        self._model = load_for_inference(AutoModelForAudioClassification, model_name, _INT8_MODULES)
        self.class_names = [name for _, name in sorted(self._model.config.id2label.items())]
        if self._model.config.model_type == "audio-spectrogram-transformer":
            self._extractor.max_length = min(self._extractor.max_length, _WINDOW_SECONDS * _AST_FRAMES_PER_SECOND)
            self.window_samples = self._extractor.max_length * SAMPLE_RATE // _AST_FRAMES_PER_SECOND
            crop_position_embeddings(self._model, self._extractor.max_length)

    def predict_probabilities(self, windows: Any) -> Any:
        inputs = self._extractor(list(windows), sampling_rate=SAMPLE_RATE, return_tensors="pt")
        logits = self._model(**inputs.to(self._model.device, self._model.dtype)).logits
        return convert_logits(logits, self._model.config.problem_type)


def crop_position_embeddings(model: Any, frame_count: int) -> None:
    """Crop the position embeddings of the AST `model` to `frame_count` frames.

    Padding each window to 10 s would take 4 times as long.
    """
    embeddings, config = model.base_model.embeddings, model.config
    band_count, _ = embeddings.get_shape(config)
    config.max_length = frame_count
    special, patches = embeddings.position_embeddings[:, :2], embeddings.position_embeddings[:, 2:]
    cropped = patches.unflatten(1, (band_count, -1))[:, :, : embeddings.get_shape(config)[1]].flatten(1, 2)
    embeddings.position_embeddings = torch.nn.Parameter(torch.cat([special, cropped], 1), requires_grad=False)


def _load_extractor(model_name: str) -> Any:
    # AST's extractor warns of an empty mel filter, which the model was trained with.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        extractor = AutoFeatureExtractor.from_pretrained(model_name, trust_remote_code=False)
    if extractor.sampling_rate != SAMPLE_RATE:
        raise ValueError(f"its sampling_rate is {extractor.sampling_rate} Hz, but avhub requires {SAMPLE_RATE} Hz")
    return extractor


def _download_files(model_name: str, *patterns: str) -> Path:
    is_directory = Path(model_name).is_dir()
    return Path(model_name if is_directory else snapshot_download(model_name, allow_patterns=list(patterns)))


@cache
def _load_tagger(model_name: str) -> TransformersTagger | OnnxTagger:
    """Load `transformers` weights if they need no custom code, and otherwise an ONNX graph."""
    with report_load_errors(model_name, "an audio tagger"):
        directory = _download_files(model_name, "*.json", "*.csv")
        is_native = _is_native_architecture(directory / "config.json")
        if is_native and any(_download_files(model_name, "model.safetensors").glob("model.safetensors")):
            return TransformersTagger(model_name)
        graph_files = ("*.onnx", "*.onnx_data", "*.data") if not is_native else ("*model.onnx", "*model.onnx?data")
        if graph_path := find_onnx_graph(_download_files(model_name, *graph_files)):
            return OnnxTagger(directory, graph_path, _load_extractor(str(directory)) if is_native else None)
        if not is_native:
            raise ValueError("it has neither an ONNX file nor the config.json of a transformers audio classifier")
        return TransformersTagger(model_name)


def _is_native_architecture(config_path: Path) -> bool:
    try:
        return json.loads(config_path.read_bytes())["model_type"] in MODEL_FOR_AUDIO_CLASSIFICATION_MAPPING_NAMES
    except OSError, ValueError, LookupError, TypeError:
        return False


@torch.inference_mode()
def tag_sounds(model_name: str, requests: Sequence[tuple[Path, Span]]) -> list[list[TaggerPrediction]]:
    """Return a prediction for each audible hop of each request, which is an audio path and a span in it."""
    tagger = _load_tagger(model_name)
    hops = [list(_read_audible_hops(audio_path, span, tagger.window_samples)) for audio_path, span in requests]
    rows = chain.from_iterable(
        tagger.predict_probabilities(np.stack([window for _, window in batch]))
        for batch in batched(chain.from_iterable(hops), get_batch_size(4), strict=False)
    )
    return [[_build_prediction(span, next(rows), tagger.class_names) for span, _ in items] for items in hops]


def _read_audible_hops(audio_path: Path, span: Span, window_length: int) -> Iterator[tuple[Span, Any]]:
    """Yield the audible span of each hop in `span`, with the samples of the window that is centered on the hop."""
    samples, hop_length = read_audio(audio_path, *span), window_length // 2
    padded = np.pad(samples, (0, max(0, window_length - len(samples))))
    for offset in range(0, len(samples), hop_length):
        if audible_range := find_audible_range(samples[offset : offset + hop_length]):
            start, end = (round(span[0] + (offset + index) / SAMPLE_RATE, 2) for index in audible_range)
            window_start = np.clip(offset - hop_length // 2, 0, len(padded) - window_length)
            yield (start, end), padded[window_start : window_start + window_length]


def _build_prediction(span: Span, row: Any, class_names: Sequence[str]) -> TaggerPrediction:
    probabilities = {
        class_names[index]: round(float(row[index]), 3)
        for index in np.argsort(-row, kind="stable")[:_MAX_STORED_CLASSES]
        if row[index] >= _MIN_STORED_PROBABILITY
    }
    return TaggerPrediction(start=span[0], end=span[1], chances=probabilities)
