"""Runs every flaw rule on the functions of a file."""

import gc
from bisect import bisect_right
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vulnscan.analysis.analyzer import Analyzer
from vulnscan.analysis.candidates import Candidate
from vulnscan.analysis.library.model import Library
from vulnscan.analysis.summary import Summary
from vulnscan.index.definitions import ProjectFunction
from vulnscan.index.project import ProjectIndex
from vulnscan.index.scope import Dependency
from vulnscan.rules.bounds import BoundsChecker
from vulnscan.rules.credentials import CredentialChecker
from vulnscan.rules.crypto import CryptoChecker
from vulnscan.rules.initialization import InitializationChecker
from vulnscan.rules.injection import InjectionChecker
from vulnscan.rules.integers import IntegerChecker
from vulnscan.rules.leaks import LeakChecker
from vulnscan.rules.lifetime import LifetimeChecker
from vulnscan.rules.locks import LockChecker
from vulnscan.rules.loops import LoopChecker
from vulnscan.rules.races import RaceChecker
from vulnscan.rules.recursion import RecursionChecker
from vulnscan.rules.sites.candidates import build_site_candidates, is_reportable
from vulnscan.rules.sites.checker import UnguardedUseChecker
from vulnscan.rules.sizes import SizeChecker
from vulnscan.rules.validity import ValidityChecker
from vulnscan.sources.compile_commands import NO_DATABASE, CompilationDatabase
from vulnscan.sources.provider import SourceProvider

# In the order in which they see an event: an invalid pointer is reported before its bounds are.
CHECKERS = (
    LifetimeChecker,
    UnguardedUseChecker,
    ValidityChecker,
    InitializationChecker,
    IntegerChecker,
    BoundsChecker,
    SizeChecker,
    LeakChecker,
    LockChecker,
    InjectionChecker,
    CryptoChecker,
    RaceChecker,
    CredentialChecker,
    RecursionChecker,
    LoopChecker,
)
# The index and the summaries are dropped once they cover this much text, which keeps memory flat.
_MAX_INDEXED_CHARACTERS = 4_000_000


@dataclass(frozen=True, slots=True)
class FunctionAnalysis:
    name: str
    start_line: int
    column: int
    candidates: tuple[Candidate, ...]
    incomplete_reason: str | None
    sites: tuple[Candidate, ...] = ()  # the unproven candidates that the site head scores
    unguarded_subjects: tuple[str, ...] = ()  # also of the uses that have too little evidence to be in `sites`


@dataclass(frozen=True, slots=True)
class FileAnalysis:
    functions: tuple[FunctionAnalysis, ...]


class FlawFinder:
    """Analyzes files of one revision, and reuses what it learned about their headers and callees."""

    def __init__(
        self,
        provider: SourceProvider,
        user_models: Sequence[Mapping[str, Any]] = (),
        *,
        database: CompilationDatabase = NO_DATABASE,
        is_shallow: bool = False,
    ) -> None:
        self._provider, self._library = provider, Library(user_models)
        self._database, self._is_shallow = database, is_shallow
        self._reset()

    def list_definitions(self, path: str) -> list[ProjectFunction]:
        """They are valid with `analyzer` until the next call."""
        if self._index.character_count > _MAX_INDEXED_CHARACTERS:
            self._reset()
            gc.collect()  # the old index is cyclic, and would otherwise outlive much of the new one
        scope = self._index.get_scope(path)
        return scope.functions if scope else []

    def find_flaws(self, path: str, names: Container[str] | None = None) -> FileAnalysis:
        """With `names`, only the functions that have these unqualified names are analyzed."""
        definitions = self.list_definitions(path)
        summaries = [
            self.analyzer.get_summary(definition) if names is None or definition.short_name in names else Summary()
            for definition in definitions
        ]
        starts = [(definition.function.start_line, definition.function.column) for definition in definitions]
        # The analysis of a caller can find a flaw in a callee, so candidates are grouped by position.
        grouped: list[list[Candidate]] = [[] for _ in definitions]
        for candidate in _deduplicate(candidate for summary in summaries for candidate in summary.candidates):
            grouped[bisect_right(starts, (candidate.span.line, candidate.span.column)) - 1].append(candidate)
        return FileAnalysis(
            tuple(
                FunctionAnalysis(
                    definition.name,
                    *start,
                    tuple(candidates),
                    summary.incomplete_reason,
                    tuple(
                        site
                        for site in build_site_candidates(self._index, definition, summary)
                        if is_reportable(site.features)
                    ),
                    tuple(use.callee for use in summary.unguarded_uses),
                )
                for definition, start, candidates, summary in zip(definitions, starts, grouped, summaries, strict=True)
            )
        )

    def read_visible_files(self, path: str) -> list[tuple[str, str]]:
        """The path and text of the file, and of each project file that it includes."""
        scope = self._index.get_scope(path)
        closure = scope.closure if scope else []
        return [(found.file.path, found.file.text) for found in closure if found not in self._index.preludes]

    def list_dependencies(self, path: str) -> list[Dependency]:
        """What the analysis of `path`, which must be the latest one, was computed from."""
        return self._index.list_dependencies(path)

    def compute_digest(self, dependency: Dependency) -> str:
        return self._index.compute_digest(dependency)

    def _reset(self) -> None:
        self._index = ProjectIndex(self._provider, self._library, self._database)
        self.analyzer = Analyzer(CHECKERS, is_shallow=self._is_shallow)


def _deduplicate(candidates: Iterable[Candidate]) -> list[Candidate]:
    """One for each rule and position, in the order of the file."""
    unique: dict[tuple[int, int, str], Candidate] = {}
    for candidate in candidates:
        unique.setdefault((candidate.span.line, candidate.span.column, candidate.rule), candidate)
    return [unique[key] for key in sorted(unique)]
