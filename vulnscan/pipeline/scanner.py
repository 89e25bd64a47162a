"""The scan: a request, to file tasks, to predictions, to file reports, to a result."""

# `--probe none` needs neither the score cache nor the server's client.
__lazy_modules__ = ["vulnscan.inference.caching_predictor"]

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from vulnscan.diagnostics.registry import get_rule
from vulnscan.errors import VulnscanError
from vulnscan.index_cache import IndexCache
from vulnscan.inference.caching_predictor import CachingPredictor
from vulnscan.inference.probe.metadata import open_probe
from vulnscan.inference.probe.prediction import Prediction
from vulnscan.pipeline.analysis_pool import split_into_batches
from vulnscan.pipeline.baseline import BaselineMatcher, load_entries
from vulnscan.pipeline.collector import FindingCollector
from vulnscan.pipeline.file_report import FileTask, ReportPolicy, analyze_file
from vulnscan.pipeline.flaws import collect_flaws
from vulnscan.pipeline.request import ScanRequest
from vulnscan.pipeline.results import ScanResult
from vulnscan.pipeline.settings import NO_PROBE, Settings
from vulnscan.pipeline.target_scorer import TargetScorer
from vulnscan.pipeline.tasks import TaskBuilder, TaskGroup
from vulnscan.progress import show_progress_bar
from vulnscan.rules.edits.facts import is_cleared
from vulnscan.rules.ranking import RankingRules
from vulnscan.rules.scan_target import ScanTarget
from vulnscan.sources.provider import SourceProvider
from vulnscan.sources.selection import is_source_name
from vulnscan.syntax.pairing import FunctionVersion
from vulnscan.syntax.units import SourceFile

if TYPE_CHECKING:
    from vulnscan.rules.flaws import FileAnalysis

_BATCH_CHARACTERS = 1_000_000  # enough to fill the model's batches, and small enough to keep memory flat


class Scanner:
    """Keeps the model loaded between calls of `scan`."""

    def __init__(
        self, settings: Settings, *, use_baseline: bool = True, show_progress: bool = False, ranks_all: bool = False
    ) -> None:
        """`ranks_all` scores even the functions that cannot be findings, for `ScanResult.top_functions`."""
        probe = None if settings.probe == NO_PROBE else open_probe(settings.probe)
        self._settings, self._show_progress, self._ranks_all = settings, show_progress, ranks_all
        self._policy = ReportPolicy(
            settings.rule_ids,
            RankingRules(probe.metadata, settings.max_fpr) if probe else None,
            applies_ignores=not settings.no_ignores,
            is_top_mode=settings.top is not None,
        )
        self._baseline_entries = load_entries(settings) if use_baseline else []
        self._extraction_config = probe.metadata.extraction_config if probe else None
        self._task_builder = TaskBuilder(settings, self._extraction_config, self._prefetch)
        self._index_cache = IndexCache(uses_disk=not settings.no_cache)
        self._has_ranking_rule = any(not get_rule(rule_id).is_flaw for rule_id in settings.rule_ids)
        self._has_site_head = bool(probe and probe.metadata.site_calibration)
        self._needs_all_scores = ranks_all or settings.all_functions or settings.top is not None
        ranking = None if self._needs_all_scores else self._policy.ranking
        self._min_score = ranking.get_min_function_score() if ranking else 0.0
        self._predictor = probe and CachingPredictor(
            probe, settings.device, use_cache=not settings.no_cache, keep_warm=settings.keep_warm
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._index_cache.disk.close()
        if self._predictor:
            self._predictor.close()

    def preload_model(self, request: ScanRequest) -> None:
        """For the command line. Only for changes: whole files are often cached, and then need no model."""
        paths = (change.new.path for diff in request.diffs for change in diff.changes if change.new)
        if self._predictor and any(is_source_name(path) and self._ranks_changes(path) for path in paths):
            self._predictor.preload_model()

    def scan(self, request: ScanRequest) -> ScanResult:
        with self._index_cache.activate():
            return self._scan_groups(request, self._task_builder.build_groups(request))

    def scan_analyzed_file(self, file: SourceFile, provider: SourceProvider, analysis: "FileAnalysis") -> ScanResult:
        """For a caller that runs the flaw analysis itself, to reuse its index."""
        versions = (FunctionVersion(function, file, file.path) for function in file.functions)
        targets = [ScanTarget(version, self._extraction_config) for version in versions]
        task = FileTask(file, provider, targets, collect_flaws(file, analysis, self._settings.rule_ids))
        return self._scan_groups(ScanRequest("files"), [TaskGroup([task], len(file.text), ())])

    def _scan_groups(self, request: ScanRequest, groups: Iterable[TaskGroup]) -> ScanResult:
        start_time, start_hits = time.perf_counter(), self._get_cache_hits()
        notices = [*request.notices, *self._settings.database.notices]
        collector = FindingCollector(self._settings, keeps_top_functions=self._ranks_all)
        baseline = BaselineMatcher(self._settings.root, self._baseline_entries)
        for group in groups:
            collector.skipped += group.skipped
            with show_progress_bar("Scanning", group.total_size, shown=self._show_progress) as advance:
                batch_size = _BATCH_CHARACTERS if self._predictor else 0
                for tasks in split_into_batches(group.tasks, lambda task: len(task.file.text), batch_size):
                    self._scan_batch(tasks, collector, baseline, advance)
        seconds = round(time.perf_counter() - start_time, 3)
        notices += self._list_warnings()
        return collector.build_result(request.mode, self._get_cache_hits() - start_hits, seconds, notices)

    def _prefetch(self, targets: Iterable[ScanTarget]) -> None:
        if self._predictor:
            ranked = (target for target in targets if self._ranks_changes(target.after.file.path))
            self._predictor.prefetch(replace(target.query, min_score=self._min_score) for target in ranked)

    def _ranks_changes(self, path: str) -> bool:
        return self._has_ranking_rule and (self._needs_all_scores or not self._policy.hides_changed_warnings(path))

    def _scan_batch(
        self,
        tasks: Sequence[FileTask],
        collector: FindingCollector,
        baseline: BaselineMatcher,
        advance: Callable[[float], None],
    ) -> None:
        scored = {target: task for task in tasks for target in task.targets if self._needs_score(task, target)}
        predictions: dict[ScanTarget, Prediction] = {}
        remaining_size: float = sum(len(task.file.text) for task in tasks)
        if self._predictor and not collector.model_error:
            scorer = TargetScorer(self._predictor, self._min_score, self._has_site_head)
            try:
                for target, prediction in scorer.predict_targets(scored):
                    predictions[target] = prediction
                    advance(size := len(scored[target].file.text) / len(scored[target].targets))
                    remaining_size -= size
            except Exception as error:  # flaw findings do not depend on the model
                collector.model_error = str(error) if isinstance(error, VulnscanError | OSError) else repr(error)
        advance(remaining_size)
        for task in tasks:
            collector.file_count += task.is_change or all(skip.start_line for skip in task.file.skipped)
            collector.skipped += () if task.is_change else task.file.skipped
            collector.add_report(analyze_file(task, predictions, self._policy, baseline))

    def _needs_score(self, task: FileTask, target: ScanTarget) -> bool:
        function = target.after.function
        has_candidates = function in task.flaws.by_function or (self._has_site_head and function in task.flaws.sites)
        if has_candidates or self._settings.all_functions:
            return True
        if target.evidence and is_cleared(target.evidence.facts) and not self._needs_all_scores:
            return False
        return self._ranks_changes(function.path) if task.is_change else self._has_ranking_rule

    def _get_cache_hits(self) -> int:
        return self._predictor.cache_hits if self._predictor else 0

    def _list_warnings(self) -> list[str]:
        warnings = [(self._predictor and self._predictor.cache.warning) or self._index_cache.disk.warning]
        if self._policy.ranking and self._has_ranking_rule and not self._settings.top:
            warnings.append(self._policy.ranking.get_calibration_warning())
        return list(filter(None, warnings))
