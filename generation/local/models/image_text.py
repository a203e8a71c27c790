"""Embeds frames and sentences with SigLIP, and scores the object classes from the same embeddings.

The encoder runs once per frame. Its pooling head then runs on the whole frame and on windows of patches, which finds
small objects that the embedding of the whole frame omits.
"""

import hashlib
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import batched, product
from typing import Any

import numpy as np
import torch
from huggingface_hub import cached_assets_path
from torch.nn.functional import normalize
from transformers import AutoProcessor, SiglipModel

from avdc_schema.support.hashing import compute_digest
from generation.local.vision.object_classes import BACKGROUND_QUERIES, QUERIES, SETTING_QUERIES, Detections
from generation.local.vision.region_scores import compute_detections
from generation.torch_runtime.loading import get_batch_size, load_for_inference, report_load_errors

_WINDOWS = ((3 / 7, 3), (2 / 7, 6))
"""Side of a window as a fraction of the frame, and the number of its positions along each axis."""
_MAX_CACHED_FRAMES = 512


class ImageTextModel:
    def __init__(self, model_name: str) -> None:
        self._cache: OrderedDict[bytes, Any] = OrderedDict()
        with report_load_errors(model_name, "a fixed-resolution SigLIP model"):
            self._model = load_for_inference(SiglipModel, model_name, int8_modules=["encoder.layers"])
            self._processor = AutoProcessor.from_pretrained(model_name)
        # The tokenizer keeps a second copy of its vocabulary, which takes 180 MB for SigLIP 2 and is not used again.
        for name in ("_vocab", "_merges"):
            vars(self._processor.tokenizer).pop(name, None)
        vision = self._model.config.vision_config
        self._window_masks = build_window_masks(vision.image_size // vision.patch_size).to(self._model.device)

    def embed_frames(self, frames: Sequence[Any]) -> list[Any]:
        """Return unit vectors (1 + window count, width) for each frame. Row 0 represents the whole frame."""
        keys = [hashlib.sha256(np.ascontiguousarray(frame)).digest() for frame in frames]
        new_frames = {key: frame for key, frame in zip(keys, frames, strict=True) if key not in self._cache}
        for batch in batched(new_frames, get_batch_size(4), strict=False):
            self._cache.update(zip(batch, self._encode_frames([new_frames[key] for key in batch]), strict=True))
        embeddings = [self._cache[key] for key in keys]
        while len(self._cache) > _MAX_CACHED_FRAMES:
            self._cache.popitem(last=False)
        return embeddings

    def _encode_frames(self, frames: Sequence[Any]) -> Any:
        model, head = self._model, self._model.vision_model.head
        pixels = self._processor.image_processor(frames, input_data_format="channels_last", return_tensors="pt")
        patches = model.vision_model(pixels.pixel_values.to(model.device, model.dtype)).last_hidden_state
        probes = head.probe.expand(len(frames), len(self._window_masks), -1)
        pooled = head.attention(probes, patches, patches, attn_mask=~self._window_masks, need_weights=False)[0]
        return normalize((pooled + head.mlp(head.layernorm(pooled))).float(), dim=-1).cpu().numpy()

    def embed_texts(self, texts: Sequence[str]) -> Any:
        """Return a unit vector for each of `texts`. SigLIP was trained on lowercase text, padded to full length."""
        length = self._model.config.text_config.max_position_embeddings
        tokens = self._processor.tokenizer(
            [text.lower() for text in texts], padding="max_length", truncation=True, max_length=length
        ).input_ids
        batches = torch.tensor(tokens, device=self._model.device).split(get_batch_size(16))
        embeddings = torch.cat([self._model.text_model(batch).pooler_output for batch in batches])
        return normalize(embeddings.float(), dim=-1).cpu().numpy()

    def compute_logits(self, frame_embeddings: Any, text_embeddings: Any) -> Any:
        scale, bias = float(self._model.logit_scale.exp()), float(self._model.logit_bias)
        return frame_embeddings @ text_embeddings.T * scale + bias

    @cached_property
    def _query_embeddings(self) -> Any:
        """The text embeddings of all queries.

        They are cached on disk, because computing them costs as much as embedding 60 frames. The cache key includes the
        first embedding, which identifies the weights.
        """
        texts = [f"a photo of a {query}." for query in (*QUERIES, *BACKGROUND_QUERIES, *SETTING_QUERIES)]
        key = compute_digest([texts, self.embed_texts(texts[:1]).round(3).tolist()])
        try:
            return np.load(cached_assets_path("avhub", "text-embeddings") / f"{key}.npy")
        except OSError, ValueError, EOFError:
            embeddings = self.embed_texts(texts)
        with suppress(OSError):  # the cache can be read-only
            np.save(cached_assets_path("avhub", "text-embeddings") / f"{key}.npy", embeddings)
        return embeddings

    def detect_objects(self, frames: Sequence[Any]) -> list[Detections]:
        return [self.score_objects([embedding]) for embedding in self.embed_frames(frames)]

    def score_objects(self, frame_embeddings: Sequence[Any]) -> Detections:
        """Return the median scores of the object classes over the frames with `frame_embeddings`."""
        return compute_detections(self.compute_logits(np.stack(frame_embeddings), self._query_embeddings))


def build_window_masks(grid_size: int) -> Any:
    """Return which of the `grid_size` x `grid_size` patches each window contains. The first is the whole frame."""
    masks = [torch.ones(grid_size, grid_size, dtype=torch.bool)]
    for fraction, position_count in _WINDOWS:
        side = max(1, round(fraction * grid_size))
        for top, left in product(np.linspace(0, grid_size - side, position_count).round().astype(int), repeat=2):
            masks.append(torch.zeros_like(masks[0]))
            masks[-1][top : top + side, left : left + side] = True
    return torch.stack(masks).flatten(1)


@cache
def load_image_text_model(model_name: str) -> ImageTextModel:
    return ImageTextModel(model_name)
