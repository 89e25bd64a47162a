"""The names that one file can see: its own, and those of everything that it includes."""

from collections.abc import Callable
from functools import cached_property
from math import inf
from typing import TYPE_CHECKING

from tree_sitter import Node

from vulnscan.analysis import ir, types
from vulnscan.analysis.library.model import Library
from vulnscan.analysis.lowering.context import Context, get_child
from vulnscan.analysis.lowering.declarations import create_global
from vulnscan.analysis.lowering.declarators import (
    Declarator,
    evaluate_enumerators,
    resolve_declarator,
    resolve_specifier,
    resolve_specifiers,
    resolve_type_descriptor,
)
from vulnscan.analysis.resolver import FunctionDefinition
from vulnscan.analysis.types import UNKNOWN, FunctionType, RecordType, Type
from vulnscan.index.declarations import Declaration
from vulnscan.index.definitions import ProjectFunction
from vulnscan.index.files import IndexedFile
from vulnscan.index.macros import VisibleMacros
from vulnscan.index.visible_declarations import FileDeclarations, VisibleDeclarations
from vulnscan.sources.build_flags import BuildFlags
from vulnscan.sources.selection import HEADER_SUFFIXES
from vulnscan.storage import compute_short_digest
from vulnscan.syntax.parser import parse_source
from vulnscan.syntax.source_map import MappedSource

if TYPE_CHECKING:
    from vulnscan.index.project import ProjectIndex

type Dependency = tuple[str, str]  # a file, the sources of a directory or with a stem, or a callee's calls


class FileScope:
    def __init__(self, project: "ProjectIndex", file: IndexedFile, flags: BuildFlags) -> None:
        self.file, self.flags, self._project = file, flags, project
        self.macros = VisibleMacros(project, self)
        self.own_declarations = FileDeclarations(self)
        self.dependencies: set[Dependency] = set()
        self.consulted_scopes: set[FileScope] = set()  # searched for the definitions of callees
        self._types: dict[Declaration, Type] = {}
        self._values: dict[Declaration | str, ir.Variable | ir.Constant | None] = {}
        self._enumerators: dict[Declaration, dict[str, ir.Constant]] = {}
        self._signatures: dict[str, list[FunctionType]] = {}
        self._found_definitions: dict[tuple[str, int], list[FunctionDefinition]] = {}

    @property
    def is_cpp(self) -> bool:
        return self.file.is_cpp

    @property
    def library(self) -> Library:
        return self._project.library

    @cached_property
    def mentions_packing(self) -> bool:
        return any(scope.file.mentions_packing for scope in self.closure if scope not in self._project.preludes)

    @cached_property
    def includes(self) -> list["FileScope"]:
        def resolve_include(name: str, is_quoted: bool) -> FileScope | None:
            return self._project.resolve_include(self.file.path, name, is_quoted, self.flags, self.dependencies)

        self.dependencies.update(("file", path) for path, _ in self.flags.forced_includes if path)
        forced = [
            (path and self._project.get_scope(path, self.flags)) or resolve_include(name, True)
            for path, name in self.flags.forced_includes
        ]
        included = [resolve_include(*include) for include in self.macros.local_table.includes]
        return [scope for scope in (*forced, *included) if scope and scope is not self]

    @cached_property
    def digest(self) -> str:
        """Of the file's path and text, and of the paths that its includes resolve to."""
        return compute_short_digest(self.file.path, self.file.digest, *(scope.file.path for scope in self.includes))

    @cached_property
    def closure(self) -> list["FileScope"]:
        """Every visible file. A later one overrides an earlier one, and this file is last."""
        visited = {self}
        order: list[FileScope] = []
        pending = [(self, iter(self.includes))]
        while pending:
            included = next(pending[-1][1], None)
            if included is None:
                order.append(pending.pop()[0])
            elif included not in visited:
                visited.add(included)
                pending.append((included, iter(included.includes)))
        if self in self._project.preludes:
            return order
        c_prelude, cpp_prelude = self._project.preludes
        return [c_prelude, cpp_prelude, *order] if self.is_cpp else [c_prelude, *order]

    def parse(self, source: MappedSource) -> tuple[Node, MappedSource]:
        return parse_source(source, is_cpp=self.is_cpp, is_type_name=lambda name: self._declarations.has_type(name))

    @cached_property
    def functions(self) -> list[ProjectFunction]:
        return [ProjectFunction(self, function, start) for function, start in self.file.functions]

    @cached_property
    def functions_by_name(self) -> dict[str, list[ProjectFunction]]:
        """Those of the selected configuration, by their unqualified names."""
        functions: dict[str, list[ProjectFunction]] = {}
        inactive = self.macros.table.inactive_ranges
        for function in self.functions:
            if not any(start <= function.start < end for start, end in inactive):
                functions.setdefault(function.short_name, []).append(function)
        return functions

    @cached_property
    def _declarations(self) -> VisibleDeclarations:
        return VisibleDeclarations([scope.own_declarations for scope in self.closure])

    @cached_property
    def _visible_functions(self) -> dict[str, list[ProjectFunction]]:
        functions: dict[str, list[ProjectFunction]] = {}
        for scope in self.closure:
            for name, found in scope.functions_by_name.items():
                functions[name] = functions.get(name, []) + found
        return functions

    def _find_declaration(self, find: Callable[[str], Declaration | None], name: str, owner: str) -> Declaration | None:
        if owner:
            if found := find(f"{owner}::{name}"):
                return found
            outer = self._declarations.find_type(f"struct {owner}")
            if outer and outer.owner and (found := find(f"{outer.owner}::{name}")):
                return found
        return find(name)

    def find_type(self, name: str, owner: str = "") -> Type | None:
        declaration = self._find_declaration(self._declarations.find_type, name, owner)
        if declaration is None and self.is_cpp:
            declaration = self._declarations.find_type(f"struct {name}")
        if declaration is None:
            return None
        if declaration not in self._types:
            self._types[declaration] = UNKNOWN  # in case it refers to itself
            self._types[declaration] = self._resolve_type(declaration)
        return self._types[declaration]

    def _resolve_type(self, declaration: Declaration) -> Type:
        context, node = Context(self, declaration.owner), declaration.node
        if node.type == "alias_declaration":
            return resolve_type_descriptor(context, get_child(node, "type"))
        if declaration.declarator is None:
            return resolve_specifier(context, node)
        return self._resolve_declarator(declaration)[0].type

    def _resolve_declarator(self, declaration: Declaration) -> tuple[Declarator, set[str]]:
        context = Context(self, declaration.owner)
        base, words = resolve_specifiers(context, declaration.node)
        if type(base) is RecordType and base.name:  # one type object for each record
            base = self.find_type(f"struct {base.name}") or base
        return resolve_declarator(context, declaration.declarator, base, words), words

    def find_value(self, name: str, owner: str = "") -> ir.Constant | ir.Variable | None:
        declaration = self._find_declaration(self._declarations.find_value, name, owner)
        if declaration is None:
            return self._evaluate_macro(name) if name in self.macros.expander.macros else None
        if declaration.declarator is None:
            return self._resolve_enumerators(declaration).get(name)
        if declaration not in self._values:
            self._values[declaration] = None  # in case it refers to itself
            self._values[declaration] = self._resolve_variable(name, declaration)
        return self._values[declaration]

    def _resolve_enumerators(self, declaration: Declaration) -> dict[str, ir.Constant]:
        if declaration not in self._enumerators:
            self._enumerators[declaration] = {}  # in case it refers to itself
            body = get_child(declaration.node, "body")
            self._enumerators[declaration] = evaluate_enumerators(Context(self, declaration.owner), body)
        return self._enumerators[declaration]

    def _resolve_variable(self, name: str, declaration: Declaration) -> ir.Variable:
        declarator, words = self._resolve_declarator(declaration)
        is_const, is_volatile = declarator.is_const, "volatile" in words
        if not is_const and ("static" in words or type(declarator.type) is types.PointerType):
            is_const = self._is_never_assigned(name, declaration, declarator)
        initializer = declarator.initializer or declaration.node.child_by_field_name("default_value")
        declarator = declarator._replace(is_const=is_const and not is_volatile, initializer=initializer)
        variable = create_global(Context(self, declaration.owner), declarator)
        variable.is_volatile = is_volatile
        return variable

    def _is_never_assigned(self, name: str, declaration: Declaration, declarator: Declarator) -> bool:
        if declaration.path != self.file.path or self.file.path.lower().endswith(HEADER_SUFFIXES):
            return False  # the assignments of other files are not counted
        if declarator.initializer is None or declarator.initializer.type == "null" or declarator.type.is_aggregate:
            return False
        return self.file.assignment_counts[name] == 1  # the initializer

    def _evaluate_macro(self, name: str) -> ir.Constant | ir.Variable | None:
        """A header may use a constant that only the file that includes it defines."""
        if name not in self._values:
            self._values[name] = None
            root, _ = self.parse(MappedSource(f"int value = {self.macros.expander.expand(name)};"))
            if not root.has_error and root.named_child_count == 1:
                value = Context(self).lower(root.named_children[0].named_children[-1].named_children[-1])
                self._values[name] = value if type(value) is ir.Constant else None
        return self._values[name]

    def find_signatures(self, name: str) -> list[FunctionType]:
        if name not in self._signatures:
            resolved = (
                self._resolve_declarator(declaration)[0].type
                for declaration in self._declarations.find_prototypes(name)
            )
            self._signatures[name] = [signature for signature in resolved if type(signature) is FunctionType]
        return self._signatures[name]

    def has_visible_definition(self, name: str) -> bool:
        return any(not function.owner for function in self._visible_functions.get(name, ()))

    def find_definitions(self, name: str, max_foreign_characters: int) -> list[FunctionDefinition]:
        if (key := (name, max_foreign_characters)) not in self._found_definitions:
            found = self.search_definitions(name, max_foreign_characters)
            is_usable = all(
                function.path == self.file.path or function.character_count <= max_foreign_characters
                for function in found
            )
            self._found_definitions[key] = [*found] if is_usable else []
        return self._found_definitions[key]

    def has_searched_for(self, short_names: set[str]) -> bool:
        return any(name.rpartition("::")[2] in short_names for name, _ in self._found_definitions)

    def clear_definitions(self) -> None:
        """Discards the results of `find_definitions`, which can be in files that are not included."""
        self._found_definitions.clear()
        self.consulted_scopes.clear()

    def search_definitions(self, name: str, max_characters: float = inf) -> list[ProjectFunction]:
        """In the visible files, then near the file that declares the function or its class.

        The second search may omit functions of more than `max_characters`.
        """
        owner, _, short_name = name.rpartition("::")
        if found := [function for function in self._visible_functions.get(short_name, ()) if function.owner == owner]:
            return found
        if owner:
            declaration = self._declarations.find_type(f"struct {owner}")
        else:
            declaration = next(iter(self._declarations.find_prototypes(name)), None)
        if declaration is None or not max_characters:
            return []
        return self._project.find_external_functions(self, declaration.path, owner, short_name, max_characters)
