"""unbounded-recursion."""

import re

from vulnscan.analysis import ir
from vulnscan.analysis.constraints import find_minimum
from vulnscan.analysis.events import Argument, Checker
from vulnscan.analysis.execution.machine import Machine
from vulnscan.analysis.state import State
from vulnscan.analysis.types import CHAR, UNKNOWN, UNSIGNED_CHAR, IntegerType, get_pointee
from vulnscan.analysis.values import (
    NONZERO,
    Linear,
    Pointer,
    Step,
    Symbol,
    Value,
    get_symbols,
    get_taint,
    subtract,
)
from vulnscan.rules.evidence import find_subject, get_value_steps
from vulnscan.syntax.parser import get_text

_DEPTH_NAME = re.compile(r"(?i)depth|level|nest")
_RULE = ("unbounded-recursion", 674)
_RECURSED = "recursed"


class RecursionChecker(Checker):
    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self._first_recursion: tuple[State, Step] | None = None
        self._has_base_case = False

    def check_recursion(self, state: State, call: ir.Call, arguments: list[Argument]) -> None:
        step = self.machine.create_step(call.syntax, "")
        state.add_fact(_RECURSED, True)
        if not self._is_self_call(call):
            return
        self._first_recursion = self._first_recursion or (state.copy(), step)
        parameters = self.machine.parameters
        if not state.effect_count and [value for value, _ in arguments] == parameters:
            message = f"`{call.name}` calls itself with the same arguments, and nothing has changed"
            self.reporter.report(*_RULE, state, call.syntax, message)
        elif not _counts_depth(state, arguments, parameters) and self._consumes_input(arguments):
            message = f"`{call.name}` calls itself for each nested item of the input, with no limit on the depth"
            self.reporter.report(*_RULE, state, call.syntax, message)
        else:
            self._check_descent(state, call, arguments, step)

    def _is_self_call(self, call: ir.Call) -> bool:
        definition = self.machine.frame.definition
        if call.definition is not definition:
            return False
        return not definition.resolver.is_cpp or _matches_parameters(call, definition.owner)

    def _check_descent(self, state: State, call: ir.Call, arguments: list[Argument], step: Step) -> None:
        """A parameter that moves away from the base case, or counts down to one which tests for equality."""
        for index, (parameter, (value, _)) in enumerate(zip(self.machine.parameters, arguments, strict=False)):
            distance = subtract(value, parameter)
            if type(parameter) is Symbol and type(distance) is int and self._is_diverging(state, parameter, distance):
                message = f"each call moves `{parameter.name}` further away from the base case"
                self.reporter.report(*_RULE, state, call.syntax, message)
            is_decreasing = type(distance) is int and distance < 0 and not state.merge_time
            if type(parameter) is not Symbol or not is_decreasing or not _is_only_tested_for_equality(state, parameter):
                continue
            step.message = "{} moves further away from the base case"
            self.machine.summary.descending[index] = step
            if parameter.is_parameter:
                message = f"a negative `{parameter.name}` never reaches the base case"
                self.reporter.report(*_RULE, state, call.syntax, message)

    def _is_diverging(self, state: State, parameter: Symbol, distance: int) -> bool:
        """`parameter` alone decides the base case, and is bounded only on the side that it moves away from."""
        has_other_tests = state.relations or state.ranges.keys() != {parameter} or state.exclusions
        if has_other_tests or state.merge_time or state.effect_count:
            return False
        minimum, maximum, _ = state.get_range(parameter)
        if distance > 0:
            return maximum == parameter.range[1]
        return distance < 0 and minimum == parameter.range[0] < 0 and maximum < parameter.range[1]

    def check_opaque_call(self, state: State, call: ir.Call, arguments: list[Argument]) -> None:
        summary = self.machine.summaries.get(call.definition) if call.definition else None
        for index, step in summary.descending.items() if summary else ():
            if index < len(arguments):
                self._check_negative_argument(state, call, arguments[index], step)

    def _check_negative_argument(self, state: State, call: ir.Call, argument: Argument, descent: Step) -> None:
        value, expression = argument
        lowest = find_minimum(state, value)
        if lowest.value >= 0 or not lowest.is_attainable:
            return
        message = (
            f"{self.reporter.quote(expression.syntax)} can be negative, "
            f"and then `{call.name}` never reaches its base case at {self.reporter.describe_step(descent)}"
        )
        self.reporter.report(
            *_RULE, state, call.syntax, message, subject=find_subject(value), steps=get_value_steps(value)
        )

    def _consumes_input(self, arguments: list[Argument]) -> bool:
        if any(_advances_text(argument, self.machine.parameters) for argument in arguments):
            return self.machine.has_loop
        if any(_is_integer_from_data(argument) for argument in arguments):
            return True
        return any(symbol.taint and symbol.taint.is_external and symbol.call for symbol in self.machine.tested)

    def check_exit(self, state: State, jump: ir.Jump, result: Value | None) -> None:
        self._has_base_case |= (_RECURSED, True) not in state.facts or state.merge_time > 0

    def finish(self) -> None:
        if self._first_recursion and not self._has_base_case and not self.machine.has_ended_path:
            state, step = self._first_recursion
            message = f"`{self.machine.frame.definition.name}` calls itself on every path, so the stack overflows"
            self.reporter.report(*_RULE, state, step, message)


def _advances_text(argument: Argument, parameters: list[Value]) -> bool:
    value, expression = argument
    return (
        isinstance(value, Pointer)
        and value.base in parameters
        and get_pointee(expression.type) in (CHAR, UNSIGNED_CHAR)
    )


def _is_integer_from_data(argument: Argument) -> bool:
    taint = get_taint(argument.value)
    return type(argument.expression.type) is IntegerType and taint is not None and taint.kind == "data"


def _is_only_tested_for_equality(state: State, parameter: Symbol) -> bool:
    """The path excludes single values of a signed `parameter`, and tests little else."""
    minimum, maximum, flags = state.get_range(parameter)
    has_full_range = minimum == parameter.range[0] < 0 < maximum == parameter.range[1] and not parameter.is_related
    has_exclusion = bool(flags & NONZERO or state.exclusions)
    return has_full_range and has_exclusion and len(state.ranges) + len(state.exclusions) <= 3


def _counts_depth(state: State, arguments: list[Argument], parameters: list[Value]) -> bool:
    """Whether an argument or a field is one more or one less than it was on entry."""
    counters = [
        value
        for value, expression in arguments
        if type(expression.type) is IntegerType
        and any(symbol in state.ranges or symbol.is_related for symbol in get_symbols(value))
    ] + list(state.shared.values())
    if any(_differs_by_one(value, parameters) for value in counters):
        return True
    # A merge loses the counter's value, so its name decides.
    names = (str(parameter.name) for parameter in parameters if type(parameter) is Symbol)
    return state.merge_time > 0 and any(_DEPTH_NAME.search(name) for name in names)


def _differs_by_one(value: Value, parameters: list[Value]) -> bool:
    if type(value) is not Linear or abs(value.constant) != 1 or len(value.terms) != 1:
        return False
    symbol, _ = value.terms[0]
    return symbol in parameters or bool(symbol.loaded_from)


def _matches_parameters(call: ir.Call, owner: str) -> bool:
    """In C++ the callee may be an overload that the index does not know."""
    arguments = call.arguments[call.is_method :]
    is_typed = all(argument.type is not UNKNOWN and get_pointee(argument.type) is not UNKNOWN for argument in arguments)
    is_qualified = "::" in get_text(call.syntax).partition("(")[0]
    return (
        call.name != owner
        and is_typed
        and not is_qualified
        and (not call.is_method or type(call.arguments[0]) is ir.Name)
    )
