"""Macro definitions and their expansion."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property

from vulnscan.syntax.lexer import CHARACTER, STRING
from vulnscan.syntax.source_map import Replacement

MAX_EXPANSION_DEPTH = 48
MAX_EXPANDED_CHARACTERS = 100_000  # for one invocation, intermediate results included

_NAME_OR_LITERAL = re.compile(rf"{STRING}|{CHARACTER}|[\w$]+", re.ASCII)
_BODY_TOKEN = re.compile(rf"{STRING}|{CHARACTER}|[\w$]+|\s*##\s*|#\s*\w+|[^\w$#\"']+?(?=\s*##|[\w$#\"']|\Z)|.")
_ARGUMENT_DELIMITER = re.compile(rf"{STRING}|{CHARACTER}|[(),]")
_OPENING = re.compile(r"\s*+\(")
_SEMANTIC_ATTRIBUTE = re.compile(r"noreturn|cleanup")
# Assertions state invariants even in configurations that compile them out, so they stay calls.
_ASSERTION = re.compile(r"(?i:assert)(?!ion)|^BUG_ON$")


class ExpansionLimitError(Exception):
    """An invocation exceeds `MAX_EXPANSION_DEPTH` or `MAX_EXPANDED_CHARACTERS`."""


class Macro:
    def __init__(self, name: str, parameters: str | None, body: str) -> None:
        self.name, self.body = name, body
        self.is_variadic = parameters is not None and "..." in parameters
        self.parameters = None if parameters is None else [part.strip() for part in parameters.split(",")]
        if self.parameters and self.is_variadic:
            self.parameters[-1] = self.parameters[-1].rstrip(". ") or "__VA_ARGS__"

    @cached_property
    def tokens(self) -> list[str]:
        return ["##" if token.strip() == "##" else token for token in _BODY_TOKEN.findall(self.body)]

    @cached_property
    def is_assertion(self) -> bool:
        """An assertion takes a condition and at most a message; longer parameter lists can hold operators or blocks."""
        return (
            self.parameters is not None
            and len(self.parameters) <= 2 + self.is_variadic
            and bool(_ASSERTION.search(self.name))
        )


class MacroExpander:
    def __init__(self, macros: Mapping[str, Macro]) -> None:
        self.macros = macros
        self._constants: dict[str, str] = {}
        self._remaining_characters = 0

    def find_expansions(self, text: str) -> Iterator[Replacement]:
        """An invocation that exceeds a limit is left as it is written."""
        return self._find_expansions(text, ())

    def expand(self, text: str, active: tuple[str, ...] = ()) -> str:
        parts: list[str] = []
        position = 0
        for replacement in self._find_expansions(text, active):
            parts += (text[position : replacement.start], replacement.text)
            position = replacement.end
        return "".join(parts) + text[position:] if parts else text

    def _find_expansions(self, text: str, active: tuple[str, ...]) -> Iterator[Replacement]:
        """`active` names the macros being expanded, which do not expand again."""
        macros, position = self.macros, 0
        for match in _NAME_OR_LITERAL.finditer(text):
            name = match[0]
            if name not in macros or match.start() < position or name in active:
                continue
            if not active:
                self._remaining_characters = MAX_EXPANDED_CHARACTERS
            try:
                expansion = self._expand_invocation(macros[name], text, match.end(), active)
            except ExpansionLimitError:
                if active:
                    raise
                continue
            if expansion is not None:
                position = expansion[1]
                yield Replacement(match.start(), position, f" {expansion[0]} ", name)

    def _expand_invocation(self, macro: Macro, text: str, end: int, active: tuple[str, ...]) -> tuple[str, int] | None:
        """The expansion, and the offset in `text` at which the invocation ends."""
        if len(active) > MAX_EXPANSION_DEPTH:
            raise ExpansionLimitError(macro.name)
        if macro.parameters is None:
            return self._expand_object_macro(macro, text, end, active)
        invocation = None if macro.is_assertion else split_arguments(text, end)
        if invocation is None:
            return None
        arguments, end = invocation
        if macro.name == "__attribute__" and _SEMANTIC_ATTRIBUTE.search(arguments[0]):
            return None
        # The empty name marks the arguments as nested, so they share the invocation's limits.
        substituted = self._charge(self._substitute(macro, arguments, (*active, "")))
        return self._charge(self.expand(substituted, (*active, macro.name))), end

    def _expand_object_macro(self, macro: Macro, text: str, end: int, active: tuple[str, ...]) -> tuple[str, int]:
        inner = (*active, macro.name)
        expansion = None if active else self._constants.get(macro.name)
        if expansion is None:
            expansion = self._charge(self.expand(macro.body, inner)).strip()
            if not active:
                self._constants[macro.name] = expansion
        # An alias of a function-like macro takes the arguments that follow it.
        target = self.macros.get(expansion)
        if target is not None and target.parameters is not None and expansion not in inner:
            return self._expand_invocation(target, text, end, inner) or (expansion, end)
        return expansion, end

    def _substitute(self, macro: Macro, arguments: list[str], active: tuple[str, ...]) -> str:
        parameters = macro.parameters or []
        if macro.is_variadic:
            arguments = [*arguments[: len(parameters) - 1], ",".join(arguments[len(parameters) - 1 :])]
        values = dict(zip(parameters, arguments + [""] * len(parameters), strict=False))
        expanded: dict[str, str] = {}
        parts: list[str] = []
        tokens = macro.tokens
        for index, token in enumerate(tokens):
            if token in values:
                if "##" in tokens[max(index - 1, 0) : index + 2]:
                    parts.append(values[token])
                else:
                    if token not in expanded:
                        expanded[token] = self.expand(values[token], active)
                    parts.append(expanded[token])
                if macro.is_variadic and token == parameters[-1] and not values[token]:
                    # An empty `__VA_ARGS__` removes the comma before it.
                    parts = ["".join(parts).rstrip().removesuffix(",")]
            elif token[0] == "#" and (name := token[1:].strip()) in values:
                parts.append('"' + re.sub(r'[\\"\n]', "_", values[name]) + '"')
            elif token != "##":
                parts.append(token)
        return "".join(parts)

    def _charge(self, expansion: str) -> str:
        self._remaining_characters -= len(expansion) + 1
        if self._remaining_characters < 0:
            raise ExpansionLimitError
        return expansion


def split_arguments(text: str, start: int) -> tuple[list[str], int] | None:
    """The arguments of the parenthesized list at `start`, and the offset after it."""
    opening = _OPENING.match(text, start)
    if opening is None:
        return None
    arguments: list[str] = []
    depth, position = 1, opening.end()
    for match in _ARGUMENT_DELIMITER.finditer(text, position, position + MAX_EXPANDED_CHARACTERS):
        delimiter = match[0]
        depth += (delimiter == "(") - (delimiter == ")")
        if depth == 0 or (depth == 1 and delimiter == ","):
            arguments.append(text[position : match.start()].strip())
            position = match.end()
            if depth == 0:
                return arguments, position
    return None
