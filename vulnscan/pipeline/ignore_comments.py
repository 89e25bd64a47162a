"""`vulnscan: ignore` and `vulnscan: ignore[rule-id, ...]` comments."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from vulnscan.diagnostics.findings import Finding
from vulnscan.syntax.lexer import TOKEN
from vulnscan.syntax.pairing import FunctionVersion
from vulnscan.syntax.units import Function, SourceFile

# The marker must start the comment, or a line of a block comment. Anywhere else it is prose.
_DIRECTIVE = re.compile(
    r"(?:\A/[/*]+[!<]*|\n[ \t]*+\**+)[ \t]*+(?P<text>vulnscan:\s*ignore(?![\w-])(?:\[(?P<rules>[^\]\n]*)\])?.*)"
)
_DECLARATION_ENDS = frozenset(";{}#")


@dataclass(frozen=True, slots=True)
class IgnoreComment:
    line: int
    text: str  # from the marker to the end of its line, with normalized spaces
    rule_ids: tuple[str, ...]  # empty for every rule
    function: Function | None  # the function that it is in or directly above
    code_line: int | None  # its own line if that has code, else the next that does; None above a function
    is_inherited: bool = False  # the function had it before the scanned change

    def hides(self, finding: Finding) -> bool:
        """For a finding of `function`. In a function's body, a flaw rule's id applies to one line."""
        if not self.rule_ids:
            return not (self.is_inherited and finding.is_introduced)
        return finding.rule in self.rule_ids and (not finding.is_flaw or self.code_line in (None, finding.line))


def find_ignore_comments(file: SourceFile) -> Iterator[IgnoreComment]:
    if "vulnscan:" not in file.text:
        return
    end_lines = [function.end_line for function in file.functions]

    def find_function(line: int) -> Function | None:
        index = bisect_left(end_lines, line)
        return next((found for found in file.functions[index : index + 1] if found.start_line <= line), None)

    def build_comment(line: int, directive: re.Match[str], code_line: int) -> IgnoreComment:
        function = find_function(code_line)
        is_above = function is not None and line < function.start_line
        rule_ids = tuple((directive["rules"] or "").replace(",", " ").split())
        text = " ".join(directive["text"].removesuffix("*/").split())
        return IgnoreComment(line, text, rule_ids, function, None if is_above else code_line)

    pending: list[tuple[int, re.Match[str]]] = []  # directives that apply to the next code
    line, last_code_line = 1, 0
    for token in TOKEN.finditer(file.text):
        if token.lastgroup == "comment":
            for directive in _DIRECTIVE.finditer(token[0]):
                if line == last_code_line:
                    yield build_comment(line, directive, line)
                else:
                    pending.append((line, directive))
        elif token.lastgroup != "newline":
            last_code_line = line
            # Code that neither ends a declaration nor is in a function, such as an attribute macro, is passed over.
            if pending and (token[0] in _DECLARATION_ENDS or find_function(line)):
                yield from (build_comment(*directive, line) for directive in pending)
                pending = []
        line += token[0].count("\n")
    yield from (build_comment(*directive, line + 1) for directive in pending)


def mark_inherited_comments(
    comments: Iterable[IgnoreComment], origins: Mapping[Function, FunctionVersion | None]
) -> Iterator[IgnoreComment]:
    """Sets `is_inherited`. Each comment of a function's earlier version matches one with the same text."""
    old_counts: dict[str, Counter[tuple[Function | None, str]]] = {}  # by path
    for comment in comments:
        if not (before := comment.function and origins.get(comment.function)):
            yield comment
            continue
        if before.file.path not in old_counts:
            old_counts[before.file.path] = Counter(
                (old.function, old.text) for old in find_ignore_comments(before.file)
            )
        counts, key = old_counts[before.file.path], (before.function, comment.text)
        yield replace(comment, is_inherited=counts[key] > 0)
        counts[key] -= 1
