"""Finds a declaration among the visible files, and parses only the file that has it."""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from tree_sitter import Node

from vulnscan.index.declarations import Declaration, Declarations, collect_declarations
from vulnscan.index.skeleton import build_skeleton
from vulnscan.index_cache import memoize
from vulnscan.syntax.parser import parse_source, parse_text
from vulnscan.syntax.preprocessor import blank_ranges

if TYPE_CHECKING:
    from vulnscan.index.scope import FileScope


class _Outline(NamedTuple):
    skeleton: str  # expanded and repaired
    type_names: list[str]
    value_names: list[str]
    prototype_names: list[str]


class FileDeclarations:
    """Those of one file. Their names come from the index cache."""

    def __init__(self, scope: "FileScope") -> None:
        self._scope = scope

    @cached_property
    def outline(self) -> _Outline:
        scope = self._scope
        inputs = [repr(scope.flags), *sorted(scope.library.user_names), *(found.digest for found in scope.closure)]
        return _Outline(*memoize("declarations", "\n".join(inputs), self._build_outline))

    @cached_property
    def parsed(self) -> Declarations:
        return self._collect(parse_text(self.outline.skeleton, is_cpp=self._scope.is_cpp))

    def _build_outline(self) -> _Outline:
        scope = self._scope
        text = blank_ranges(scope.file.preprocessed.text, scope.macros.table.inactive_ranges)
        skeleton = build_skeleton(text, scope.functions, scope.macros.expander)
        root, repaired = parse_source(skeleton, is_cpp=scope.is_cpp, is_type_name=lambda _: False)
        self.parsed = parsed = self._collect(root)
        return _Outline(repaired.text, [*parsed.types], [*parsed.values], [*parsed.prototypes])

    def _collect(self, root: Node) -> Declarations:
        return collect_declarations(root, self._scope.file.path, is_cpp=self._scope.is_cpp)


class VisibleDeclarations:
    def __init__(self, files: list[FileDeclarations]) -> None:
        """A later file overrides an earlier one."""
        self._types = {name: file for file in files for name in file.outline.type_names}
        self._values = {name: file for file in files for name in file.outline.value_names}
        self._prototypes = {name: file for file in files for name in file.outline.prototype_names}

    def has_type(self, name: str) -> bool:
        return name in self._types

    def find_type(self, name: str) -> Declaration | None:
        return self._types[name].parsed.types[name] if name in self._types else None

    def find_value(self, name: str) -> Declaration | None:
        return self._values[name].parsed.values[name] if name in self._values else None

    def find_prototypes(self, name: str) -> tuple[Declaration, ...]:
        return self._prototypes[name].parsed.prototypes[name] if name in self._prototypes else ()
