"""Blanks comments, literals and directives, keeping every offset."""

import re
from dataclasses import dataclass

from vulnscan.syntax.conditionals import Directive, choose_branches
from vulnscan.syntax.lexer import CHARACTER, COMMENT, NUMBER, RAW_STRING, STRING
from vulnscan.syntax.spelling import blank_trail_backslashes, replace_digraphs

# Plain code is consumed inside the regex, so Python sees only comments and literals.
_UP_TO_OPAQUE = re.compile(
    rf"""(?:[^/"'\w]++|{NUMBER}|\w++(?!["'])|/(?![/*]))*+"""
    rf"(?:(?P<comment>{COMMENT})|(?P<literal>{RAW_STRING}|{STRING}|{CHARACTER})|\w+|\Z)"
)
_DIRECTIVE = re.compile(rb"\n[ \t\f]*+(?:#|%:)[ \t]*+(\w*)((?:[^\\\n]++|\\[ \t]*\n|\\)*+)")
_NON_ASCII = re.compile(r"[^\0-\x7f]")
_INVISIBLE = "\0\x1a\xa0\ufeff\u200b"
_FUNCTION_IN_MACRO = re.compile(
    rb"\w[\s*\\]++(?!(?:if|for|while|switch|catch)\b)[\w#]++\s*+\([^(){};]*+\)[\s\\]*+\{[^{};]*+;"
)


@dataclass(frozen=True, slots=True)
class MaskedSource:
    text: str  # ASCII, so tree-sitter's byte offsets are offsets into the source
    hidden: list[tuple[int, int, str]]  # blanked ranges that hold code, with the reason


def mask(text: str) -> MaskedSource:
    for character in _INVISIBLE:
        text = text.replace(character, " ")
    text = blank_trail_backslashes(text)
    masked = bytearray((text if text.isascii() else _NON_ASCII.sub("_", text)).encode())
    for match in _UP_TO_OPAQUE.finditer(text):
        if kind := match.lastgroup:
            start, end = match.span(kind)
            masked[start:end] = (b'""' if kind == "literal" and end - start > 1 else b"").ljust(end - start)
    replace_digraphs(masked)
    directives = [
        Directive(match[1], match[2], match.start(), match.end() - 1) for match in _DIRECTIVE.finditer(b"\n" + masked)
    ]
    hidden = []
    for directive in directives:
        masked[directive.start : directive.end] = b" " * (directive.end - directive.start)
        if directive.name == b"define" and _FUNCTION_IN_MACRO.search(directive.rest):
            hidden.append((directive.start, directive.end, "a function inside a #define"))
    hidden += choose_branches(masked, directives)
    return MaskedSource(masked.decode().replace("\\", " "), hidden)
