"""Finds the changed lines of a file that are outside its functions."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from itertools import takewhile

from vulnscan.index_cache import memoize
from vulnscan.syntax.canonical import canonicalize
from vulnscan.syntax.edits import compute_hunks
from vulnscan.syntax.units import SourceFile

# Canonical lines that define no value or type: includes, prototypes and the braces of namespaces.
_INERT_LINE = re.compile(
    r"# ?include\b.*|#pragma once|(?!typedef\b)\w[^=#(){}]*[ *&]\w+\([^{}]*\)[\w ]*;"
    r'|(?:namespace\b|extern "C")[\w: ]*\{|\};?|;|'
)
_IDENTIFIER = re.compile(r"[^\W\d]\w*")
EVERY_NAME = "<every name>"
_SWITCH = re.compile(r"# ?(?:if|el|pragma pack)")
_MACRO_NAME = re.compile(r"# ?(?:define|undef) (\w+)")
_DECLARED_NAME = re.compile(r"(?<!= )\b([^\W\d]\w*+) ?(?:[\[=;,]|: ?\d|$)")
_BRACED_INITIALIZER = re.compile(r"(?<==) ?\{.*")


def find_changed_declarations(before: SourceFile, after: SourceFile) -> list[tuple[int, int]]:
    """Line ranges of `after`, one for each gap between functions. A deletion is at the nearest surviving line."""
    if not after.text:
        return []
    (old, _), (new, spans) = _list_statements(before), _list_statements(after)
    function_starts = [function.start_line for function in after.functions]
    ranges: dict[int, tuple[int, int]] = {}  # by the index of the following function
    for hunk in compute_hunks("\n".join(old), "\n".join(new)):
        for index in hunk.added or [min(hunk.added.start, len(spans) - 1)]:
            first, last = spans[index] if spans else (1, 1)
            gap = bisect_left(function_starts, last)
            ranges[gap] = (ranges.get(gap, (first, last))[0], last)
    return list(ranges.values())


def find_redeclared_names(before: SourceFile, after: SourceFile) -> set[str]:
    """The names whose declarations differ. `EVERY_NAME` if an `#if` or a pragma does, which can affect any."""
    (old, _), (new, _) = _list_statements(before), _list_statements(after)
    removed, added = Counter(old) - Counter(new), Counter(new) - Counter(old)
    names = {name for statement in removed for name in _list_declared_names(_remove_kept_enumerators(statement, added))}
    # Only a macro gives an existing name a new meaning.
    names |= {name for statement in added if statement.startswith("#") for name in _list_declared_names(statement)}
    is_reconfigured = any(_SWITCH.match(statement) for statement in (*removed, *added))
    return names | {EVERY_NAME} if is_reconfigured and before.functions else names


def find_dependent_names(file: SourceFile, names: set[str]) -> set[str]:
    """The names that `file` declares with the help of any of `names`."""
    statements = (text for text in _list_statements(file)[0] if not names.isdisjoint(_IDENTIFIER.findall(text)))
    return {name for statement in statements for name in _list_declared_names(statement)}


def _list_declared_names(statement: str) -> list[str]:
    macro = _MACRO_NAME.match(statement)
    if statement.startswith("#"):
        return [macro[1]] if macro else []
    return _DECLARED_NAME.findall(_BRACED_INITIALIZER.sub("", statement))


def _remove_kept_enumerators(statement: str, added: Iterable[str]) -> str:
    """Those before the first difference keep their values."""
    if statement.startswith("#") or statement.endswith((";", "{")):
        return statement
    enumerators = statement.split(", ")
    comparisons = (map(str.__eq__, enumerators, other.split(", ")) for other in added)
    kept_count = max((sum(takewhile(bool, are_equal)) for are_equal in comparisons), default=0)
    return ", ".join(enumerators[kept_count:])


def _list_statements(file: SourceFile) -> tuple[list[str], list[tuple[int, int]]]:
    """The canonical lines outside functions and skips, and the first and last line number of each."""
    texts, spans = memoize("statements", file.text, lambda: _find_statements(file))
    return texts, spans


def _find_statements(file: SourceFile) -> tuple[list[str], list[tuple[int, int]]]:
    lines = list(file.lines)
    # In reverse, so that the columns of earlier functions on the same line stay valid.
    for function in reversed(file.functions):
        first, last = function.start_line - 1, function.end_line - 1
        end_column = len(function.code.rpartition("\n")[2]) + (function.column - 1 if first == last else 0)
        head, tail = lines[first][: function.column - 1], lines[last][end_column:]
        lines[first : last + 1] = [head, *[""] * (last - first)]
        lines[last] += tail
    for skip in file.skipped:
        if skip.start_line and skip.end_line:
            lines[skip.start_line - 1 : skip.end_line] = [""] * (skip.end_line - skip.start_line + 1)
    canonical = canonicalize("\n".join(lines))
    statements = [
        (text, (first + 1, last + 1))
        for text, (first, last) in zip(canonical.text.split("\n"), canonical.spans, strict=False)
        if not _INERT_LINE.fullmatch(text)
    ]
    return [text for text, _ in statements], [span for _, span in statements]
