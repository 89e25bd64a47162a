"""Runs Llama-like models without transformers, whose import takes longer than the rest of a hook."""

from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear, rms_norm, silu

from vulnscan.inference.model.attention import attend_packed, attend_padded
from vulnscan.inference.model.backbone import Backbone, Pool, check_layers
from vulnscan.inference.model.checkpoint import Checkpoint
from vulnscan.inference.model.device import Precision
from vulnscan.inference.model.int8_linear import Int8Linear
from vulnscan.inference.model.llama_config import LlamaConfig


class LlamaBackbone(Backbone):
    def __init__(
        self, directory: Path, config: LlamaConfig, layers: tuple[int, ...], precision: Precision, workers: Executor
    ) -> None:
        check_layers(directory, layers, config.layer_count)
        self.width, self.context = config.width, config.context
        self.uses_packing = precision.device.type == "cpu"
        self._config, self._selected_layers = config, layers
        self._device, self._dtype = precision.device, precision.dtype
        checkpoint = Checkpoint(directory)
        # Converted to `dtype` after the lookup, so that a CPU reads only the rows of the tokens that occur.
        # They have a mapping of their own, so that the other is released once the layers are converted.
        embeddings = Checkpoint(directory).read_weight("embed_tokens", config.vocabulary_size, config.width)
        self._embeddings = embeddings.to(self._device)
        self._layers = list(workers.map(lambda index: _Layer(checkpoint, index, config, precision), range(max(layers))))
        self._final_norm = _load_norm(checkpoint, "norm", config, precision)
        exponents = torch.arange(0, config.head_width, 2) / config.head_width
        self._frequencies = (1 / config.rope_theta**exponents).to(self._device)

    @torch.inference_mode()
    def run(self, inputs: dict[str, Any], pool: Pool) -> Tensor:
        token_ids = inputs["input_ids"].to(self._device)
        if self.uses_packing:
            positions, attend = inputs["position_ids"], partial(attend_packed, sequences=inputs["sequences"])
        else:
            positions, attend = torch.arange(token_ids.shape[1], device=self._device), partial(attend_padded)
        angles = positions[..., None, None] * self._frequencies
        cosines, sines = angles.cos().to(self._dtype).tile(2), angles.sin().to(self._dtype)
        states = self._embeddings[token_ids].to(self._dtype).mul_(self._config.embedding_scale)
        pooled = {}
        for index in range(len(self._layers) + 1):
            if index:
                states = self._layers[index - 1].run(states, cosines, sines, attend)
            if index == self._config.layer_count:  # as in transformers' `hidden_states`
                states = self._final_norm(states)
            if index in self._selected_layers:
                pooled[index] = pool(states.flatten(0, 1))
        return torch.stack([pooled[index] for index in self._selected_layers], dim=1).cpu()


class _Layer:
    def __init__(self, checkpoint: Checkpoint, index: int, config: LlamaConfig, precision: Precision) -> None:
        def load_linear(
            input_width: int, output_widths: dict[str, int], *, has_outliers: bool
        ) -> Callable[..., Tensor]:
            """Concatenates the projections named in `output_widths` into one product."""
            weight = torch.cat(
                [
                    checkpoint.read_weight(f"layers.{index}.{name}_proj", width, input_width).to(precision.device)
                    for name, width in output_widths.items()
                ]
            )
            if precision.uses_int8:
                return Int8Linear(weight, has_outliers=has_outliers)
            return partial(linear, weight=weight.to(precision.dtype))

        self._config = config
        width, mlp_width = config.width, config.mlp_width
        query_width, key_width = config.head_count * config.head_width, config.key_head_count * config.head_width
        self._attention_norm = _load_norm(checkpoint, f"layers.{index}.input_layernorm", config, precision)
        self._attention_input = load_linear(
            width, {"self_attn.q": query_width, "self_attn.k": key_width, "self_attn.v": key_width}, has_outliers=True
        )
        self._attention_output = load_linear(query_width, {"self_attn.o": width}, has_outliers=False)
        self._mlp_norm = _load_norm(checkpoint, f"layers.{index}.post_attention_layernorm", config, precision)
        self._mlp_input = load_linear(width, {"mlp.gate": mlp_width, "mlp.up": mlp_width}, has_outliers=False)
        self._mlp_output = load_linear(mlp_width, {"mlp.down": width}, has_outliers=True)

    def run(self, states: Tensor, cosines: Tensor, sines: Tensor, attend: Callable[..., Tensor]) -> Tensor:
        """`states` is [rows, tokens, width]."""
        config = self._config
        heads = self._attention_input(self._attention_norm(states)).unflatten(-1, (-1, config.head_width))
        rotated = _apply_rope(heads[:, :, : -config.key_head_count], cosines, sines)
        query, key = rotated.split([config.head_count, config.key_head_count], dim=2)
        attended = attend(query, key, heads[:, :, -config.key_head_count :], config.attention_scale)
        states = states.add(self._attention_output(attended), alpha=config.residual_scale)
        gate, up = self._mlp_input(self._mlp_norm(states)).chunk(2, dim=-1)
        return states.add_(self._mlp_output(silu(gate).mul_(up)), alpha=config.residual_scale)


def _load_norm(checkpoint: Checkpoint, name: str, config: LlamaConfig, precision: Precision) -> Callable[..., Tensor]:
    weight = checkpoint.read_weight(name, config.width).to(precision.device, precision.dtype)
    return partial(rms_norm, normalized_shape=[config.width], weight=weight, eps=config.norm_epsilon)


def _apply_rope(heads: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
    half = sines.shape[-1]
    rotated = heads * cosines
    rotated[..., :half].addcmul_(heads[..., half:], sines, value=-1)
    rotated[..., half:].addcmul_(heads[..., :half], sines)
    return rotated
