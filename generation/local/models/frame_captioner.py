"""Captions each keyframe in one sentence with a vision-language model.

Small models hallucinate people in empty landscapes when prompted for an action. So SigLIP runs first, and its
detections select the prompt and the banned tokens.
"""

from collections.abc import Sequence
from functools import cache
from itertools import batched
from typing import Any

import numpy as np
import torch
from torch.nn.functional import interpolate
from transformers import AutoModelForImageTextToText, AutoProcessor
from transformers.modeling_outputs import BaseModelOutputWithPooling

from generation.local.vision.caption_cleanup import (
    PROMPTS,
    Subject,
    has_complete_clause,
    list_unsupported_words,
)
from generation.torch_runtime.loading import get_batch_size, load_for_inference, report_load_errors

_MAX_NEW_TOKENS = 26
"""A small model's output after the first clause is mostly hallucinated, and is discarded."""
_INT8_MODULES = (r"vision_model\.encoder\..*(self_attn|fc1)",)


class CaptionLogitsProcessor:
    """Masks each row's `banned_tokens`, and forces end-of-sequence after the first clause."""

    def __init__(self, tokenizer: Any, banned_tokens: Sequence[list[int]]) -> None:
        self._tokenizer, self._banned_tokens = tokenizer, banned_tokens
        self._prompt_length: int | None = None

    def __call__(self, tokens: Any, scores: Any) -> Any:
        self._prompt_length = self._prompt_length or tokens.shape[1]
        for row, text in enumerate(self.decode_responses(tokens)):
            scores[row, self._banned_tokens[row]] = -torch.inf
            if has_complete_clause(text):
                scores[row] = -torch.inf
                scores[row, self._tokenizer.eos_token_id] = 0
        return scores

    def decode_responses(self, tokens: Any) -> list[str]:
        responses = tokens[:, self._prompt_length :].tolist()
        return [self._tokenizer.decode(response, skip_special_tokens=True) for response in responses]


class HalfHeightEncoder(torch.nn.Module):  # type: ignore[misc]
    """Runs SmolVLM's vision encoder on half of its patch rows, in under half the time.

    Its processor stretches a frame to a square, so the halved image has about the aspect ratio of a landscape video.
    Each output row is repeated, because the language model misreads any other number of image tokens.
    """

    def __init__(self, encoder: Any) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, pixel_values: Any, **_: Any) -> Any:
        embeddings, side = self.encoder.embeddings, self.encoder.embeddings.num_patches_per_side
        height, width = pixel_values.shape[2:]
        pixels = interpolate(pixel_values.float(), (height // 2, width), mode="bicubic", antialias=True)
        patches = embeddings.patch_embedding(pixels.to(pixel_values.dtype)).flatten(2).mT
        positions = embeddings.position_embedding.weight.view(side // 2, 2, side, -1).mean(1).flatten(0, 1)
        # One frame at a time, because a batch exceeds the CPU's cache.
        states = [self.encoder.encoder(inputs_embeds=row).last_hidden_state for row in (patches + positions).split(1)]
        rows = self.encoder.post_layernorm(torch.cat(states)).unflatten(1, (side // 2, side))
        return BaseModelOutputWithPooling(last_hidden_state=rows.repeat_interleave(2, 1).flatten(1, 2))


class FrameCaptioner:
    def __init__(self, model_name: str) -> None:
        with report_load_errors(model_name, "an image-text chat model"):
            self._model = load_for_inference(AutoModelForImageTextToText, model_name, _INT8_MODULES)
            self._processor = AutoProcessor.from_pretrained(model_name)
            self._prompts = {subject: self._render_chat_prompt(prompt) for subject, prompt in PROMPTS.items()}
        if self._model.config.model_type == "smolvlm" and self._model.device.type == "cpu":
            self._model.model.vision_model = HalfHeightEncoder(self._model.model.vision_model)
        self._processor.tokenizer.padding_side = "left"
        self._banned_tokens = {
            subject: self._get_single_token_ids(list_unsupported_words(subject)) for subject in PROMPTS
        }
        image_processor = self._processor.image_processor
        if getattr(image_processor, "do_image_splitting", False) and hasattr(image_processor, "max_image_size"):
            # Tiling upscales the frame fourfold and takes 17 forward passes, and the proxy has no extra detail.
            image_processor.do_image_splitting = False
            image_processor.size = type(image_processor.size)(**image_processor.max_image_size)

    def _render_chat_prompt(self, prompt: str) -> str:
        messages = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": prompt}]}]
        return str(self._processor.apply_chat_template(messages, add_generation_prompt=True))

    def _get_single_token_ids(self, words: list[str]) -> list[int]:
        spellings = [f" {spelling}" for word in words for spelling in (word, f"{word}s", word.capitalize())]
        encoded = (self._processor.tokenizer.encode(spelling, add_special_tokens=False) for spelling in spellings)
        return [tokens[0] for tokens in encoded if len(tokens) == 1]

    def caption_frames(self, frames: Sequence[Any], subjects: Sequence[Subject]) -> list[str]:
        """Return a caption for each of `frames`. A batch has one prompt, because padding would change the rounding."""
        captions: dict[int, str] = {}
        for prompt in dict.fromkeys(self._prompts.values()):
            indices = [index for index, subject in enumerate(subjects) if self._prompts[subject] == prompt]
            for batch in batched(indices, get_batch_size(8), strict=False):
                texts = self._generate_captions(
                    [frames[index] for index in batch], [subjects[index] for index in batch]
                )
                captions.update(zip(batch, texts, strict=True))
        return [captions[index] for index in range(len(frames))]

    def _generate_captions(self, frames: Sequence[Any], subjects: Sequence[Subject]) -> list[str]:
        tokenizer = self._processor.tokenizer
        inputs = self._processor(
            text=[self._prompts[subject] for subject in subjects],
            images=[[frame] for frame in frames],
            padding=True,
            return_tensors="pt",
        )
        logits_processor = CaptionLogitsProcessor(tokenizer, [self._banned_tokens[subject] for subject in subjects])
        tokens = self._model.generate(
            **inputs.to(self._model.device, self._model.dtype),
            max_new_tokens=_MAX_NEW_TOKENS,
            do_sample=False,
            num_beams=1,
            eos_token_id=[tokenizer.eos_token_id, *np.ravel(self._model.generation_config.eos_token_id or []).tolist()],
            logits_processor=[logits_processor],
        )
        return logits_processor.decode_responses(tokens)


@cache
def load_captioner(model_name: str) -> FrameCaptioner:
    return FrameCaptioner(model_name)
