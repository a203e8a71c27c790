"""Runs Whisper's encoder and decoder layers directly.

`generate` cannot encode less than 30 seconds, score a list of captions in one pass, or compute word times without
slowing every decoding step. Each clip is encoded and attended to at its own length, so a batch needs no padding.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import torch
from torch.nn.functional import gelu, scaled_dot_product_attention
from transformers import AutoProcessor, WhisperForConditionalGeneration

from avdc_media.resampling import Samples
from avdc_media.types import SAMPLE_RATE
from generation.torch_runtime.loading import load_for_inference, report_load_errors

FRAMES_PER_SECOND = 50
"""Frame rate of the encoder's output."""
WINDOW_SECONDS = 30
_CANDIDATE_COUNT = 8

_FRAME_SAMPLES = SAMPLE_RATE // FRAMES_PER_SECOND
_DENSE_PADDING_FRAMES = 25
_PADDING_STRIDE = 11
"""After `_DENSE_PADDING_FRAMES` of padding, one frame represents this many in attention."""
_INT8_MODULES = (r"encoder\.layers", r"encoder_attn\.[kv]_proj")


@dataclass(frozen=True)
class EncodedAudio:
    """The cross-attention inputs of one clip, for each decoder layer, with shape (1, heads, frames, head width)."""

    keys: list[Any]
    values: list[Any]
    attention_bias: Any
    """The logarithm of the number of frames that each frame represents."""


@dataclass
class DecoderState:
    """The state of a batch in the decoder. Its dicts are indexed by layer."""

    audios: Sequence[EncodedAudio]
    keys: dict[int, Any] = field(default_factory=dict)
    values: dict[int, Any] = field(default_factory=dict)
    audio_queries: dict[int, Any] = field(default_factory=dict)
    """The cross-attention queries of the latest pass."""

    def select_rows(self, indices: list[int]) -> None:
        self.audios = [self.audios[index] for index in indices]
        index_tensor = torch.tensor(indices, device=self.keys[0].device)
        for tensors in (self.keys, self.values):
            tensors.update({layer: tensor[index_tensor] for layer, tensor in tensors.items()})


@dataclass(frozen=True)
class DecodedSequence:
    tokens: list[int] = field(default_factory=list)
    log_probs: list[float] = field(default_factory=list)
    candidates: list[list[tuple[int, float]]] = field(default_factory=list)
    """For each token, the most probable (token, probability) pairs of its decoding step, starting with itself."""
    alignment_queries: list[Any] = field(default_factory=list)
    """For each decoding step, the queries of the alignment heads. The step that ends the text has no token."""


class Whisper:
    def __init__(self, model_name: str) -> None:
        with report_load_errors(model_name, "a Whisper model"):
            self.model = load_for_inference(WhisperForConditionalGeneration, model_name, _INT8_MODULES)
            processor = AutoProcessor.from_pretrained(model_name)
        self.tokenizer, self._feature_extractor = processor.tokenizer, processor.feature_extractor
        self.config = self.model.generation_config
        self.languages: dict[str, int] = {
            token.strip("<|>"): token_id for token, token_id in (getattr(self.config, "lang_to_id", None) or {}).items()
        }
        """Empty for an English-only model."""
        layer_count = self.model.config.decoder_layers
        self.alignment_heads: list[tuple[int, int]] = getattr(self.config, "alignment_heads", None) or [
            (layer, head)
            for layer in range(layer_count // 2, layer_count)
            for head in range(self.model.config.decoder_attention_heads)
        ]

    def tokenize_text(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False))

    def decode_tokens(self, tokens: Sequence[int]) -> str:
        return str(self.tokenizer.decode(tokens, clean_up_tokenization_spaces=False))

    def get_prefix_tokens(self, language: str) -> list[int]:
        task = f"<|{language}|><|transcribe|>" if self.languages else ""
        return self.tokenize_text(f"<|startoftranscript|>{task}<|notimestamps|>")

    def to_tensor(self, values: Any) -> Any:
        return torch.tensor(values, device=self.model.device)

    def encode_audio(self, samples: Samples, seconds: float = WINDOW_SECONDS) -> EncodedAudio:
        """Encode `samples`, padded with silence to `seconds`.

        Truncated padding makes Whisper repeat itself. But padding frames differ only in their position, so a subset of
        them with higher attention weights has nearly the same effect, and the cost follows the length of `samples`.
        """
        encoder, device, dtype = self.model.model.encoder, self.model.device, self.model.dtype
        frame_count = round(seconds * FRAMES_PER_SECOND)
        sparse_count = max(0, frame_count - len(samples) // _FRAME_SAMPLES - _DENSE_PADDING_FRAMES) // _PADDING_STRIDE
        dense_count = frame_count - sparse_count * _PADDING_STRIDE
        mel = self._feature_extractor(
            samples, sampling_rate=SAMPLE_RATE, max_length=dense_count * _FRAME_SAMPLES, return_tensors="pt"
        ).input_features
        states = gelu(encoder.conv2(gelu(encoder.conv1(mel.to(device, dtype))))).mT
        # The last frame is affected by the zero padding of the convolutions.
        padding = states[:, -2:-1].expand(-1, sparse_count, -1)
        positions = encoder.embed_positions.weight[:frame_count]
        sparse_positions = positions[dense_count + _PADDING_STRIDE // 2 :: _PADDING_STRIDE]
        states = torch.cat([states, padding], 1) + torch.cat([positions[:dense_count], sparse_positions])
        frame_weights = states.new_ones(1, 1, 1, dense_count + sparse_count)
        frame_weights[..., dense_count:] = _PADDING_STRIDE
        bias = frame_weights.log()
        for layer in encoder.layers:
            states = layer(states, bias)
        states = encoder.layer_norm(states)
        attentions = [layer.encoder_attn for layer in self.model.model.decoder.layers]
        return EncodedAudio(
            [_split_heads(attention, attention.k_proj(states)).contiguous() for attention in attentions],
            [_split_heads(attention, attention.v_proj(states)).contiguous() for attention in attentions],
            bias,
        )

    def run_decoder(self, tokens: Any, state: DecoderState, positions: Any = None, mask: Any = None) -> Any:
        """Return the hidden states of `tokens` (rows, length), and append them to `state`.

        A `state` that is not empty takes one token per row. `positions` and `mask` replace the causal order.
        """
        decoder = self.model.model.decoder
        start, length = state.keys[0].shape[2] if state.keys else 0, tokens.shape[1]
        hidden = decoder.embed_tokens(tokens)
        hidden += decoder.embed_positions.weight[slice(start, start + length) if positions is None else positions]
        for index, layer in enumerate(decoder.layers):
            attention, normalized = layer.self_attn, layer.self_attn_layer_norm(hidden)
            for tensors, projection in ((state.keys, attention.k_proj), (state.values, attention.v_proj)):
                projected = _split_heads(attention, projection(normalized))
                tensors[index] = torch.cat([tensors[index], projected], 2) if start else projected
            queries = _split_heads(attention, attention.q_proj(normalized))
            outputs = scaled_dot_product_attention(
                queries, state.keys[index], state.values[index], mask, is_causal=mask is None and not start
            )
            hidden += attention.out_proj(outputs.transpose(1, 2).flatten(2))

            attention = layer.encoder_attn
            queries = _split_heads(attention, attention.q_proj(layer.encoder_attn_layer_norm(hidden)))
            state.audio_queries[index] = queries
            outputs = [
                scaled_dot_product_attention(row, audio.keys[index], audio.values[index], audio.attention_bias)
                for row, audio in zip(queries.split(1), state.audios, strict=True)
            ]
            hidden += attention.out_proj(torch.cat(outputs).transpose(1, 2).flatten(2))
            hidden += layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(hidden))))
        return decoder.layer_norm(hidden)

    def compute_logits(self, hidden: Any) -> Any:
        """Return the logits of `hidden` in float32, so that a second rounding does not affect near ties."""
        return self.model.proj_out(hidden).float()

    def compute_next_logits(self, audios: Sequence[EncodedAudio], prompt: list[int]) -> Any:
        """Return the logits of the token after `prompt`, for each of `audios`."""
        hidden = self.run_decoder(self.to_tensor([prompt] * len(audios)), DecoderState(audios))
        return self.compute_logits(hidden[:, -1])

    def decode_greedily(
        self,
        audios: Sequence[EncodedAudio],
        prompts: list[list[int]],
        max_new_tokens: int,
        suppressed_tokens: Sequence[int],
        should_stop: Callable[[list[int]], bool],
    ) -> list[DecodedSequence]:
        """Decode `prompts`, which must have equal length, greedily. Finished rows are removed from the batch."""
        eos_token_id, suppressed = self.tokenizer.eos_token_id, self.to_tensor(list(suppressed_tokens)).long()
        active = sequences = [DecodedSequence() for _ in prompts]
        input_ids, state = self.to_tensor(prompts), DecoderState(audios)
        for position in range(max_new_tokens):
            logits = self.compute_logits(self.run_decoder(input_ids, state)[:, -1])
            logits[:, eos_token_id + (position > 0) :] = -torch.inf
            top = logits.index_fill_(1, suppressed, -torch.inf).log_softmax(-1).topk(_CANDIDATE_COUNT)
            scores, next_tokens = top.values[:, 0], top.indices[:, 0]
            top_tokens, top_probabilities = top.indices.tolist(), top.values.exp().tolist()
            queries = torch.stack([state.audio_queries[layer][:, head, -1] for layer, head in self.alignment_heads], 1)
            indices = []
            for index, (token, score) in enumerate(zip(next_tokens.tolist(), scores.tolist(), strict=True)):
                sequence = active[index]
                sequence.alignment_queries.append(queries[index])
                if token != eos_token_id:
                    sequence.tokens.append(token)
                    sequence.log_probs.append(score)
                    sequence.candidates.append(list(zip(top_tokens[index], top_probabilities[index], strict=True)))
                    indices += [] if should_stop(sequence.tokens) else [index]
            if not indices:
                break
            if len(indices) < len(active):
                active, next_tokens = [active[index] for index in indices], next_tokens[indices]
                state.select_rows(indices)
            input_ids = next_tokens[:, None]
        return sequences


def _split_heads(attention: Any, projected: Any) -> Any:
    return projected.unflatten(-1, (attention.num_heads, -1)).transpose(1, 2)


@cache
def load_whisper(model_name: str) -> Whisper:
    return Whisper(model_name)
