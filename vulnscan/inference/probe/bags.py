"""A function as a sequence of lines, each with its activations and a few cheap features."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import accumulate
from math import log1p

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vulnscan.inference.model.extractor import Activations

FUNCTION_FEATURES = 6
LineStates = NDArray[np.floating]  # [lines, layers, width]


@dataclass(frozen=True)
class Bag:
    """One sequence, or several end to end."""

    states: Tensor  # [lines, inputs]
    features: Tensor  # [lines, features]
    sizes: Tensor  # [sequences]

    @classmethod
    def from_states(cls, states: LineStates, features: list[list[float]]) -> "Bag":
        return cls(
            torch.from_numpy(states).flatten(1),
            torch.from_numpy(np.array(features, np.float32)),
            torch.tensor([len(features)]),
        )

    @classmethod
    def join(cls, bags: Sequence["Bag"]) -> "Bag":
        return cls(*(torch.cat([getattr(bag, field.name) for bag in bags]) for field in fields(cls)))

    def to(self, device: torch.device) -> "Bag":
        return Bag(*(getattr(self, field.name).to(device) for field in fields(self)))

    @cached_property
    def segment_ids(self) -> Tensor:
        """For each line, the index of its sequence."""
        return torch.repeat_interleave(self.sizes, output_size=len(self.states))

    def compute_segment_sums(self, values: Tensor) -> Tensor:
        """From a value for each line to a sum for each sequence."""
        return values.new_zeros(len(self.sizes), *values.shape[1:]).index_add(0, self.segment_ids, values)

    def compute_segment_softmax(self, logits: Tensor) -> Tensor:
        """A softmax within each sequence."""
        weights = logits.clamp(-30, 30).exp()
        return weights / self.compute_segment_sums(weights)[self.segment_ids]

    def pool_by_attention(self, outputs: Tensor) -> Tensor:
        """Attention pooling: output 0 is each line's attention logit, which weights the mean of the other outputs."""
        return self.compute_segment_sums(self.compute_segment_softmax(outputs[..., :1]) * outputs[..., 1:])


def build_function_bag(text: str, states: LineStates) -> Bag:
    lines = text.split("\n")
    count = len(lines)
    depths = accumulate(lines, lambda depth, line: max(depth + line.count("{") - line.count("}"), 0), initial=0)
    features = [
        [index / count, index == 0, index == count - 1, log1p(count) - 3, log1p(len(line)) - 3, min(depth, 8) / 4]
        for index, (line, depth) in enumerate(zip(lines, depths, strict=False))
    ]
    return Bag.from_states(states, features)


def build_function_bags(texts: Iterable[str], activations: Iterable[Activations]) -> Bag:
    return Bag.join([build_function_bag(text, item.values) for text, item in zip(texts, activations, strict=True)])
