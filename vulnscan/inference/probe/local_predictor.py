"""Runs a probe: the model, then the head."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

import torch

from vulnscan.errors import VulnscanError
from vulnscan.inference.model.extractor import Activations, Extractor
from vulnscan.inference.predictor import Predictor
from vulnscan.inference.probe.edit_bags import truncate_before
from vulnscan.inference.probe.lines_head import LinesHead
from vulnscan.inference.probe.metadata import Probe
from vulnscan.inference.probe.prediction import Prediction, Query
from vulnscan.inference.probe.query_activations import batch_activations, get_query_texts
from vulnscan.inference.probe.weights import load_head


class LocalPredictor(Predictor):
    def __init__(self, probe: Probe, device: str, dtype: torch.dtype | None = None) -> None:
        self._probe = probe
        self._prefetched: dict[str, Activations] = {}
        self._head = load_head(probe)
        self._extractor = Extractor(probe.metadata.extraction_config, device, dtype)
        self._head.move_to_device(self._extractor.device)
        self.precision = self._extractor.precision
        if self._extractor.width != probe.metadata.head["width"]:
            raise VulnscanError(
                f"the probe in {probe.weights.parent} was trained on a model of width {probe.metadata.head['width']}, "
                f"and {probe.metadata.extraction_config.model} has {self._extractor.width}; "
                "train a probe for this model"
            )

    def prefetch(self, queries: Sequence[Query], is_cancelled: Callable[[], bool] | None = None) -> None:
        """Runs the model on the texts of `queries`, and keeps the activations for the next `predict_batch`."""
        texts = get_query_texts(queries, self._select_before)
        self._prefetched = dict(zip(texts, self._extractor.extract(texts, is_cancelled), strict=True))

    def predict_batch(
        self, queries: Sequence[Query], is_cancelled: Callable[[], bool] | None = None
    ) -> Iterator[Prediction]:
        bounds = self._predict_upper_bounds(queries)
        with closing(self._run_model([query for query in queries if query not in bounds], is_cancelled)) as computed:
            for query in queries:
                yield bounds.get(query) or next(computed)

    def _predict_upper_bounds(self, queries: Sequence[Query]) -> dict[Query, Prediction]:
        """For the queries that cannot reach their `min_score`, whatever the model would compute."""
        candidates = [query for query in queries if query.min_score and query.before is None]
        if not (candidates and isinstance(self._head, LinesHead)):
            return {}
        max_scores = self._head.compute_max_scores([query.text for query in candidates])
        return {
            query: Prediction(max_score, is_upper_bound=True)
            for query, max_score in zip(candidates, max_scores, strict=True)
            if max_score < query.min_score
        }

    def _run_model(self, queries: Sequence[Query], is_cancelled: Callable[[], bool] | None) -> Generator[Prediction]:
        select_before = {query: self._select_before(query) for query in queries}.get  # each call computes a diff
        texts = get_query_texts(queries, select_before)
        prefetched, self._prefetched = self._prefetched, {}
        missing = [text for text in texts if text not in prefetched]
        with closing(self._extractor.extract(missing, is_cancelled)) as extracted:
            activations = (prefetched.get(text) or next(extracted) for text in texts)
            for batch in batch_activations(queries, activations, select_before):
                for item, prediction in zip(batch, self._head.predict_batch(batch), strict=True):
                    if item.query.before and prediction.lacks_before_score(item.query):
                        [before] = self._run_model([Query(item.query.before)], is_cancelled)
                        prediction = replace(prediction, before_score=before.score)
                    yield self._check_finite(prediction)

    def _select_before(self, query: Query) -> str | None:
        """Few functions reach `min_score`, so the rest of `before` is read only once one has."""
        if not (query.before and query.min_score):
            return query.before
        has_edit_heads = isinstance(self._head, LinesHead) and self._head.edit_heads
        return truncate_before(query.before, query.text) if has_edit_heads else None

    def _check_finite(self, prediction: Prediction) -> Prediction:
        scores = [
            prediction.score,
            prediction.before_score or 0,
            prediction.edit.score if prediction.edit else 0,
            *prediction.lines,
            *prediction.site_scores,
        ]
        if not math.isfinite(sum(scores)):
            raise VulnscanError(
                f"the probe in {self._probe.weights.parent} gave a NaN score; try --device cpu, or train it again"
            )
        return prediction
