"""Rewrites unusual spellings of tokens to the usual ones. Every function keeps the length of its input."""

import re

from vulnscan.syntax.lexer import COMMENT

_SPLICE = r"\\[ \t]*+\n"
_SPLIT_TOKEN_TAIL = re.compile(
    rf"\\(?:(?<=\w\\)[ \t]*+\n(?:(?:{_SPLICE})*+\w++)++|(?<=[/*]\\)[ \t]*+\n(?:{_SPLICE})*+[/*])", re.ASCII
)
_TRAIL_BACKSLASH = re.compile(r"\\(?<=[^\0-\x7f]\\)")
_CLOSED_LITERALS = re.compile(rf"""(?:{COMMENT}|"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[^"\\])*+\\?""")
_DIGRAPHS = {b"<%": b"{ ", b"%>": b" }", b"<:": b"[ ", b":>": b" ]"}
# `<::` is `<` and `::`, as in `vector<::Item>`, unless `:` or `>` follows.
_DIGRAPH = re.compile(rb"<%|%>(?<!operator%>)|<:(?!:[^:>])|:>")


def join_split_tokens(text: str) -> str:
    """Moves each line splice inside a word or a comment delimiter to the end of that token."""

    def move_splices(tail: re.Match[str]) -> str:
        return re.sub(_SPLICE, "", tail[0]) + "".join(re.findall(_SPLICE, tail[0]))

    return _SPLIT_TOKEN_TAIL.sub(move_splices, text)


def blank_trail_backslashes(text: str) -> str:
    """The second byte of a Shift-JIS, GBK or Big5 character can be a backslash, which would escape a closing quote.

    A backslash after a non-ASCII character is blanked only if that closes the string literals of its line.
    """

    def repair_line(line: str) -> str:
        repaired = _TRAIL_BACKSLASH.sub(" ", line)
        is_repaired = repaired != line and _CLOSED_LITERALS.fullmatch(repaired) and not _CLOSED_LITERALS.fullmatch(line)
        return repaired if is_repaired else line

    if text.isascii() or not _TRAIL_BACKSLASH.search(text):
        return text
    return "\n".join(map(repair_line, text.split("\n")))


def replace_digraphs(masked: bytearray) -> None:
    """Edits `masked` in place. Its comments and literals must already be blank."""
    for digraph in list(_DIGRAPH.finditer(masked)):
        masked[digraph.start() : digraph.end()] = _DIGRAPHS[bytes(digraph[0])]
