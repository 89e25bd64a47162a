"""Parses expanded code with tree-sitter, repairing what unknown macros and type names make unparseable."""

import re
from collections.abc import Callable, Iterator
from functools import cache

import tree_sitter_c
import tree_sitter_cpp
from tree_sitter import Language, Node, Parser

from vulnscan.syntax.macros import split_arguments
from vulnscan.syntax.source_map import MappedSource, Replacement

LOOP_MACRO = re.compile(r"(?i)for_?each|_walk|_iterate")

# The grammar has no symbol table, so it reads `(T)*p` as a multiplication.
_AMBIGUOUS_CAST = re.compile(r"\(\s*+([A-Za-z_]\w*+)\s*+\)(?=\s*+(?:[*(]|&(?!&)|[-+]))")
_LIKELY_CAST = re.compile(r"\(\s*\w+_t\s*\)|\([A-Z]\w+\) ?[&*]\w")
_CALLEE_END = re.compile(r"(?<!return)(?<!else)(?<!case)(?<=[\w>\]])\s{0,40}\Z")
_STATEMENT_CALL = re.compile(r"(?:[;{}):]|\belse\b)\s*+(?!(?:if|for|while|switch|return|catch|else)\b)(\w++)\s*+(?=\()")
# Constructs that the C++ grammar lacks, each with an equivalent that it has.
_DIALECTS = [
    (re.compile(pattern), template)
    for pattern, template in (
        (r"\bemit\s+(?=\w)|^\s*friend\b|\bswitch \(0\)\s*case 0:\s*default:", " "),
        (r"\b(?:foreach|Q_FOREACH)\s*\(([^,;]+),", r"for (\1:"),
        (r"\b(public|protected|private)\s+slots\b", r"\1"),
        (r"\bsignals\s*:", "public:"),
        (r"->\*", "->"),
        (r"\b__try\b", "try"),
        (r"\b__finally\b", "catch (__finally)"),
        (r"\b__except\s*\([^{;]*\)(?=\s*\{)", "catch (...)"),
    )
]
_NEXT_TOKEN = re.compile(r"\s*+(.?)")
_ANNOTATION = re.compile(
    r"(?<![\w.>])(?:_[A-Z]\w*_(?:\s*\([^()]*\))?|__[a-z_]+|[A-Z][A-Z0-9_]+)(?=\s++(?:\w++\s*+[*&]*+\s*+\w))"
    r"|(?:(?<=\w )|(?<=\*)|(?<=\* ))(?<!struct )(?<!const )(?<!return )(?<!case )(?<!goto )(?<!else )(?<!static )"
    r"(?:__[a-z_]+|[A-Z][A-Z0-9_]+)(?=\s++[*\w])"
)
_TYPE_ARGUMENT = re.compile(
    r"(?<=[(,])\s*+(?:(?:const|struct|union|enum|unsigned|signed|long)\s++)*"
    r"(?:(?:struct|union|enum|unsigned)\s++\w++[\s*]*+|\w++\s*+\*[\s*]*+)(?=[,)])"
)


@cache
def _get_parser(is_cpp: bool) -> Parser:
    return Parser(Language(tree_sitter_cpp.language() if is_cpp else tree_sitter_c.language()))


def parse_source(
    source: MappedSource, *, is_cpp: bool, is_type_name: Callable[[str], bool]
) -> tuple[Node, MappedSource]:
    """The root node, and the text that its offsets refer to."""
    source = source.rewrite(_disambiguate_casts(source.text, is_type_name))
    root = parse_text(source.text, is_cpp=is_cpp)
    for repair in (_repair_dialects, _remove_type_arguments, _repair_statement_macros, _remove_annotations):
        if not root.has_error:
            break
        errors = list(_find_error_ranges(root))
        repaired = source.rewrite(repair(source.text, errors))
        if repaired is not source:
            candidate = parse_text(repaired.text, is_cpp=is_cpp)
            if _measure_errors(list(_find_error_ranges(candidate))) < _measure_errors(errors):
                root, source = candidate, repaired
    return root, source


def parse_text(text: str, *, is_cpp: bool) -> Node:
    """Without repairs."""
    return _get_parser(is_cpp).parse(text.encode()).root_node


def get_text(node: Node) -> str:
    return (node.text or b"").decode()


def _disambiguate_casts(text: str, is_type_name: Callable[[str], bool]) -> Iterator[Replacement]:
    for match in _AMBIGUOUS_CAST.finditer(text):
        start = match.start()
        is_type = is_type_name(match[1]) or _LIKELY_CAST.match(text, start)
        if is_type and not _CALLEE_END.search(text, max(start - 50, 0), start):
            yield Replacement(start + 1, start + 1, "const ")


def _find_error_ranges(root: Node) -> Iterator[tuple[int, int]]:
    pending = [root]
    while pending:
        node = pending.pop()
        if node.is_error or node.is_missing:
            yield node.start_byte, node.end_byte
        else:
            pending += [child for child in reversed(node.children) if child.has_error or child.is_missing]


def _measure_errors(errors: list[tuple[int, int]]) -> int:
    return sum(end - start + 10 for start, end in errors)


def _repair_statement_macros(text: str, _errors: list[tuple[int, int]]) -> Iterator[Replacement]:
    """`list_for_each(item, list) {` becomes a loop, and `TRACE(x) next();` gets its semicolon."""
    for match in _STATEMENT_CALL.finditer(text):
        invocation = split_arguments(text, match.end())
        following = _NEXT_TOKEN.match(text, invocation[1]) if invocation else None
        if following is None:
            continue
        name, end, token = match[1], following.start(), following[1]
        starts_statement = token == "{" or token.isidentifier()
        if (starts_statement or token == "*") and LOOP_MACRO.search(name):
            yield Replacement(match.start(1), match.start(1), "while (")
            yield Replacement(end, end, ")")
        elif (starts_statement or token == "}") and name.isupper():
            yield Replacement(end, end, ";")


def _repair_dialects(text: str, _errors: list[tuple[int, int]]) -> Iterator[Replacement]:
    replacements = (
        Replacement(match.start(), match.end(), match.expand(template))
        for pattern, template in _DIALECTS
        for match in pattern.finditer(text)
    )
    return iter(sorted(replacements))


def _remove_annotations(text: str, errors: list[tuple[int, int]]) -> Iterator[Replacement]:
    """`char __user *buffer` and `class EXPORT Name`."""
    return _replace_near_errors(_ANNOTATION, " ", text, errors)


def _remove_type_arguments(text: str, errors: list[tuple[int, int]]) -> Iterator[Replacement]:
    """`list_entry(node, struct item, link)`."""
    return _replace_near_errors(_TYPE_ARGUMENT, "__type", text, errors)


def _replace_near_errors(
    pattern: re.Pattern[str], replacement: str, text: str, errors: list[tuple[int, int]]
) -> Iterator[Replacement]:
    position = 0
    for start, end in errors:
        statement_start = max(text.rfind(";", position, start), position)
        position = max(text.find(";", end) + 1 or len(text), position)
        for match in pattern.finditer(text, statement_start, position):
            yield Replacement(match.start(), match.end(), replacement)
