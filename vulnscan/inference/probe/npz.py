"""`probe.npz`, the published form of a linear probe: `w`, `b`, `layer` and `prob_threshold`."""

import io
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import torch
from numpy.typing import NDArray

from vulnscan.errors import VulnscanError
from vulnscan.inference.probe.last_token_heads import LinearHead

NPZ_FILE = "probe.npz"


@dataclass(frozen=True, slots=True)
class LinearProbe:
    w: NDArray[np.float32]
    b: float
    layer: int  # indexes transformers' `hidden_states`
    prob_threshold: float

    @classmethod
    def load(cls, path: Path) -> "LinearProbe":
        try:
            with np.load(path, allow_pickle=False) as arrays:
                scalars = [arrays[name].item() for name in ("b", "layer", "prob_threshold")]
                return cls(arrays["w"].astype(np.float32).ravel(), scalars[0], int(scalars[1]), scalars[2])
        except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
            raise VulnscanError(f"cannot read {path} ({error}); it needs w, b, layer and prob_threshold") from error

    def to_bytes(self) -> bytes:
        logit = torch.tensor(self.prob_threshold, dtype=torch.float64).logit().item()
        buffer = io.BytesIO()
        np.savez(buffer, w=self.w, b=self.b, layer=self.layer, prob_threshold=self.prob_threshold, threshold=logit)
        return buffer.getvalue()

    def build_head(self) -> LinearHead:
        head = LinearHead(len(self.w))
        head.load_state_dict({"0.weight": torch.from_numpy(self.w)[None], "0.bias": torch.tensor([self.b])})
        return head.eval()
