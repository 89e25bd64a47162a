"""Rebuilds code from its tokens, so that no comment or layout can change a score.

The result has conventional spacing, one statement to a line and no indentation. Literals keep their content.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from unicodedata import normalize

from vulnscan.sources.decoding import normalize_line_ends
from vulnscan.syntax.lexer import TOKEN


@dataclass(frozen=True, slots=True)
class MappedText:
    text: str
    spans: tuple[tuple[int, int], ...]  # for each line of `text`, its first and last source line, from 0


_CONTROL = frozenset({"if", "for", "while", "switch", "catch"})
_BEFORE_EXPRESSION = frozenset({"return", "case", "else", "do", "throw", "goto", "delete", "co_return"})
_SPACED_KEYWORDS = _CONTROL | _BEFORE_EXPRESSION
_TYPE_KEYWORDS = frozenset(
    {"void", "char", "short", "int", "long", "float", "double", "signed", "unsigned", "bool", "const", "auto"}
)
_TAGS = frozenset({"struct", "union", "enum", "class", "const"})
_NO_SPACE_BEFORE = frozenset({",", ";", ")", "]", ".", "->", "->*", "["})
_NO_SPACE_AFTER = frozenset({"(", "[", ".", "->", "->*", "::", "!", "~", "#"})
_MAYBE_PREFIX = frozenset({"*", "&", "&&", "-", "+", "++", "--"})
_AFTER_BLOCK = frozenset({"else", "catch", ";", ",", ")"})
_BEFORE_INITIALIZER = frozenset({"=", ",", "(", "return"})
_SPLICE = re.compile(r"\\\n")
_OPEN_ESCAPE = re.compile(r'\\(?:x[0-9a-fA-F]*|[0-7]{1,2})"$')  # a digit after it would change its value
_MAX_JOINED_STRING_LENGTH = 10_000  # keeps joining linear
_DIRECTIVE_END = "\n"


def verbatim(code: str) -> MappedText:
    return MappedText(code, tuple((line, line) for line in range(code.count("\n") + 1)))


def canonicalize(code: str) -> MappedText:
    tokens, source_lines = _tokenize(normalize("NFC", normalize_line_ends(code)))
    lines: list[str] = []
    spans: list[tuple[int, int]] = []
    for start, end in _split_statements(tokens):
        line = _format_tokens(tokens[start:end], is_signature=not lines)
        lines.append(line)
        # A raw string keeps its line breaks, so one statement can fill several lines.
        spans += [(source_lines[start][0], source_lines[end - 1][1])] * (line.count("\n") + 1)
    return MappedText("\n".join(lines), tuple(spans))


def _tokenize(code: str) -> tuple[list[str], list[tuple[int, int]]]:
    """Tokens and their first and last source lines. Each directive is set between two `_DIRECTIVE_END`s."""
    tokens: list[str] = []
    source_lines: list[tuple[int, int]] = []
    line = 0
    at_line_start, in_directive = True, False
    for match in TOKEN.finditer(code):
        kind, token = match.lastgroup, match[0]
        if kind == "newline":
            if in_directive:
                tokens.append(_DIRECTIVE_END)
                source_lines.append((line, line))
            line += 1
            at_line_start, in_directive = True, False
        elif kind == "comment" or kind == "splice":
            line += token.count("\n")
        else:
            if at_line_start and token == "#":
                in_directive = True
                tokens.append(_DIRECTIVE_END)
                source_lines.append((line, line))
            at_line_start = False
            first_line = line
            if kind == "literal":
                line += token.count("\n")
                if 'R"' not in token[:4]:
                    token = _SPLICE.sub("", token)
                token = token.rstrip()  # only an unclosed literal ends in a space
            if token[0] in '>"' and tokens and (joined := _merge_tokens(tokens[-1], token)):
                tokens[-1] = joined
                source_lines[-1] = (source_lines[-1][0], line)
            else:
                tokens.append(token)
                source_lines.append((first_line, line))
    return tokens, source_lines


def _merge_tokens(left: str, right: str) -> str | None:
    """Formatters write `>>` as `> >`, and break a long string into two."""
    if left == right == ">":
        return ">>"
    is_plain_string = left[0] == left[-1] == '"' and 1 < len(left) < _MAX_JOINED_STRING_LENGTH
    if is_plain_string and right[0] == '"' and not (_OPEN_ESCAPE.search(left[-10:]) and right[1:2].isalnum()):
        return left[:-1] + right[1:]
    return None


def _split_statements(tokens: list[str]) -> Iterator[tuple[int, int]]:
    """The token ranges that make a line each."""
    start = parens = initializer_depth = 0
    outer_parens: list[int] = []
    in_directive = False
    for index, token in enumerate(tokens):
        if token == _DIRECTIVE_END:
            in_directive = not in_directive
            if start < index:
                yield start, index
            start = index + 1
            continue
        if in_directive:
            continue
        following = tokens[index + 1] if index + 1 < len(tokens) else ""
        ends = False
        if token == "(":
            parens += 1
        elif token == ")":
            parens = max(parens - 1, 0)
            ends = not parens and following not in ("{", ";") and _opens_condition(tokens, start)
        elif token == ";":
            ends, initializer_depth = not parens, 0
        elif token == "{":
            if initializer_depth or (index and tokens[index - 1] in _BEFORE_INITIALIZER):
                initializer_depth += 1
            else:
                outer_parens.append(parens)
                parens, ends = 0, True
        elif token == "}":
            if initializer_depth:
                initializer_depth -= 1
                continue
            if start < index:
                yield start, index
                start = index
            parens = outer_parens.pop() if outer_parens else 0
            ends = following not in _AFTER_BLOCK
        elif token == ":":
            is_label = index == start + 1 or tokens[start] == "case"
            ends = is_label and not parens and following != "{"
        elif token == "else":
            ends = following not in ("if", "{")
        if ends:
            yield start, index + 1
            start = index + 1
    if start < len(tokens):
        yield start, len(tokens)


def _opens_condition(tokens: list[str], start: int) -> bool:
    return any(token in _CONTROL for token in tokens[start : start + 3])


def _format_tokens(tokens: list[str], *, is_signature: bool) -> str:
    parts: list[str] = []
    previous = ""
    suppress_space = True  # no space may follow the previous token
    after_operand = False
    open_conditionals = 0
    for index, token in enumerate(tokens):
        is_operand = token[0].isalnum() or token[0] in "_$\"'"
        space, suppress_next_space = not suppress_space, token in _NO_SPACE_AFTER
        if token in _NO_SPACE_BEFORE:
            space = space and not after_operand and token in (".", "[")
        elif token == "(" or token == "::":
            space = space and not after_operand and previous != ">"
        elif token in _MAYBE_PREFIX:
            if after_operand and token in ("++", "--"):
                space, is_operand = False, True
            else:
                suppress_next_space = not after_operand or (
                    token in "*&" and (is_signature or _is_declarator(tokens, index))
                )
                # `- -x` and `& &x` must not fuse into other tokens.
                space = space or (previous[-1:] == token[0] and token != "*")
        elif token == "?":
            open_conditionals += 1
        elif token == ":":
            space = open_conditionals > 0 or previous in (")", ":", "::")
            open_conditionals = max(open_conditionals - 1, 0)
        if space:
            parts.append(" ")
        parts.append(token)
        after_operand = (is_operand and token not in _SPACED_KEYWORDS) or token in ")]"
        previous, suppress_space = token, suppress_next_space
    return "".join(parts)


def _is_declarator(tokens: list[str], index: int) -> bool:
    """Whether this `*` or `&` after a name makes a pointer type. A wrong guess only moves a space."""
    name = tokens[index - 1]
    return (
        index == 1
        or name in _TYPE_KEYWORDS
        or name.endswith("_t")
        or tokens[index - 2] in _TAGS
        or tokens[index + 1 : index + 2] in ([")"], ["*"], [","], [">"])
    )
