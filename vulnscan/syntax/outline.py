"""Walks a masked file's braces: enters namespaces and classes, and steps over every other block."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from vulnscan.sources.limits import MAX_BLOCK_NESTING, MAX_NESTING, NestingLimitError
from vulnscan.syntax.declarators import find_scope_name, flatten, is_annotated_variable
from vulnscan.syntax.signatures import Signature, read_signature

_BRACE = re.compile(r"[{}]")
_DELIMITER = re.compile(r"[(){};]|\b(?:(?:public|protected|private)(?:\s++\w++)?|signals|Q_SIGNALS)\s*+:(?!:)")
_SIGNATURE_CONTINUES = re.compile(r"\s*+(?:[,{>=|&]|\.\.\.)")
_REQUIRES_EXPRESSION = re.compile(r"(?:requires|=|&&|\|\|)\s*+requires\s*+(?:\([^()]*+\)\s*+)?\Z")
_CATCH = re.compile(r"\s*+catch\s*+\([^{};]*+(?=\{)")
_TRY = re.compile(r"(?<=[\s)])try(?=\s*+(?::|\Z))")
_OLD_STYLE_PARAMETERS = re.compile(
    r"\w\s*+\(\s*+(\w++(?:\s*+,\s*+\w++)*+)\s*+\)"
    r"(?:\s*+\)\s*+(?:\([^()]*+\)|\[[^][]*+\])){0,8}+(?=\s*+\w)"  # the rest of a returned pointer's declarator
)
_SEMICOLON = re.compile(r"\s*+;")
_MAX_OLD_STYLE_DECLARATIONS = 32


@dataclass(frozen=True, slots=True)
class Block:
    name: str | None  # qualified; None for statements that belong to no function
    start: int
    end: int


def outline(masked: str, source: str) -> Iterator[Block]:
    closers = _pair_braces(masked)
    scopes: list[str] = []
    statement_starts = deque([0], _MAX_OLD_STYLE_DECLARATIONS)  # since the last brace; the last starts the signature
    after_brace = 0
    position = parens = 0
    while delimiter := _DELIMITER.search(masked, position):
        token, offset, position = delimiter[0], delimiter.start(), delimiter.end()
        if token in "()":
            parens = parens + 1 if token == "(" else max(parens - 1, 0)
            continue
        if token == ";":
            statement_starts.append(position)
            parens = 0
            continue
        if token == "}":
            if not scopes and len(statement_starts) > 1:  # the tail of a function whose braces do not pair
                yield Block(None, after_brace + 1, position)
            del scopes[-1:]
        elif token == "{":
            end = closers.get(offset)
            if end and (parens or _is_inside_signature(masked, statement_starts[-1], offset, end)):
                if parens and masked.find(";", offset, end) >= 0:
                    yield Block(None, offset, end)
                position = end
                continue
            start, signature_end = _find_signature_span(masked, statement_starts, offset)
            signature_text = _TRY.sub("   ", masked[start:signature_end])
            flat = flatten(signature_text)
            if (scope := find_scope_name(flat)) is not None:
                scopes.append(scope)
                if len(scopes) > MAX_NESTING:
                    raise NestingLimitError(f"namespaces or classes nest more than {MAX_NESTING} deep")
            elif _is_brace_initializer(masked, flat, offset, end):
                position = closers[offset]
            else:
                position = _find_block_end(masked, source, closers, offset)
                has_statements = masked.find(";", offset, position) >= 0
                signature = _read_qualified_signature(
                    signature_text, flat, source[start:signature_end], scopes, has_statements=has_statements
                )
                if signature:
                    yield Block(signature.name, start + signature.start, position)
                elif has_statements:
                    yield Block(None, offset, position)
        statement_starts.clear()
        statement_starts.append(position)
        after_brace, parens = position, 0


def _read_qualified_signature(
    signature_text: str, flat: str, source_text: str, scopes: list[str], *, has_statements: bool
) -> Signature | None:
    """With the name qualified by its scopes."""
    enclosing, skipped = scopes[-1].rpartition("::")[2] if scopes else "", 0
    found = read_signature(signature_text, flat, source_text, enclosing)
    if found is None and has_statements and "\n\n" in source_text:
        # Text that is not C, such as a `#pragma asm` section, has run into the signature.
        skipped = source_text.rindex("\n\n")
        found = read_signature(
            signature_text[skipped:], flatten(signature_text[skipped:]), source_text[skipped:], enclosing
        )
    if found is None:
        return None
    return Signature("::".join(filter(None, [*scopes, found.name.removeprefix("::")])), skipped + found.start)


def _pair_braces(masked: str) -> dict[int, int]:
    """From each `{` to just past its `}`."""
    closers: dict[int, int] = {}
    open_braces: list[int] = []
    for brace in _BRACE.finditer(masked):
        if brace[0] == "{":
            open_braces.append(brace.start())
            if len(open_braces) > MAX_BLOCK_NESTING:
                raise NestingLimitError(f"braces nest more than {MAX_BLOCK_NESTING:,} deep")
        elif open_braces:
            closers[open_braces.pop()] = brace.end()
    return closers


def _is_inside_signature(masked: str, signature_start: int, opening: int, end: int) -> bool:
    """Braces of a member initializer, a template argument, a constraint or a concept."""
    if _SIGNATURE_CONTINUES.match(masked, end) and masked.find(";", opening, end) < 0:
        return True
    return bool(_REQUIRES_EXPRESSION.search(masked, max(signature_start, opening - 400), opening))


def _is_brace_initializer(masked: str, flat: str, opening: int, end: int | None) -> bool:
    if end is None or not _SEMICOLON.match(masked, end):
        return False
    return masked.find(";", opening, end) < 0 and is_annotated_variable(flat)


def _find_signature_span(masked: str, statement_starts: deque[int], opening: int) -> tuple[int, int]:
    """A K&R definition declares its parameters between its signature and its brace."""
    if not masked[statement_starts[-1] : opening].strip():
        end = statement_starts[-1]
        for start in islice(reversed(statement_starts), 1, None):
            if lists := list(_OLD_STYLE_PARAMETERS.finditer(masked, start, end)):
                return start, lists[-1].end()
            end = start
    return statement_starts[-1], opening


def _find_block_end(masked: str, source: str, closers: dict[int, int], opening: int) -> int:
    if opening not in closers:
        # Unfinished code. Ending at a brace in the margin saves the functions after it.
        return source.find("\n}", opening) + 2 if source.find("\n}", opening) >= 0 else len(source.rstrip())
    end = closers[opening]
    while (handler := _CATCH.match(masked, end)) and handler.end() in closers:
        end = closers[handler.end()]
    return end
