"""A function of the project, as the analysis sees it."""

import re
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from tree_sitter import Node

from vulnscan.analysis.lowering.context import Context
from vulnscan.analysis.lowering.functions import resolve_signature
from vulnscan.analysis.resolver import FunctionDefinition
from vulnscan.analysis.types import UNKNOWN, FunctionType, RecordType
from vulnscan.diagnostics.spans import Span
from vulnscan.syntax.source_map import MappedSource, Replacement
from vulnscan.syntax.units import Function

if TYPE_CHECKING:
    from vulnscan.index.scope import FileScope

_DEFINITION_WRAPPERS = ("translation_unit", "template_declaration", "linkage_specification", "friend_declaration")
_STATIC = re.compile(r"[^(]*\bstatic\b")
_BRACE = re.compile(r"""[{}]|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'""")


class ProjectFunction(FunctionDefinition):
    line_shift = 0  # how far edits elsewhere in an editor's buffer have moved the function

    def __init__(self, scope: "FileScope", function: Function, start: int) -> None:
        self.resolver = self.scope = scope
        self.function, self.path, self.name = function, function.path, function.name
        self.start, self.end = start, start + len(function.code)
        self.qualifier, self.short_name = function.qualifier, function.short_name

    @cached_property
    def owner(self) -> str:
        """A qualifier that the index does not know is a class if it is capitalized, and otherwise a namespace."""
        is_class = self.qualifier and (
            self.qualifier[0].isupper() or type(self.scope.find_type(self.qualifier)) is RecordType
        )
        return self.qualifier if is_class else ""

    @property
    def preprocessed_text(self) -> str:
        """Comments are blank, so offsets are those of the file, less `start`."""
        return self.scope.file.preprocessed.text[self.start : self.end]

    @cached_property
    def character_count(self) -> int:
        return self.scope.file.count_characters(self.start, self.end)

    @cached_property
    def is_static(self) -> bool:
        return not self.owner and bool(_STATIC.match(self.scope.file.preprocessed.text, self.start, self.end))

    @cached_property
    def signature(self) -> FunctionType:
        node = _find_definition(self._parsed[0])
        if node is None:
            return FunctionType(UNKNOWN, [], is_variadic=True)
        return resolve_signature(Context(self.scope, self.owner), node)

    @cached_property
    def caller_count(self) -> int:
        return max(self.scope.file.count_callers(self.short_name) - 1, 0)

    def parse(self) -> tuple[Node, MappedSource]:
        _ = self.signature  # cached now, because it needs the tree that is released below
        root, source = self._parsed
        del self._parsed
        node = _find_definition(root)
        if node is None:
            # The signature does not parse, so the parameters are unknown names.
            placeholder = Replacement(0, _find_body_start(source.text), "void f(void) ")
            root, source = self.scope.parse(source.rewrite([placeholder]))
            node = _find_definition(root)
        return node or root, source

    def expand_source(self) -> MappedSource:
        return self.scope.macros.expand_range(self.start, self.end)

    def get_span(self, start: int, end: int) -> Span:
        span = self.scope.file.get_span(start, end)
        return replace(span, line=span.line + self.line_shift) if self.line_shift else span

    def get_source(self, start: int, end: int) -> str:
        return self.scope.file.text[start:end]

    @cached_property
    def _parsed(self) -> tuple[Node, MappedSource]:
        return self.scope.parse(self.expand_source())


def _find_definition(root: Node) -> Node | None:
    """None unless the declarator parses."""
    node = root
    while node.type != "function_definition" and node.named_child_count:
        if node.type not in _DEFINITION_WRAPPERS:
            return None
        node = node.named_children[-1]
    declarator, body = node.child_by_field_name("declarator"), node.child_by_field_name("body")
    if declarator is None or declarator.has_error or body is None:
        return None
    return node if node.start_byte < body.start_byte else None


def _find_body_start(text: str) -> int:
    """The offset of the last top-level opening brace."""
    depth = start = 0
    for match in _BRACE.finditer(text):
        start = match.start() if match[0] == "{" and depth == 0 else start
        depth += (match[0] == "{") - (match[0] == "}")
    return start
