"""Accepted findings. The file has one sorted JSON line for each, so that branches merge cleanly."""

import json
import os
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from vulnscan.diagnostics.findings import Finding
from vulnscan.errors import VulnscanError
from vulnscan.pipeline.results import ScanResult
from vulnscan.pipeline.settings import DEFAULT_BASELINE, Settings
from vulnscan.rules.ranking import EDIT_RULE, FUNCTION_RULE
from vulnscan.sources.decoding import decode
from vulnscan.sources.git import Repository
from vulnscan.storage import compute_short_digest, write_atomically
from vulnscan.syntax.pairing import FunctionVersion
from vulnscan.syntax.units import SourceFile

FORMAT_VERSION = 2
_HEADER_KEY = "vulnscan_baseline"


@dataclass(frozen=True, slots=True, order=True)
class Entry:
    path: str
    function: str
    digest: str  # see `Finding.baseline_digest`
    rule: str


class BaselineMatcher:
    """Matches the findings of one scan with entries. Each entry hides one finding, so that it hides no copy."""

    def __init__(self, root: Path, entries: Iterable[Entry]) -> None:
        self._root = root
        self._paths: defaultdict[tuple[str, str, str], list[str]] = defaultdict(list)
        for entry in entries:
            self._paths[entry.rule, entry.function, entry.digest].append(entry.path)

    def claim_entry(self, finding: Finding, changed_file: SourceFile | None) -> bool:
        """`changed_file` is the finding's file in a scan of changes, which does not visit the original of a copy."""
        paths = self._paths.get((finding.rule, finding.function, finding.baseline_digest))
        if not paths or finding.rule == EDIT_RULE:
            return False
        if changed_file:
            return paths.count(finding.path) >= (1 if finding.is_flaw else _count_copies(finding, changed_file))
        path = finding.path if finding.path in paths else next(filter(self._is_deleted, paths), None)
        if path is not None:
            paths.remove(path)
        return path is not None

    def _is_deleted(self, path: str) -> bool:
        """The entries of a deleted file follow their functions, because it may have been renamed."""
        return not (self._root / path).exists() and path not in self._sparse_paths

    @cached_property
    def _sparse_paths(self) -> set[str]:
        return _list_sparse_paths(self._root)


def _count_copies(finding: Finding, file: SourceFile) -> int:
    versions = (FunctionVersion(found, file, file.path) for found in file.functions if found.name == finding.function)
    return sum(compute_short_digest(version.text) == finding.baseline_digest for version in versions)


def _list_sparse_paths(root: Path) -> set[str]:
    """The tracked files that a sparse checkout leaves out."""
    try:
        return {path for path in Repository(root).list_skip_worktree_paths() if not (root / path).exists()}
    except VulnscanError:  # `root` is not a repository
        return set()


def load_entries(settings: Settings) -> list[Entry]:
    if settings.baseline and not settings.baseline.exists():
        raise VulnscanError(f"there is no baseline at {settings.baseline}; record one with `vulnscan baseline`")
    return read_entries(get_baseline_path(settings))


def get_baseline_path(settings: Settings) -> Path:
    return settings.baseline or settings.root / DEFAULT_BASELINE


def read_entries(path: Path) -> list[Entry]:
    if not path.exists():
        return []
    advice = "repair it (after a merge, keep both sides' lines), or delete it and run `vulnscan baseline`"
    if not path.is_file():
        raise VulnscanError(f"the baseline {path} is not a file; {advice}")
    try:
        records = [json.loads(line) for line in decode(path.read_bytes()).split("\n") if line.strip()]
        # A merge of two branches can keep the header of each.
        headers = [*records[:1], *(record for record in records if _HEADER_KEY in record)]
        if any(header[_HEADER_KEY] > FORMAT_VERSION for header in headers):
            raise VulnscanError(f"the baseline {path} has a newer format; upgrade vulnscan")
        return [_parse_entry(record) for record in records if _HEADER_KEY not in record]
    except (OSError, ValueError, TypeError, KeyError, RecursionError) as error:
        raise VulnscanError(f"{path} is not a valid baseline ({error!r}); {advice}") from error


def _parse_entry(record: dict[str, object]) -> Entry:
    """Format 1 has no `rule`, because it held only one."""
    path, function, digest = (str(record[key]) for key in ("path", "function", "digest"))
    return Entry(path, function, digest, str(record.get("rule", FUNCTION_RULE)))


def write_baseline(
    path: Path, earlier: list[Entry], result: ScanResult, scanned: Sequence[Path], rule_ids: Container[str]
) -> int:
    """Replaces the entries of `rule_ids` under `scanned`, and keeps the others. Returns the entry count."""
    unread = [skip.path for skip in result.skipped if skip.start_line is None]
    sparse_paths = _list_sparse_paths(result.root)
    target = Path(os.path.realpath(path))
    # A symlink in an untrusted tree must not create a file elsewhere.
    if path.is_symlink() and not target.is_file() and not target.is_relative_to(result.root.resolve()):
        raise VulnscanError(f"the baseline {path} is a symlink to {target}, which does not exist; create that file")

    def was_scanned(entry: Entry) -> bool:
        file = result.root / entry.path
        is_named = entry.path not in sparse_paths and any(file.is_relative_to(top.resolve()) for top in scanned)
        return is_named and not any(Path(entry.path).is_relative_to(skipped) for skipped in unread)

    entries = [entry for entry in earlier if entry.rule not in rule_ids or not was_scanned(entry)]
    entries += [
        Entry(finding.path, finding.function, finding.baseline_digest, finding.rule) for finding in result.findings
    ]
    records = [{_HEADER_KEY: FORMAT_VERSION}, *map(asdict, sorted(entries))]
    text = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    write_atomically(target, text.encode(errors="backslashreplace"))
    return len(entries)
