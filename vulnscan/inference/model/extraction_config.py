"""The settings that map text to activations. Importable without torch."""

from dataclasses import dataclass
from typing import Literal

from vulnscan.syntax.canonical import MappedText, canonicalize, verbatim

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEFAULT_REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"

# Part of every cache key. Raise it when the same text would give other activations or scores.
EXTRACTOR_VERSION = 1

DEVICES = ("auto", "cpu", "cuda", "mps")

InputForm = Literal["canonical", "raw", "chat"]
Pooling = Literal["lines", "last"]


@dataclass(frozen=True, slots=True)
class ExtractionConfig:
    model: str  # a hub id or a directory
    revision: str | None
    layers: tuple[int, ...]  # indices into transformers' `hidden_states`
    input_form: InputForm
    pooling: Pooling
    window: int | None = None  # in tokens; None is the model's context

    def prepare(self, code: str) -> MappedText:
        """The text that is scored, stored and cached. The extractor adds the chat template, if any."""
        return canonicalize(code) if self.input_form == "canonical" else verbatim(code)
