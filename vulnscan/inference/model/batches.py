"""Groups windows into batches by token budget, and collates each batch into the model's input."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from vulnscan.inference.model.attention import BLOCK, PackedSequence, round_up_to_block
from vulnscan.inference.model.windows import NOT_POOLED, Window

MAX_PADDING_TOKENS = 2048  # in one batch, beyond the rounding of each window to a block
_NO_PREFIX = slice(0, 0)


@dataclass(frozen=True, slots=True)
class Batch:
    inputs: dict[str, Any]
    pooled_tokens: torch.Tensor  # indices into the flattened input
    rows: torch.Tensor  # the output row of each of `pooled_tokens`
    row_count: int


def group_windows(windows: list[Window], max_tokens: int, *, packed: bool) -> list[list[Window]]:
    """Longest first: padding stays small, and the slowest batch is not the last to start."""
    units = _pair_by_prefix(windows) if packed else [[window] for window in windows]
    groups: list[list[Window]] = []
    token_count, padding_count = max_tokens, 0
    for length, unit in sorted(((_count_packed_tokens(unit), unit) for unit in units), key=lambda item: -item[0]):
        cost = length if packed or not groups else len(groups[-1][0].token_ids)
        padding_count += round_up_to_block(cost) - round_up_to_block(length)
        if token_count + cost > max_tokens or padding_count > MAX_PADDING_TOKENS:
            groups.append([])
            token_count, padding_count, cost = 0, 0, length
        groups[-1] += unit
        token_count += cost
    return groups


def collate_windows(windows: list[Window], *, packed: bool) -> Batch:
    """End to end in one row, or one to a row. Padding on the right needs no mask in a causal model."""
    if packed:
        sequences = _pack_windows(windows)
        shape = (1, round_up_to_block(sum(sequence.length for sequence in sequences)))
    else:
        lengths = [len(window.token_ids) for window in windows]
        shape = (len(windows), round_up_to_block(max(lengths)))
        sequences = [PackedSequence(index * shape[1], length, _NO_PREFIX) for index, length in enumerate(lengths)]
    ids, positions = np.zeros((2, shape[0] * shape[1]), dtype=np.int64)
    pooled_tokens, rows, row_count = [], [], 0
    for window, (start, length, prefix) in zip(windows, sequences, strict=True):
        indices = np.concatenate([np.arange(prefix.start, prefix.stop), np.arange(start, start + length)])
        ids[indices], positions[indices] = window.token_ids, np.arange(len(indices))
        is_pooled = window.rows != NOT_POOLED
        pooled_tokens.append(indices[is_pooled])
        rows.append(window.rows[is_pooled] + row_count)
        row_count += window.row_count
    inputs: dict[str, Any] = {"input_ids": torch.from_numpy(ids.reshape(shape))}
    if packed:
        inputs |= {"position_ids": torch.from_numpy(positions.reshape(shape)), "sequences": sequences}
    return Batch(
        inputs, torch.from_numpy(np.concatenate(pooled_tokens)), torch.from_numpy(np.concatenate(rows)), row_count
    )


def _pair_by_prefix(windows: list[Window]) -> list[list[Window]]:
    """Pairs the windows that start with the same block, as the two versions of a function do."""
    units: list[list[Window]] = []
    unpaired: dict[bytes, list[Window]] = {}
    for window in windows:
        first_block = window.token_ids[:BLOCK].tobytes()
        if len(window.token_ids) >= BLOCK and first_block in unpaired:
            unpaired.pop(first_block).append(window)
        else:
            unpaired[first_block] = [window]
            units.append(unpaired[first_block])
    return units


def _pack_windows(windows: list[Window]) -> list[PackedSequence]:
    """The blocks that a window shares with the one before it are computed once."""
    sequences = [PackedSequence(0, len(windows[0].token_ids), _NO_PREFIX)]
    for previous, window in pairwise(windows):
        start, length, prefix = sequences[-1]
        shared_count = _count_shared_tokens(previous, window) if prefix == _NO_PREFIX else 0
        prefix = slice(start, start + shared_count) if shared_count else _NO_PREFIX
        sequences.append(PackedSequence(start + length, len(window.token_ids) - shared_count, prefix))
    return sequences


def _count_packed_tokens(windows: list[Window]) -> int:
    return sum(sequence.length for sequence in _pack_windows(windows))


def _count_shared_tokens(first: Window, second: Window) -> int:
    length = min(len(first.token_ids), len(second.token_ids))
    differences = np.flatnonzero(first.token_ids[:length] != second.token_ids[:length])
    return int(differences[0] if len(differences) else length) // BLOCK * BLOCK
