"""Returns cached predictions, and computes the rest on the warm server or in this process."""

import json
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

from vulnscan.cache import Cache
from vulnscan.inference.model.environment import compute_environment_key
from vulnscan.inference.model.extraction_config import EXTRACTOR_VERSION
from vulnscan.inference.predictor import Predictor
from vulnscan.inference.probe.metadata import Probe
from vulnscan.inference.probe.prediction import Prediction, Query
from vulnscan.inference.server.client import RemotePredictor, ServerUnavailableError, find_remote_predictor
from vulnscan.inference.server.subprocess_predictor import SubprocessPredictor
from vulnscan.storage import hash_text

if TYPE_CHECKING:
    from vulnscan.inference.probe.local_predictor import LocalPredictor

_MAX_PREFETCH_CHARACTERS = 200_000  # bounds the activations that are held, to tens of MB


class CachingPredictor(Predictor):
    def __init__(self, probe: Probe, device: str, *, use_cache: bool, keep_warm: bool = False) -> None:
        self.cache = Cache(enabled=use_cache)
        self.cache_hits = 0
        self._probe, self._device, self._keep_warm = probe, device, keep_warm
        self._engine: LocalPredictor | RemotePredictor | SubprocessPredictor | None = None
        self._child: SubprocessPredictor | None = None
        self._prefetch_thread: threading.Thread | None = None
        # Only torch can tell the precision, so the answer for this machine is cached too.
        self._environment = hash_text(compute_environment_key(device))
        self._precision = self.cache.get([self._environment]).get(self._environment)

    def preload_model(self) -> None:
        """Starts to load the model in the background, unless a server or this process can do it sooner."""
        if self._engine or self._child or self._keep_warm or "torch" in sys.modules:
            return
        if not find_remote_predictor(self._probe, self._device, start=False):
            with suppress(OSError):
                self._child = SubprocessPredictor(self._probe, self._device)

    def prefetch(self, queries: Iterable[Query]) -> None:
        """Has the server or the child run the model on the texts of `queries`, while this process analyzes them."""
        if self._prefetch_thread and self._prefetch_thread.is_alive():  # its predictions were cached
            return
        engine = self._engine or self._child or find_remote_predictor(self._probe, self._device, start=False)
        if not isinstance(engine, RemotePredictor | SubprocessPredictor):
            return
        selected: list[Query] = []
        size = 0
        for query in queries:
            if (size := size + len(query.text) + len(query.before or "")) > _MAX_PREFETCH_CHARACTERS:
                break
            selected.append(query)

        def send_request() -> None:
            with suppress(ServerUnavailableError):
                engine.prefetch(selected)

        if selected:
            self._prefetch_thread = threading.Thread(target=send_request, daemon=True)
            self._prefetch_thread.start()

    def close(self) -> None:
        self.cache.close()
        self._stop_child()

    def predict_batch(self, queries: Sequence[Query]) -> Iterator[Prediction]:
        predictions = self._load_cached(queries)
        has_misses = any(query not in predictions for query in queries)
        if has_misses and self._prefetch_thread:
            self._prefetch_thread.join()
        if has_misses and self._engine is None:
            cached_precision = self._precision
            self._set_engine(self._find_remote_engine())
            predictions = predictions if self._precision == cached_precision else self._load_cached(queries)
        self.cache_hits += sum(query in predictions for query in queries)
        computed = self._compute_predictions([query for query in dict.fromkeys(queries) if query not in predictions])
        try:
            for query in queries:
                if query not in predictions:
                    predictions[query] = next(computed)
                    self.cache.put(self._compute_key(query), predictions[query].to_json())
                yield predictions[query]
        finally:
            self.cache.flush()

    def load_aliases(self, aliases: Iterable[str]) -> dict[str, Prediction]:
        """The predictions stored by `store_alias`. An alias stands for a query that is costly to build."""
        keys = {alias: self._hash_fields([alias]) for alias in aliases}
        entries = self.cache.get(list(keys.values()))
        return {alias: Prediction.from_json(entries[key]) for alias, key in keys.items() if key in entries}

    def store_alias(self, alias: str, prediction: Prediction) -> None:
        self.cache.put(self._hash_fields([alias]), prediction.to_json())

    def _compute_predictions(self, queries: list[Query]) -> Iterator[Prediction]:
        assert self._engine
        completed_count = 0
        try:
            for prediction in self._engine.predict_batch(queries):
                completed_count += 1
                yield prediction
        except ServerUnavailableError:
            self._set_engine(None)
            yield from self._compute_predictions(queries[completed_count:])

    def _find_remote_engine(self) -> RemotePredictor | SubprocessPredictor | None:
        if self._child and self._child.wait_until_loaded():
            return self._child
        return find_remote_predictor(self._probe, self._device, start=self._keep_warm)

    def _stop_child(self) -> None:
        if self._child:
            self._child.close()
            self._child = None

    def _set_engine(self, remote: RemotePredictor | SubprocessPredictor | None) -> None:
        if remote is not self._child:
            self._stop_child()
        self._engine = remote or _load_local_predictor(self._probe, self._device)
        self._precision = self._engine.precision
        self.cache.put(self._environment, self._precision)

    def _load_cached(self, queries: Sequence[Query]) -> dict[Query, Prediction]:
        keys = {query: self._compute_key(query) for query in queries}
        entries = self.cache.get(list(keys.values()))
        cached = ((query, Prediction.from_json(entries[key])) for query, key in keys.items() if key in entries)
        return {query: prediction for query, prediction in cached if prediction.satisfies(query)}

    def _compute_key(self, query: Query) -> bytes:
        # `min_score` is left out, so that an exact prediction serves every threshold.
        return self._hash_fields(replace(query, min_score=0.0).to_fields())

    def _hash_fields(self, fields: list[object]) -> bytes:
        # The probe's hash covers its metadata, and with it the model and its revision.
        return hash_text(json.dumps([self._probe.content_hash, self._precision, EXTRACTOR_VERSION, *fields]))


@lru_cache(maxsize=1)
def _load_local_predictor(probe: Probe, device: str) -> "LocalPredictor":
    from vulnscan.inference.probe.local_predictor import LocalPredictor

    return LocalPredictor(probe, device)
