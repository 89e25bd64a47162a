"""Gets the probe's predictions for the functions of a batch of files."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from vulnscan.index_cache import compute_code_digest
from vulnscan.inference.probe.prediction import Prediction, Query
from vulnscan.pipeline.file_report import FileTask
from vulnscan.rules.scan_target import ScanTarget

if TYPE_CHECKING:
    from vulnscan.inference.caching_predictor import CachingPredictor


@dataclass(frozen=True, slots=True)
class TargetScorer:
    predictor: "CachingPredictor"
    min_score: float  # a function whose score is provably lower need not be read by the model
    has_site_head: bool

    def predict_targets(self, tasks: Mapping[ScanTarget, FileTask]) -> Iterator[tuple[ScanTarget, Prediction]]:
        """Most functions are looked up by their source first, which spares canonicalizing them."""
        aliases = {
            target: f"{compute_code_digest()} {self._get_min_score(task, target)} {target.after.function.code}"
            for target, task in tasks.items()
            if not task.is_change and target.after.function not in task.flaws.sites
        }
        cached = self.predictor.load_aliases(aliases.values())
        queries: dict[ScanTarget, Query] = {}
        for target, task in tasks.items():
            if prediction := cached.get(aliases.get(target, "")):
                self.predictor.cache_hits += 1
                yield target, prediction
            else:
                queries[target] = self._build_query(task, target)
        for target, prediction in zip(queries, self.predictor.predict_batch([*queries.values()]), strict=True):
            if target in aliases:
                self.predictor.store_alias(aliases[target], prediction)
            yield target, prediction

    def _build_query(self, task: FileTask, target: ScanTarget) -> Query:
        sites = task.flaws.sites.get(target.after.function, ())
        query = target.build_query_with_sites(flaw.candidate for flaw in sites)
        return replace(query, min_score=self._get_min_score(task, target))

    def _get_min_score(self, task: FileTask, target: ScanTarget) -> float:
        """A flaw finding shows its function's score, and the site head needs the activations."""
        if target.is_change:
            return self.min_score  # it only spares scoring the earlier version
        function = target.after.function
        has_sites = self.has_site_head and function in task.flaws.sites
        return 0.0 if task.is_change or function in task.flaws.by_function or has_sites else self.min_score
