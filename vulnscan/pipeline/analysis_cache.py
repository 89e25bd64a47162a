"""Caches the analysis of a file, together with digests of everything else that it was computed from."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from functools import cached_property
from typing import Any

from vulnscan.analysis.candidates import Candidate
from vulnscan.cache import Cache
from vulnscan.diagnostics.spans import Span, TraceStep
from vulnscan.index_cache import compute_code_digest
from vulnscan.rules.flaws import FileAnalysis, FlawFinder, FunctionAnalysis
from vulnscan.sources.compile_commands import NO_DATABASE, CompilationDatabase
from vulnscan.sources.provider import SourceProvider
from vulnscan.storage import hash_text

ANALYSIS_CACHE_FILE = "analysis.sqlite"


class CachingFlawFinder:
    def __init__(
        self,
        provider: SourceProvider,
        user_models: Sequence[Mapping[str, Any]],
        *,
        use_cache: bool,
        database: CompilationDatabase = NO_DATABASE,
        is_shallow: bool = False,
    ) -> None:
        use_cache &= not is_shallow  # its result depends on the order of the functions
        self._provider, self._user_models, self._use_cache = provider, user_models, use_cache
        self._database = database
        self.finder = FlawFinder(provider, user_models, database=database, is_shallow=is_shallow)
        self._cache = Cache(ANALYSIS_CACHE_FILE, enabled=use_cache)

    def find_flaws(self, path: str, function_names: frozenset[str] | None = None) -> FileAnalysis:
        if not self._use_cache or function_names is not None:
            return self.finder.find_flaws(path, function_names)
        if cached := self.load_cached(path):
            return cached
        analysis = self.finder.find_flaws(path)
        dependencies = [(*found, self.finder.compute_digest(found)) for found in self.finder.list_dependencies(path)]
        self._cache.put(self._compute_key(path), json.dumps([dependencies, astuple(analysis)[0]]))
        self._cache.flush()
        return analysis

    def load_cached(self, path: str) -> FileAnalysis | None:
        if self._use_cache and (entry := self._cache.get([key := self._compute_key(path)]).get(key)):
            dependencies, functions = json.loads(entry)
            if all(self.finder.compute_digest((kind, name)) == digest for kind, name, digest in dependencies):
                return FileAnalysis(tuple(_parse_function(*fields) for fields in functions))
        return None

    def _compute_key(self, path: str) -> bytes:
        return hash_text(json.dumps([self._environment_digest, path, self.finder.compute_digest(("file", path))]))

    @cached_property
    def _environment_digest(self) -> str:
        """Covers the analyzer's code, the build flags, and the file list, on which `#include` resolution depends."""
        return hash_text(
            json.dumps(
                [compute_code_digest(), self._user_models, self._database.digest, sorted(self._provider.list_paths())]
            )
        ).hex()


def _parse_function(
    name: str,
    start_line: int,
    column: int,
    candidates: list[list[Any]],
    incomplete_reason: str | None,
    sites: list[list[Any]],
    unguarded_subjects: list[str],
) -> FunctionAnalysis:
    return FunctionAnalysis(
        name,
        start_line,
        column,
        _parse_candidates(candidates),
        incomplete_reason,
        _parse_candidates(sites),
        tuple(unguarded_subjects),
    )


def _parse_candidates(candidates: list[list[Any]]) -> tuple[Candidate, ...]:
    return tuple(
        Candidate(
            rule,
            cwe,
            is_definite,
            Span(*span),
            message,
            tuple(TraceStep(*step) for step in trace),
            sink,
            subject,
            tuple(map(tuple, features)),
        )
        for rule, cwe, is_definite, span, message, trace, sink, subject, features in candidates
    )
