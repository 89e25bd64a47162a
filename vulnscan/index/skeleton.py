"""Reduces a file to its declarations, which are much cheaper to parse than its function bodies."""

import re
from collections.abc import Sequence

from vulnscan.index.definitions import ProjectFunction
from vulnscan.syntax.macros import MacroExpander
from vulnscan.syntax.source_map import MappedSource, Replacement

_LARGE_INITIALIZER = re.compile(r"=\s*+(\{[^;]{300,}+);")
_MEMBER_INITIALIZERS = re.compile(r"\)\s*:(?!:).*", re.DOTALL)


def build_skeleton(text: str, functions: Sequence[ProjectFunction], expander: MacroExpander) -> MappedSource:
    """`text` with its macros expanded, and without `functions` and large initializers."""
    source = MappedSource(" ".join(_remove_functions(text, functions).split()))
    source = source.rewrite(
        Replacement(*match.span(1), "{ .elided = 0 }") for match in _LARGE_INITIALIZER.finditer(source.text)
    )
    return source.rewrite(expander.find_expansions(source.text))


def _remove_functions(text: str, functions: Sequence[ProjectFunction]) -> str:
    parts: list[str] = []
    position = 0
    for function in functions:
        parts.append(text[position : function.start])
        if function.qualifier:
            parts.append(_extract_method_declaration(text[function.start : function.end], function.short_name))
        position = function.end
    return "".join(parts) + text[position:]


def _extract_method_declaration(definition: str, name: str) -> str:
    """A method that is defined in its class is also its declaration. `definition` is blank if it is inactive."""
    head = definition.partition("{")[0]
    if not definition.strip() or f"::{name}" in head:
        return ""
    return _MEMBER_INITIALIZERS.sub(")", head) + ";"
