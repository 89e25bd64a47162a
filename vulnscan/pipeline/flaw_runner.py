"""Runs the flaw analysis on the files of one or more revisions, and keeps each revision's index for later calls."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING

from vulnscan.diagnostics.registry import get_rule
from vulnscan.pipeline.analysis_pool import AnalysisJob, choose_worker_count, run_in_workers
from vulnscan.pipeline.flaws import FileFlaws, collect_flaws
from vulnscan.pipeline.settings import Settings
from vulnscan.sources.provider import SourceProvider
from vulnscan.sources.revisions import Revision
from vulnscan.syntax.units import SourceFile

if TYPE_CHECKING:
    from vulnscan.pipeline.analysis_cache import CachingFlawFinder


class FlawRunner:
    def __init__(self, settings: Settings, *, is_shallow: bool = False) -> None:
        self._create_finder = partial(_create_finder, settings, is_shallow=is_shallow)
        self._rule_ids = {rule_id for rule_id in settings.rule_ids if get_rule(rule_id).is_flaw}
        self._use_cache = not settings.no_cache
        self._finders: dict[SourceProvider, CachingFlawFinder] = {}

    def get_finder(self, provider: SourceProvider) -> CachingFlawFinder:
        if provider not in self._finders:
            self._finders[provider] = self._create_finder(provider)
        return self._finders[provider]

    def find_flaws(
        self,
        provider: SourceProvider,
        jobs: Sequence[AnalysisJob],
        files: Iterable[SourceFile],
        function_names: frozenset[str] | None = None,
    ) -> Iterator[tuple[SourceFile, FileFlaws]]:
        """`jobs` and `files` are parallel. With `function_names`, only the functions of these names are analyzed."""
        if not self._rule_ids:
            yield from ((file, FileFlaws()) for file in files)
            return
        if function_names is not None:
            files = list(files)
            jobs = [_select_functions(file, function_names) for file in files]
        finder = self.get_finder(provider)
        # Looked up first, so that a cached scan starts no workers.
        cached = {job.path: found for job in jobs if (found := finder.load_cached(job.path))}
        missing = [job for job in jobs if job.path not in cached]
        if (worker_count := choose_worker_count(missing)) > 1:
            analyses = run_in_workers(self._create_finder, provider, missing, worker_count, uses_disk=self._use_cache)
        else:
            analyses = (finder.find_flaws(job.path, job.function_names) for job in missing)
        with closing(analyses):
            for file, job in zip(files, jobs, strict=True):
                analysis = cached.pop(job.path) if job.path in cached else next(analyses)
                yield file, collect_flaws(file, analysis, self._rule_ids)


def _select_functions(file: SourceFile, names: frozenset[str]) -> AnalysisJob:
    selected = [function for function in file.functions if function.short_name in names]
    size = sum(len(function.code) for function in selected)
    return AnalysisJob(file.path, size, frozenset(function.short_name for function in selected))


def _create_finder(settings: Settings, provider: SourceProvider, *, is_shallow: bool) -> CachingFlawFinder:
    from vulnscan.pipeline.analysis_cache import CachingFlawFinder  # slow to import, and most commits hold no C

    if isinstance(provider, Revision):
        provider = provider.raise_size_limit(settings.selection.max_file_bytes)
    return CachingFlawFinder(
        provider, settings.models, use_cache=not settings.no_cache, database=settings.database, is_shallow=is_shallow
    )
