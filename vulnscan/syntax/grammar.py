"""Asks tree-sitter whether a signature declares a function, and where its name is."""

from functools import cache

import tree_sitter_c
import tree_sitter_cpp
from tree_sitter import Language, Node, Parser

# Error recovery is superlinear, so a longer signature is left to the heuristics and no parse can stall.
_MAX_SIGNATURE_LENGTH = 2000
_NAMES = frozenset({"identifier", "field_identifier", "operator_name", "destructor_name", "qualified_identifier"})


@cache
def _load_languages() -> tuple[Language, Language]:
    return Language(tree_sitter_cpp.language()), Language(tree_sitter_c.language())


def parse_name_span(signature_text: str) -> tuple[int, int] | None:
    """The name's span, from whichever grammar reads the signature as one error-free function definition."""
    if len(signature_text) > _MAX_SIGNATURE_LENGTH:
        return None
    for language in _load_languages():
        root = Parser(language).parse(signature_text.encode() + b"{}").root_node
        if not root.has_error and root.named_child_count == 1:
            node = root.named_children[0]
            while node.type in ("template_declaration", "linkage_specification"):
                node = node.named_children[-1]
            if node.type == "function_definition" and (name := _find_name_node(node)):
                return name.start_byte, name.end_byte
    return None


def _find_name_node(definition: Node) -> Node | None:
    """`class API Name {` parses without error as a function, but has no parameter list."""
    node, has_parameters = definition.child_by_field_name("declarator"), False
    while node is not None and node.type not in _NAMES:
        has_parameters |= node.type == "function_declarator"
        node = node.child_by_field_name("declarator") or node.named_child(0) if node.named_child_count else None
    return node if has_parameters else None
