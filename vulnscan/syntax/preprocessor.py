"""Reads a file's directives, and selects one configuration of its `#if` groups."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from itertools import zip_longest
from typing import NamedTuple

from vulnscan.syntax.constants import evaluate_condition
from vulnscan.syntax.lexer import CHARACTER, COMMENT, NUMBER, RAW_STRING, STRING
from vulnscan.syntax.macros import Macro, MacroExpander

NON_ASCII_PLACEHOLDER = "$"
UNDEFINED_PREFIX = "-U"  # in a macro table, this prefix and a name mark a switch that the build turns off

_UP_TO_COMMENT = re.compile(
    rf"""(?:[^/"'\w]++|{NUMBER}|\w++(?!["'])|/(?![/*])|{RAW_STRING}|{STRING}|{CHARACTER}|\w++)*+"""
    rf"(?:(?P<comment>{COMMENT})|\Z)"
)
_DIRECTIVE = re.compile(r"\n[ \t\f]*+#[ \t]*+(\w*)((?:[^\\\n]++|\\[ \t]*\n|\\)*+)")
_SPLICE = re.compile(r"\\[ \t]*\n")
_DEFINITION = re.compile(r"([\w$]+)(?:\(([^)]*)\))?\s*(.*)", re.DOTALL)
_DEFINED = re.compile(r"\bdefined\s*(?:\(\s*(\w+)\s*\)|(\w+))")
_INVISIBLE = re.compile("[\0\x1a\xa0\ufeff\u200b]")
_NON_ASCII = re.compile(r"[^\0-\x7f]")
# A build system defines these, so they are not in the tree. Enabling them exposes the most code.
_FEATURE_SWITCH = re.compile(r"\b(?:(?:[A-Z0-9]+_+)?HAVE|CONFIG|USE|ENABLE|WITH)_\w+")
_SWITCH_DEFINITION = re.compile(rf"({_FEATURE_SWITCH.pattern})(?:\s+1)?")


class Directive(NamedTuple):
    name: str
    operand: str
    start: int
    end: int


class PreprocessedFile:
    """`text` is ASCII without comments or directives, and has the offsets of the file."""

    def __init__(self, text: str) -> None:
        if "\0" in text or "\x1a" in text or not text.isascii():  # faster than the regex
            text = _INVISIBLE.sub(" ", text)
        text = blank_ranges(text, (match.span("comment") for match in _UP_TO_COMMENT.finditer(text)))
        text = text if text.isascii() else _NON_ASCII.sub(NON_ASCII_PLACEHOLDER, text)
        self.directives = [
            Directive(match[1], _SPLICE.sub(" ", match[2]).strip(), match.start(), match.end() - 1)
            for match in _DIRECTIVE.finditer("\n" + text)
        ]
        self._starts = [directive.start for directive in self.directives]
        self.text = blank_ranges(text, ((directive.start, directive.end) for directive in self.directives))

    def iterate_directives(self, macros: Mapping[str, Macro]) -> Iterator[tuple[Directive, bool]]:
        """Each directive, and whether it is in an active branch. The caller updates `macros` as it iterates."""
        selector = _BranchSelector(macros)
        for directive, following in zip_longest(self.directives, self.directives[1:]):
            is_guard = following is not None and _is_include_guard(directive, following)
            selector.advance(directive._replace(name="if", operand="1") if is_guard else directive)
            yield directive, selector.is_active

    def select_configuration(self, start: int, end: int, macros: Mapping[str, Macro]) -> str:
        """`text[start:end]` with the inactive branches of the groups inside it blanked."""
        selector = _BranchSelector(macros)
        inactive: list[tuple[int, int]] = []
        position = start
        for directive in self.directives[bisect_left(self._starts, start) : bisect_left(self._starts, end)]:
            if not selector.is_active:
                inactive.append((position - start, directive.start - start))
            selector.advance(directive)
            position = directive.start
        return blank_ranges(self.text[start:end], inactive)


def _is_include_guard(directive: Directive, following: Directive) -> bool:
    """Only one that is named like a feature switch, such as `CONFIG_H`, which would count as defined."""
    if following.name != "define" or not (match := _SWITCH_DEFINITION.fullmatch(following.operand)):
        return False
    return re.findall(r"!|\w+", f"{directive.name} {directive.operand}") in (
        ["ifndef", match[1]],
        ["if", "!", "defined", match[1]],
    )


def split_definition(operand: str) -> tuple[str, str | None, str] | None:
    """The arguments of `Macro`."""
    match = _DEFINITION.match(operand)
    return (match[1], match[2], match[3]) if match else None


class _BranchSelector:
    def __init__(self, macros: Mapping[str, Macro]) -> None:
        self.is_active = True
        self._macros = macros
        self._groups: list[tuple[bool, bool]] = []  # whether the group is active, and whether a branch was selected

    def advance(self, directive: Directive) -> None:
        name = directive.name
        if name in ("if", "ifdef", "ifndef"):
            self._groups.append((self.is_active, False))
        elif name == "endif":
            self.is_active = self._groups.pop()[0] if self._groups else True
            return
        elif not name.startswith(("elif", "else")):
            return
        elif not self._groups:  # the group began before the range, so its first branch is the one being read
            self._groups.append((True, True))
        is_enabled, was_selected = self._groups[-1]
        self.is_active = is_enabled and not was_selected and _is_selected(directive, self._macros)
        self._groups[-1] = (is_enabled, was_selected or self.is_active)


def _is_selected(directive: Directive, macros: Mapping[str, Macro]) -> bool:
    def is_defined(name: str) -> bool:
        return name in macros or (bool(_FEATURE_SWITCH.match(name)) and UNDEFINED_PREFIX + name not in macros)

    if directive.name == "else":
        return True
    if directive.name.endswith("def"):
        return is_defined(directive.operand) != directive.name.endswith("ndef")
    condition = _DEFINED.sub(lambda match: "1" if is_defined(match[1] or match[2]) else "0", directive.operand)
    expanded = MacroExpander(macros).expand(condition)
    return evaluate_condition(_FEATURE_SWITCH.sub(lambda match: "1" if is_defined(match[0]) else "0", expanded))


def blank_ranges(text: str, ranges: Iterable[tuple[int, int]]) -> str:
    parts: list[str] = []
    position = 0
    for start, end in ranges:
        if start < end:
            parts += (text[position:start], " " * (end - start))
            position = end
    return "".join(parts) + text[position:]
