"""The training targets of a fix: its changed lines and its weakness family."""

from vulnscan.inference.probe.weaknesses import WEAKNESSES
from vulnscan.syntax.edits import compute_hunks
from vulnscan.training.data.examples import Edit
from vulnscan.training.data.overlap import get_canonical_text

_MIN_LINES = 10
_MAX_FIXED_LINES = 10


def get_fixed_lines(fix: Edit) -> set[int]:
    """Canonical lines of the vulnerable version. For a pure insertion, the line that follows it."""
    before = get_canonical_text(fix.before)
    hunks = compute_hunks(before, get_canonical_text(fix.after))
    return {index for hunk in hunks for index in hunk.removed or [min(hunk.removed.start, before.count("\n"))]}


def is_localizable(fix: Edit) -> bool:
    is_long = get_canonical_text(fix.before).count("\n") + 1 >= _MIN_LINES
    return is_long and 0 < len(get_fixed_lines(fix)) <= _MAX_FIXED_LINES


def get_weakness_family(cwes: tuple[int, ...]) -> str | None:
    return next((name for cwe in cwes for name, kind in WEAKNESSES.items() if cwe in kind.members), None)
