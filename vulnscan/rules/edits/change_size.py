"""The more code a change adds, the likelier it has replaced a lost protection in a way that is not recognized."""

from dataclasses import replace

from vulnscan.rules.edits.losses import Loss
from vulnscan.syntax.pairing import FunctionVersion

# In added statements.
MAX_SOLE_CHANGE_SIZE = 2
_MAX_SMALL_CHANGE_SIZE = 6
_MAX_LOCAL_EDIT_SIZE = 1


def count_added_statements(before: FunctionVersion | None, after: FunctionVersion) -> int:
    added = after.lines - before.lines if before else after.lines
    return sum(count for line, count in added.items() if line.strip("{}; "))


def mark_in_large_change(loss: Loss, edit_size: int, change_size: int) -> Loss:
    """`edit_size` is that of the function's edit alone."""
    is_assertion = loss.origin is not None and loss.origin.role == "assert"
    is_local = edit_size <= _MAX_LOCAL_EDIT_SIZE and loss.link == "direct" and not is_assertion
    if change_size <= _MAX_SMALL_CHANGE_SIZE or is_local or loss.is_direct_validation or loss.status == "missing":
        return loss
    return replace(loss, is_in_rewrite=True)
