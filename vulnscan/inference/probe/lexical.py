"""A linear model on the TF-IDF of hashed token 1- and 2-grams."""

import re
from zlib import crc32

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

_TOKEN = re.compile(rb"\w+|[-+<>=!&|:][-+<>=&|:]|\S")
_PAIR_MULTIPLIER = 0x9E3779B1


def hash_tokens(text: str) -> list[int]:
    return list(map(crc32, _TOKEN.findall(text.encode(errors="replace"))))


def count_ngrams(text: str, buckets: int) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """The buckets that the text's n-grams fall in, and their counts on a log scale."""
    tokens = np.array(hash_tokens(text), np.int64)
    pairs = ((tokens[:-1] >> 1) * _PAIR_MULTIPLIER >> 13) ^ tokens[1:]
    found, counts = np.unique(np.concatenate([tokens, pairs]) % buckets, return_counts=True)
    return found, 1 + np.log(counts, dtype=np.float32)


class LexicalModel(nn.Module):
    idf: Tensor
    weight: Tensor
    bias: Tensor

    def __init__(self, buckets: int) -> None:
        super().__init__()
        self.register_buffer("idf", torch.zeros(buckets))
        self.register_buffer("weight", torch.zeros(buckets))
        self.register_buffer("bias", torch.zeros(()))

    def compute_logit(self, text: str) -> float:
        found, counts = count_ngrams(text, len(self.idf))
        values = counts * self.idf.numpy()[found]
        return float(
            (values * self.weight.numpy()[found]).sum() / (np.sqrt((values**2).sum()) + 1e-9) + self.bias.item()
        )
