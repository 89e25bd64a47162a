"""Causal grouped-query attention.

`query`, `key` and `value` are [rows, tokens, heads, head width], and the result is [rows, tokens, width].
"""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import pad, scaled_dot_product_attention

BLOCK = 64
# Not cuDNN, which builds an execution plan for each new input shape.
_CUDA_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class PackedSequence(NamedTuple):
    start: int
    length: int
    prefix: slice  # the tokens of another sequence that precede this one's: whole blocks, or none


def select_attention_backends(device: torch.device) -> AbstractContextManager[object]:
    return sdpa_kernel(_CUDA_BACKENDS) if device.type == "cuda" else nullcontext()


def attend_padded(query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    """One sequence in each row."""
    # `enable_gqa` would exclude the memory-efficient kernel, the only fused one for fp32.
    key, value = (heads.repeat_interleave(query.shape[2] // heads.shape[2], dim=2) for heads in (key, value))
    query, key, value = (heads.transpose(1, 2) for heads in (query, key, value))
    return scaled_dot_product_attention(query, key, value, is_causal=True, scale=scale).transpose(1, 2).flatten(2)


def attend_packed(query: Tensor, key: Tensor, value: Tensor, scale: float, sequences: list[PackedSequence]) -> Tensor:
    """Sequences end to end in one row.

    On a CPU, `bmm` blocks are about three times as fast as torch's flash kernel. They have few distinct shapes,
    which matters because oneDNN keeps a compiled kernel in memory for every shape it meets.
    """
    _, tokens, key_heads, width = key.shape
    group = query.shape[2] // key_heads
    # The heads that share a key become extra rows of one product, so keys are never repeated.
    # The extra block lets the last sequence's last block run past the end.
    queries = query.new_zeros(key_heads, tokens + BLOCK, group, width)
    torch.mul(query[0].unflatten(1, (key_heads, group)).transpose(0, 1), scale, out=queries[:, :tokens])
    keys, values = (pad(heads[0].transpose(0, 1), (0, 0, 0, BLOCK)) for heads in (key, value))
    causal_mask = _build_causal_mask(group, query.dtype)
    output = torch.zeros_like(queries)
    for start, length, prefix in sequences:
        for block in range(start, start + length, BLOCK):
            # A last block runs on into the next sequence. Causality hides those tokens from this
            # sequence's, and their own results are overwritten in their turn.
            end = block + BLOCK
            visible_keys, visible_values = (
                torch.cat([heads[:, prefix], heads[:, start:end]], dim=1) for heads in (keys, values)
            )
            scores = torch.bmm(queries[:, block:end].flatten(1, 2).contiguous(), visible_keys.mT)
            scores[..., -BLOCK:] += causal_mask
            output[:, block:end] = torch.bmm(scores.softmax(-1), visible_values).unflatten(1, (BLOCK, group))
    return output[:, :tokens].transpose(0, 1).reshape(1, tokens, -1)


def round_up_to_block(length: int) -> int:
    return -(-length // BLOCK) * BLOCK


@cache
def _build_causal_mask(group: int, dtype: torch.dtype) -> Tensor:
    return torch.full((BLOCK, BLOCK), -torch.inf, dtype=dtype).triu(1).repeat_interleave(group, 0)
