"""The interface to inference. Importable without torch."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from vulnscan.inference.probe.prediction import Prediction, Query


class Predictor(Protocol):
    """Scores queries with one probe: in this process, on the warm server, or through the score cache."""

    def predict_batch(self, queries: Sequence[Query]) -> Iterator[Prediction]:
        """Yields one prediction for each query, in order."""
        ...
