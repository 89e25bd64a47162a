"""Turns a git history into labeled edits. Labels come from commit messages, so they are noisy."""

import gc
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice

from joblib import Parallel, delayed

from vulnscan.errors import VulnscanError
from vulnscan.index_cache import IndexCache
from vulnscan.pipeline.changes import find_changed_functions
from vulnscan.sources.diffs import get_commit_diffs
from vulnscan.sources.git import Repository
from vulnscan.sources.revisions import GitProvider
from vulnscan.sources.selection import Selection, is_source_name, is_test_path
from vulnscan.syntax.canonical import canonicalize
from vulnscan.syntax.pairing import FunctionVersion
from vulnscan.syntax.split import read_source
from vulnscan.training.data.examples import Edit, EditKind, Row
from vulnscan.training.data.overlap import MIN_DISTINCTIVE_LINE_LENGTH
from vulnscan.training.data.sampling import hash_to_unit_interval
from vulnscan.training.data.targets import get_fixed_lines
from vulnscan.training.mining.commit_messages import (
    extract_blamed_commits,
    extract_cwes,
    is_security_fix,
    mentions_security,
)
from vulnscan.training.mining.edit_facts import collect_facts

_SELECTION = Selection(max_file_bytes=2**20)  # larger files are generated or vendored
_RECENT_COMMITS = 5000  # ordinary commits should look like today's
_MAX_FILES = 50
_MAX_FUNCTIONS_IN_ORDINARY = 50
_MAX_FUNCTIONS_IN_FIX = 3  # in a larger fix, most changed functions were never vulnerable
_SAMPLE_POOL_FACTOR = 20  # the pool holds this multiple of the requested count
_MIN_PARALLEL_COMMIT_COUNT = 10  # fewer take about as long as starting the workers

_Pairs = list[tuple[FunctionVersion | None, FunctionVersion]]
_SelectedCommit = tuple[str, _Pairs, EditKind, tuple[int, ...]]  # the last are its CWEs


@dataclass(frozen=True, slots=True)
class Miner:
    repository: Repository
    name: str
    head: str
    analyzes_edits: bool  # only held-out edits need the analysis's facts

    def mine_commits(self, fixes: int, introducing: int, ordinary: int) -> Iterator[list[Edit]]:
        """Security fixes, the commits that introduced their flaws, and other commits: at most so many of each."""
        is_parallel = self.analyzes_edits and fixes + ordinary >= _MIN_PARALLEL_COMMIT_COUNT
        parallel = Parallel(
            n_jobs=-1 if is_parallel else 1,
            return_as="generator",
            initializer=gc.set_threshold,
            initargs=gc.get_threshold(),
        )
        yield from parallel(
            delayed(self._build_edits)(*commit) for commit in self._select_commits(fixes, introducing, ordinary)
        )

    def _select_commits(self, fixes: int, introducing: int, ordinary: int) -> Iterator[_SelectedCommit]:
        if not (fixes or ordinary):
            return
        messages = dict(self.repository.list_messages(self.head))
        fixing = [commit for commit, message in messages.items() if is_security_fix(message)]
        # The best evidence first: a named introducing commit, then a CVE.
        fixing.sort(
            key=lambda c: (not extract_blamed_commits(messages[c]), "CVE-" not in messages[c], hash_to_unit_interval(c))
        )
        introducing_commits: set[str] = set()
        for fix, pairs in islice(self._find_small_fixes(fixing), fixes):
            cwes = extract_cwes(messages[fix])
            yield fix, pairs, "fix", cwes
            unseen = (
                found
                for found in self._find_introducing_commits(fix, messages[fix], pairs)
                if found[0] not in introducing_commits
            )
            for introducing_commit, introduced in islice(unseen, introducing - len(introducing_commits)):
                introducing_commits.add(introducing_commit)
                yield introducing_commit, introduced, "introducing", cwes
        recent = islice(messages.items(), _RECENT_COMMITS)
        others = [
            commit for commit, message in recent if commit not in introducing_commits and not mentions_security(message)
        ]
        changed = ((commit, self._get_function_pairs(commit)) for commit in sorted(others, key=hash_to_unit_interval))
        usable = ((commit, pairs) for commit, pairs in changed if 0 < len(pairs) <= _MAX_FUNCTIONS_IN_ORDINARY)
        for commit, pairs in islice(usable, ordinary):
            yield commit, pairs, "ordinary", ()

    def sample_functions(self, count: int) -> list[Row]:
        """A sample of the functions that a full scan would read."""
        provider = GitProvider(self.repository, self.head)
        codes: list[str] = []
        for path in sorted(provider.list_paths(), key=hash_to_unit_interval):
            if len(codes) < count * _SAMPLE_POOL_FACTOR:
                codes += [function.code for function in read_source(provider, path, _SELECTION).functions]
        return [Row(code, 0, source=self.name) for code in sorted(set(codes), key=hash_to_unit_interval)[:count]]

    def _find_small_fixes(self, commits: Iterable[str]) -> Iterator[tuple[str, _Pairs]]:
        for commit in commits:
            non_test_pairs = [pair for pair in self._get_function_pairs(commit) if not is_test_path(pair[1].file.path)]
            edited = [pair for pair in non_test_pairs if pair[0]]
            if edited and len(non_test_pairs) <= _MAX_FUNCTIONS_IN_FIX:
                yield commit, edited

    def _find_introducing_commits(self, fix: str, message: str, fixed: _Pairs) -> Iterator[tuple[str, _Pairs]]:
        """The commits that the message blames, or else `git blame` does, with their edits to the repaired functions."""
        fixed_names = {before.function.name for before, _ in fixed if before}
        for name in extract_blamed_commits(message) or self._find_blamed_commit(fix, fixed):
            with suppress(VulnscanError):  # the name may belong to another repository
                introducing_commit = self.repository.resolve_commit(name)
                if pairs := [
                    pair
                    for pair in self._get_function_pairs(introducing_commit)
                    if pair[1].function.name in fixed_names
                ]:
                    yield introducing_commit, pairs

    def _find_blamed_commit(self, fix: str, fixed: _Pairs) -> list[str]:
        """The commit that wrote most of the lines that the fix changes, if there is one."""
        blame_counts: Counter[str] = Counter()
        for before, after in fixed:
            assert before
            code, start = before.function.code, before.function.start_line
            mapped, edit = canonicalize(code), Edit(code, after.function.code, "fix", self.name)
            lines = mapped.text.split("\n")
            distinctive_lines = {
                start + mapped.spans[i][0]
                for i in get_fixed_lines(edit)
                if len(lines[i]) >= MIN_DISTINCTIVE_LINE_LENGTH
            }
            if distinctive_lines:
                blame_counts.update(self.repository.blame(f"{fix}^", before.file.path, sorted(distinctive_lines)))
        return [commit for commit, _ in blame_counts.most_common(1)]

    def _get_function_pairs(self, commit: str) -> _Pairs:
        diffs = get_commit_diffs(self.repository, commit)
        if sum(is_source_name(change.new.path) for change in diffs[0].changes if change.new) > _MAX_FILES:
            return []
        with _get_index_cache().activate():
            return find_changed_functions(diffs, _SELECTION).pairs

    def _build_edits(self, commit: str, pairs: _Pairs, kind: EditKind, cwes: tuple[int, ...]) -> list[Edit]:
        facts = None
        if self.analyzes_edits:
            diffs = get_commit_diffs(self.repository, commit, revert=kind == "fix")
            with _get_index_cache().activate():
                facts = collect_facts(diffs, self.repository.root, _SELECTION)
        edits: list[Edit] = []
        for before, after in pairs:
            evidence = facts.get((before if before and kind == "fix" else after).function, ()) if facts else None
            # An alert in an unedited function counts for the commit, unless it has to be in the guilty one.
            if facts and not edits and kind != "introducing":
                evidence = (*(evidence or ()), *facts[None])
            code = before.function.code if before else ""
            edits.append(Edit(code, after.function.code, kind, self.name, cwes, commit, evidence=evidence))
        return edits


@cache
def _get_index_cache() -> IndexCache:
    """One for each process, in memory: old revisions would displace the entries of the user's scans."""
    return IndexCache(uses_disk=False)
