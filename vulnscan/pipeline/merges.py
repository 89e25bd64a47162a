"""What a merge resolution changes, as opposed to what it only brings in from a parent."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from vulnscan.sources.diffs import Diff, Diffs
from vulnscan.syntax.pairing import FunctionVersion


def narrow_merge_diffs(diffs: Diffs) -> Diffs:
    """Drops the files that only the first parent changed and the merge kept, which can be most of the tree."""
    first, *others = diffs
    first_paths = {entry.path for change in first.changes for entry in (change.old, change.new) if entry}
    return [first, *(_narrow_diff(diff, first_paths) for diff in others)]


def _narrow_diff(diff: Diff, first_paths: set[str]) -> Diff:
    base_entries = {change.old for change in diff.base.changes} if diff.base else None
    # Without a merge base, only a file that differs from the first parent can be judged.
    paths = first_paths | {
        change.new.path
        for change in diff.changes
        if change.old and change.new and base_entries is not None and change.old not in base_entries
    }

    def keep_paths(original: Diff) -> Diff:
        kept = [change for change in original.changes if any(e and e.path in paths for e in (change.old, change.new))]
        return replace(original, changes=kept)

    return replace(keep_paths(diff), base=diff.base and keep_paths(diff.base))


def select_merge_origins(
    merged: FunctionVersion, parents: Sequence[FunctionVersion | None], bases: Sequence[FunctionVersion | None]
) -> list[FunctionVersion | None]:
    """The versions in `parents` to score `merged` against. `bases` has an item for each parent but the first."""
    ours, *others = parents
    selected = []
    if all(not _is_plain_merge(ours, theirs, merged) for theirs in others):
        selected.append(ours)
    for theirs, base in zip(others, bases, strict=True):
        for side, other in ((ours, theirs), (theirs, ours)):
            if side and base and _drops_change(merged.lines, side.lines, _get_lines(other), base.lines):
                selected.append(side)
    return list(dict.fromkeys(selected))


def _is_plain_merge(ours: FunctionVersion | None, theirs: FunctionVersion | None, merged: FunctionVersion) -> bool:
    """Whether the merge added no line of its own, and dropped none that both parents have."""
    first, second = _get_lines(ours), _get_lines(theirs)
    return first & second <= merged.lines <= first | second


def _drops_change(merged: Counter[str], side: Counter[str], other: Counter[str], base: Counter[str]) -> bool:
    """Whether `merged` lacks a line that `side` added to `base`, or has one that it removed."""
    expected = side + other - base  # a common line such as `}` may be added by one side and removed by the other
    lost = (side - base) & (side - merged) & (expected - merged)
    restored = (base - side) & (merged - side) & (merged - expected)
    return bool(lost or restored)


def _get_lines(version: FunctionVersion | None) -> Counter[str]:
    return version.lines if version else Counter()
