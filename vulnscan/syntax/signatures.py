"""Names the function that a signature declares, and finds where in the signature it begins."""

import re
from dataclasses import dataclass

from vulnscan.syntax.canonical import canonicalize
from vulnscan.syntax.declarators import STATEMENT_KEYWORDS, find_name_heuristically, is_macro_like, normalize_name
from vulnscan.syntax.grammar import parse_name_span

_LEADING_MACRO = re.compile(r"\s*+(?P<name>\w++)(?P<call>\s*+\(\s*+\))?")
_PART_OF_SIGNATURE = re.compile(r"__attribute|__declspec|alignas|decltype|_*typeof|explicit|requires")
_DECLARING_MACRO = re.compile(
    r"(?:^|_)(?:DECLARE|DEFINE|IMPLEMENT|REGISTER|INSTANTIATE|GENERATED|DISALLOW|DISABLE_COPY|BEGIN|END|PRAGMA"
    r"|PROPERTY|ENUM|FLAGS?|INTERFACES|SYMBOL|MODULE|DIAGNOSTIC|WARNINGS?|PUSH|POP)(?:_|$)",
    re.IGNORECASE,
)
_BLANK_LINE = re.compile(r"\n[ \t]*\n")
_ARGUMENTS = re.compile(r"\s*+\(\s*+\)(?P<parameters>\s*+\()?")
_TYPE_WORD = re.compile(r"\b(?!(?:static|inline|extern)\b)\w++(?!\s*+\()")
_MAX_NAME_LENGTH = 200


@dataclass(frozen=True, slots=True)
class Signature:
    name: str
    start: int  # in the signature


def read_signature(signature_text: str, flat: str, source: str, enclosing: str) -> Signature | None:
    """`signature_text` is masked, `flat` is flattened too, and `source` is the same range as it was written."""
    span = parse_name_span(signature_text)
    parsed = signature_text[span[0] : span[1]] if span else ""
    # The C grammar takes `operator` for a name, and either grammar may take an annotation for one.
    if parsed in ("", "operator") or is_macro_like(parsed):
        span = find_name_heuristically(signature_text, flat) or span
    if span is None:
        # A macro that expands to a whole signature, as in `FUZZ_TARGET { ... }`.
        return (
            Signature(signature_text.strip(), len(signature_text) - len(signature_text.lstrip()))
            if is_macro_like(signature_text.strip())
            else None
        )
    name = normalize_name(_restore_non_ascii(signature_text[span[0] : span[1]], source[span[0] : span[1]]))
    if name in STATEMENT_KEYWORDS:
        return None
    start, type_start = _skip_leading_macros(flat, source, span[0])
    arguments = _ARGUMENTS.match(flat, span[1])
    if arguments and name != enclosing:
        is_untyped = not _TYPE_WORD.search(flat, type_start, span[0])
        if (is_untyped and is_macro_like(name)) or (arguments["parameters"] and "operator" not in name):
            call = source[span[0] : flat.index(")", span[1]) + 1]
            name = canonicalize(call).text.replace("\n", " ")
    return Signature(name[:_MAX_NAME_LENGTH], start)


def _restore_non_ascii(masked: str, source: str) -> str:
    """Masking writes `_` for a non-ASCII character of a name. Comments stay blank."""
    return "".join(
        original if character == "_" else character for character, original in zip(masked, source, strict=True)
    )


def _skip_leading_macros(flat: str, source: str, name_start: int) -> tuple[int, int]:
    """The offsets of the function, with its annotations, and of its return type.

    Macros that need no semicolon, such as `DECLARE_LOCK(x)`, run into the signature of the next function. A macro
    call is an annotation if it is on the signature's line or the one above, unless its name says that it declares.
    """
    start = type_start = position = len(flat) - len(flat.lstrip())
    while (macro := _LEADING_MACRO.match(flat, position)) and macro.end() <= name_start:
        if _PART_OF_SIGNATURE.match(macro["name"]) or not (macro["call"] or is_macro_like(macro["name"])):
            break
        position = macro.end()
        while flat[position].isspace():
            position += 1
        if _BLANK_LINE.search(source, macro.end(), position):
            start = type_start = position
        elif macro["call"] and position < name_start and flat[position].isidentifier():
            type_start = position
            if source.count("\n", macro.end(), position) > 1 or _DECLARING_MACRO.search(macro["name"]):
                start = position
    return start, type_start
