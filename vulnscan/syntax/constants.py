"""The values of literals and of integer operators, as C defines them."""

import operator
import re
from collections.abc import Callable
from functools import lru_cache

_INTEGER = re.compile(r"(-?)\+?(0[xX][0-9a-fA-F]+|0[bB][01]+|\d+)([uUlLzZ]*|[uU]?[iI]\d+)")
_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]+)|([0-7]{1,3})|[uU][0-9a-fA-F]{4,8}|(.))", re.DOTALL)
_SIMPLE_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "a": "\a", "b": "\b", "f": "\f", "v": "\v", "e": "\x1b", "\n": ""}
_CONDITION_TOKEN = re.compile(r"\d\w*|\w+(?:\s*\([^()]*\))?|[<>=!]=|&&|\|\||<<|>>|\S")
_MAX_CONDITION_TOKENS = 300
_MAX_SHIFT = 128


def _divide(dividend: int, divisor: int) -> int:
    return abs(dividend) // abs(divisor) * (1 if (dividend < 0) == (divisor < 0) else -1)


# In ascending order of precedence.
_OPERATOR_GROUPS: list[dict[str, Callable[[int, int], int]]] = [
    {"||": lambda left, right: bool(left or right)},
    {"&&": lambda left, right: bool(left and right)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    {"<<": operator.lshift, ">>": operator.rshift},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": _divide, "%": lambda left, right: left - _divide(left, right) * right},
]
_OPERATORS = {name: function for group in _OPERATOR_GROUPS for name, function in group.items()}
_PRECEDENCE = {name: level for level, group in enumerate(_OPERATOR_GROUPS, 1) for name in group}


def apply_operator(name: str, left: int, right: int) -> int | None:
    """None where the result is undefined."""
    if name not in _OPERATORS or (name in "/%" and not right) or (name in ("<<", ">>") and not 0 <= right < _MAX_SHIFT):
        return None
    return int(_OPERATORS[name](left, right))


@lru_cache(maxsize=4096)
def parse_integer(literal: str) -> tuple[int, str] | None:
    """The value and the lower-case suffix. None for a floating-point literal."""
    match = _INTEGER.fullmatch(literal.replace("'", ""))
    if match is None or len(literal) > _MAX_SHIFT:
        return None
    digits = match[2]
    is_octal = digits[0] == "0" and digits.isdigit() and max(digits) < "8"
    value = int(digits, 8) if is_octal else int(digits) if digits.isdigit() else int(digits, 0)
    return -value if match[1] else value, match[3].lower()


def decode_escapes(content: str) -> str:
    def decode(match: re.Match[str]) -> str:
        if match[1] or match[2]:
            return chr((int(match[1], 16) if match[1] else int(match[2], 8)) & 0xFFFF)
        return _SIMPLE_ESCAPES.get(match[3], match[3]) if match[3] else "?"

    return _ESCAPE.sub(decode, content) if "\\" in content else content


def evaluate_condition(condition: str) -> bool:
    """The expanded operand of `#if`. An identifier is 0, and a malformed condition is false."""
    tokens = _CONDITION_TOKEN.findall(condition)[:_MAX_CONDITION_TOKENS][::-1]

    def parse_operand() -> int:
        token = tokens.pop() if tokens else ""
        if token == "(":
            value = parse_expression(1)
            del tokens[-1:]
            return value
        if token in ("!", "-", "~", "+"):
            value = parse_operand()
            return {"!": int(not value), "-": -value, "~": ~value, "+": value}[token]
        return (parse_integer(token) or (int(token == "true"), ""))[0]

    def parse_expression(min_precedence: int) -> int:
        value = parse_operand()
        while tokens and _PRECEDENCE.get(tokens[-1], 0) >= min_precedence:
            name = tokens.pop()
            value = apply_operator(name, value, parse_expression(_PRECEDENCE[name] + 1)) or 0
        return value

    return bool(parse_expression(1))
