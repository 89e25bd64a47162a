"""Interprets `printf` and `scanf` formats."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from vulnscan.analysis import types
from vulnscan.analysis.constraints import assume_at_most, find_maximum, find_minimum, is_at_most
from vulnscan.analysis.events import Access, Argument, BoundCall
from vulnscan.analysis.execution.machine import Machine
from vulnscan.analysis.execution.memory import store
from vulnscan.analysis.execution.strings import (
    copy_taint,
    create_length,
    get_constant_text,
    get_length,
    get_taints,
    has_open_quote,
    overwrite,
)
from vulnscan.analysis.library.model import VARIADIC
from vulnscan.analysis.state import Content, State
from vulnscan.analysis.values import (
    LOWER_WITNESSED,
    MAX_LENGTH,
    UPPER_WITNESSED,
    WITNESSED,
    Integer,
    Step,
    Symbol,
    Taint,
    Value,
    add,
)

_PRINT_DIRECTIVE = re.compile(r"%[-+ #0']*(\*|\d*)(?:\.(\*|\d*))?(hh|ll|I64|[hlLjzt]?)(.)", re.DOTALL)
_SCAN_DIRECTIVE = re.compile(
    r"%(?P<suppress>\*?)(?P<width>\d*)(?P<allocate>m?)(?:hh|ll|[hlLjzt])?(?P<conversion>\[\^?\]?[^\]]*\]|.)", re.DOTALL
)
_RADIX_FORMATS = {"d": "d", "i": "d", "u": "d", "x": "x", "X": "x", "o": "o"}


class Directive(NamedTuple):
    start: int
    conversion: str
    width: int | None
    precision: Value | None
    argument: Argument | None


def read_string(machine: Machine, state: State, argument: Argument, call: BoundCall) -> None:
    machine.emit(
        "check_access", state, Access(argument.value, None, False, call.call.syntax, argument.expression, call)
    )
    machine.emit("check_string", state, argument, call)


def parse_print_format(text: str, arguments: list[Argument]) -> Iterator[Directive]:
    remaining = iter(arguments)
    for match in _PRINT_DIRECTIVE.finditer(text):
        width, precision, modifier, conversion = match.groups()
        if conversion in "%m":
            continue
        if width == "*":
            next(remaining, None)
        limit: Value | None = int(precision or 0) if precision not in (None, "*") else None
        if precision == "*":
            limit = given.value if (given := next(remaining, None)) else 0
        conversion = "S" if conversion == "s" and modifier else conversion
        yield Directive(
            match.start(), conversion, None if width == "*" else int(width or 0), limit, next(remaining, None)
        )


def apply_print_format(machine: Machine, state: State, call: BoundCall, step: Step, unit: int) -> tuple[Taint, ...]:
    """Sets `call.formatted`, and returns the taint of the output."""
    pattern = call.named[call.model.format or ""]
    text = get_constant_text(state, pattern.value)
    if text is None or VARIADIC not in call.model.parameters:
        read_string(machine, state, pattern, call)
        call.formatted = create_length(machine, state, None, ())
        return get_taints(state, pattern.value)
    needs_length = bool(call.model.writes or call.model.returns)
    length: Integer = len(_PRINT_DIRECTIVE.sub(lambda match: "%" * (match[4] == "%"), text))
    taints: list[Taint] = []
    for directive in parse_print_format(text, call.get_arguments(VARIADIC)):
        argument = directive.argument
        if argument is not None and directive.conversion in "sS":
            if directive.precision is None:
                machine.emit("check_string", state, argument, call)
            machine.emit("check_use", state, argument, call.call.syntax)
            is_quoted = has_open_quote(text[: directive.start])
            taints += [
                copy_taint(taint, step, is_embedded=directive.start > 0, is_quoted=is_quoted)
                for taint in get_taints(state, argument.value)
            ]
        if needs_length:
            measured = _measure(machine, state, directive, step, unit)
            call.has_unbounded_string |= directive.conversion == "s" and _is_unknown_length(state, measured)
            length = add(length, measured)
    call.formatted = length
    return tuple(taints)


def _is_unknown_length(state: State, length: Integer) -> bool:
    """Whether nothing bounds `length`, and no input is known to control it."""
    if type(length) is not Symbol or length.taint or length.is_related:
        return False
    return state.get_range(length)[1] == MAX_LENGTH


def _measure(machine: Machine, state: State, directive: Directive, step: Step, unit: int) -> Integer:
    """The length of one conversion's output."""
    argument, width = directive.argument, directive.width
    if argument is None or width is None:
        return create_length(machine, state, None, ())
    if directive.conversion == "c":
        return max(width, 1)
    if directive.conversion == "s" and not width:
        length = get_length(machine, state, argument.value, step.syntax, unit)
        return length if directive.precision is None else compute_minimum(machine, state, length, directive.precision)
    if directive.conversion in _RADIX_FORMATS and directive.precision is None:
        return _measure_integer(machine, state, argument.value, directive.conversion, width)
    return machine.create_symbol((width, MAX_LENGTH, 0))


def _measure_integer(machine: Machine, state: State, value: Value, conversion: str, width: int) -> Integer:
    lowest, highest = find_minimum(state, value), find_maximum(state, value)
    if max(abs(lowest.value), abs(highest.value)) > types.UNSIGNED_LONG.maximum:
        return machine.create_symbol((width, MAX_LENGTH, 0))
    radix = _RADIX_FORMATS[conversion]
    longest = max(lowest, highest, key=lambda extreme: len(format(extreme.value, radix)))
    length = max(len(format(longest.value, radix)), width)
    if lowest.value == highest.value or length == width:
        return length
    is_attainable = longest.is_attainable and (longest.value >= 0 or conversion in "di")
    return machine.create_symbol((max(width, 1), length, UPPER_WITNESSED * is_attainable))


def compute_minimum(machine: Machine, state: State, left: Value, right: Value) -> Integer:
    if is_at_most(state, left, right):
        return add(left, 0)
    if is_at_most(state, right, left):
        return add(right, 0)
    highest = find_maximum(state, left), find_maximum(state, right)
    lowest = min(find_minimum(state, left), find_minimum(state, right))
    is_attainable = all(extreme.is_attainable for extreme in highest)
    smaller = machine.create_symbol(
        (lowest.value, min(highest).value, UPPER_WITNESSED * is_attainable | LOWER_WITNESSED * lowest.is_attainable)
    )
    smaller.taint = next((value.taint for value in (left, right) if type(value) is Symbol and value.taint), None)
    assume_at_most(state, smaller, left)
    assume_at_most(state, smaller, right)
    return smaller


def apply_scan_format(
    machine: Machine, state: State, call: BoundCall, taints: tuple[Taint, ...], source: Value | None
) -> None:
    """`source` is the string that is scanned, unless a stream is."""
    text = get_constant_text(state, call.named[call.model.scan_format or ""].value) or ""
    directives = (
        match for match in _SCAN_DIRECTIVE.finditer(text) if match["conversion"] != "%" and not match["suppress"]
    )
    for argument in call.get_arguments(VARIADIC):
        directive = None if call.model.wide else next(directives, None)
        if directive is None or directive["conversion"] == "n":
            assign_input(machine, state, argument, ())
        elif directive["conversion"][0] in "s[" and not directive["allocate"]:
            _scan_string(machine, state, call, argument, directive, taints, source)
        else:
            _scan_scalar(machine, state, call, argument, directive, taints)


def _scan_string(
    machine: Machine,
    state: State,
    call: BoundCall,
    argument: Argument,
    directive: re.Match[str],
    taints: tuple[Taint, ...],
    source: Value | None,
) -> None:
    syntax, conversion, evidence = call.call.syntax, directive["conversion"], WITNESSED if taints else 0
    length = create_length(machine, state, int(directive["width"]) if directive["width"] else None, taints)
    if source is not None:
        assume_at_most(state, length, get_length(machine, state, source, syntax), evidence)
    assume_at_most(state, 1, length, evidence)
    machine.emit("check_access", state, Access(argument.value, add(length, 1), True, syntax, argument.expression, call))
    is_allowlist = conversion[0] == "[" and conversion[1] != "^"
    overwrite(machine, state, argument.value, Content(length=length, taints=() if is_allowlist else taints))


def _scan_scalar(
    machine: Machine,
    state: State,
    call: BoundCall,
    argument: Argument,
    directive: re.Match[str],
    taints: tuple[Taint, ...],
) -> None:
    is_unchecked = call.call.is_result_ignored and _is_uninitialized(state, argument.value)
    value = assign_input(machine, state, argument, taints)
    if value is None:
        return
    if directive["conversion"] in "du" and (width := int(directive["width"] or 0)):
        minimum, maximum = 1 - 10 ** (width - 1), 10**width - 1  # a minus sign counts toward the width
        value.range = (max(value.range[0], minimum), min(value.range[1], maximum), WITNESSED)
    if is_unchecked:
        value.unchecked = machine.create_step(call.call.syntax, f"the result of `{call.call.name}` is ignored")


def assign_input(machine: Machine, state: State, argument: Argument, taints: tuple[Taint, ...]) -> Symbol | None:
    """Stores an unknown value through an output parameter. Returns it if it is a tainted integer."""
    overwrite(machine, state, argument.value, Content(taints=taints))
    if not taints or type(argument.value) is not Symbol or type(argument.expression.type) is types.ArrayType:
        return None
    target = types.get_pointee(argument.expression.type)
    if type(target) is not types.IntegerType:
        return None
    value = machine.create_symbol((target.minimum, target.maximum, WITNESSED))
    value.taint = taints[0]
    store(machine, state, argument.value, value)
    return value


def _is_uninitialized(state: State, pointer: Value) -> bool:
    value = state.memory.get(pointer)
    return type(value) is Symbol and value.is_uninitialized
