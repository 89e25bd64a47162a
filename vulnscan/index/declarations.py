"""Lists the declarations outside function bodies by name. They are resolved only when they are used."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tree_sitter import Node

from vulnscan.analysis.lowering.context import get_base_name, split_qualified_name
from vulnscan.analysis.lowering.declarators import RECORD_SPECIFIERS
from vulnscan.syntax.parser import get_text

_CONTAINERS = frozenset(
    {
        "namespace_definition",
        "linkage_specification",
        "declaration_list",
        "template_declaration",
        "ERROR",
        "export_declaration",
    }
)
_DECLARED_NAMES = frozenset(
    {"identifier", "field_identifier", "type_identifier", "primitive_type", "qualified_identifier"}
)


class Declaration(NamedTuple):
    node: Node
    declarator: Node | None  # None where `node` declares one name
    owner: str  # the enclosing class
    path: str


@dataclass(slots=True)
class Declarations:
    """A member of a class is listed as `Class::name`."""

    types: dict[str, Declaration] = field(default_factory=dict)
    values: dict[str, Declaration] = field(default_factory=dict)
    prototypes: dict[str, tuple[Declaration, ...]] = field(default_factory=dict)


def collect_declarations(root: Node, path: str, *, is_cpp: bool) -> Declarations:
    collector = _Collector(path, is_cpp=is_cpp)
    pending = [(child, "") for child in reversed(root.named_children)]
    while pending:
        pending += reversed(collector.visit(*pending.pop()))
    return collector.declarations


class _Collector:
    def __init__(self, path: str, *, is_cpp: bool) -> None:
        self.declarations = Declarations()
        self._path, self._is_cpp = path, is_cpp

    def visit(self, node: Node, owner: str) -> list[tuple[Node, str]]:
        """Returns the nodes inside `node` that may declare more, each with its owner."""
        kind = node.type
        if kind in _CONTAINERS:
            return [(child, owner) for child in node.named_children]
        if kind in RECORD_SPECIFIERS or kind == "enum_specifier":
            return self._visit_specifier(node, owner)
        if kind == "alias_declaration":
            name = _qualify_name(owner, get_text(node.named_children[0]))
            self.declarations.types[name] = Declaration(node, None, owner, self._path)
        elif kind in ("declaration", "type_definition", "field_declaration"):
            is_instance_member = kind == "field_declaration" and b"static" not in (node.text or b"")
            if not node.has_error and not is_instance_member:
                self._add_declarators(node, owner)
            if specifier := node.child_by_field_name("type"):
                return [(specifier, owner)]
        return []

    def _visit_specifier(self, node: Node, owner: str) -> list[tuple[Node, str]]:
        body, name_node = node.child_by_field_name("body"), node.child_by_field_name("name")
        if body is None:
            return []
        declaration = Declaration(node, None, owner, self._path)
        scopes, last = split_qualified_name(name_node) if name_node else ([], None)
        name = get_base_name(last) if last else ""
        qualifier = get_base_name(scopes[-1]) if scopes else owner
        is_specialization = last is not None and last.type == "template_type"
        if name and not is_specialization:
            self.declarations.types.setdefault(f"struct {name}", declaration)
            if self._is_cpp:
                self.declarations.types.setdefault(_qualify_name(qualifier, name), declaration)
        if node.type == "enum_specifier":
            self._add_enumerators(declaration, body, name, qualifier)
            return []
        if self._is_cpp:
            return [(member, name) for member in body.named_children]
        # In C, only a nested definition declares a name, and it has file scope.
        has_nested_definition = b"{" in (body.text or b"")[1:]
        members = body.named_children if has_nested_definition else []
        return [(member, "") for member in members if b"{" in (member.text or b"")]

    def _add_enumerators(self, declaration: Declaration, body: Node, enum_name: str, qualifier: str) -> None:
        is_scoped = any(child.type in ("class", "struct") for child in declaration.node.children[:2])
        for enumerator in body.named_children:
            if enumerator.named_child_count:
                name = get_text(enumerator.named_children[0])
                self.declarations.values[f"{enum_name}::{name}"] = declaration
                if not is_scoped:
                    self.declarations.values[_qualify_name(qualifier, name)] = declaration

    def _add_declarators(self, node: Node, owner: str) -> None:
        declarations = self.declarations
        for declarator in node.children_by_field_name("declarator"):
            name, is_function = _find_name(declarator)
            key, declaration = _qualify_name(owner, name), Declaration(node, declarator, owner, self._path)
            if node.type == "type_definition":
                declarations.types.setdefault(key, declaration)
            elif not is_function:
                if declarator.type == "init_declarator" or key not in declarations.values:
                    declarations.values[key] = declaration
            elif not owner:
                declarations.prototypes[name] = (*declarations.prototypes.get(name, ()), declaration)


def _qualify_name(owner: str, name: str) -> str:
    return f"{owner}::{name}" if owner else name


def _find_name(declarator: Node) -> tuple[str, bool]:
    """The declared name, and whether it names a function."""
    node, innermost = declarator, ""
    while node.type not in _DECLARED_NAMES and node.named_child_count:
        innermost = innermost if node.type == "parenthesized_declarator" else node.type
        node = node.child_by_field_name("declarator") or node.named_children[-1]
    return get_text(node), innermost == "function_declarator"
