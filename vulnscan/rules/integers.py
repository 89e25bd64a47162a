"""integer-overflow, sign-conversion, division-by-zero and uncontrolled-allocation."""

from typing import NoReturn

from tree_sitter import Node

from vulnscan.analysis import ir
from vulnscan.analysis.constraints import (
    assume_at_most,
    assume_nonzero,
    find_maximum,
    find_minimum,
    get_interval,
    is_nonzero,
    is_zero,
    update_flags,
)
from vulnscan.analysis.events import Access, BoundCall, Checker
from vulnscan.analysis.execution.machine import InfeasiblePathError
from vulnscan.analysis.state import State
from vulnscan.analysis.types import IntegerType
from vulnscan.analysis.values import (
    LOWER_WITNESSED,
    MERGED,
    Integer,
    Linear,
    Symbol,
    Value,
    get_symbols,
    get_taint,
)
from vulnscan.rules.evidence import can_be_zero, find_subject, get_call_name, get_value_steps, is_incidental

_MAX_REASONABLE_ALLOCATION = (1 << 31) - 2


class IntegerChecker(Checker):
    def check_overflow(self, state: State, expression: ir.Expression, exact: Integer, extreme: int) -> None:
        """Signed overflow is undefined wherever it happens. A wrapped unsigned value is reported where it is used."""
        result_type, taint = expression.type, get_taint(exact)
        if type(result_type) is not IntegerType or not result_type.is_signed:
            return
        if type(expression) is not ir.Binary and not (type(exact) is int and abs(exact) >> result_type.bits - 1 == 1):
            return  # a narrowing conversion of anything but a near miss is taken to be a deliberate truncation
        if type(exact) is int or (taint and taint.is_external):
            name = self.reporter.quote(expression.syntax)
            message = f"{name} can reach {extreme}, which `{result_type.name}` cannot hold"
            self._report("integer-overflow", 190 if extreme > 0 else 191, state, expression.syntax, message, exact)

    def check_access(self, state: State, access: Access) -> None:
        if access.call and access.size is not None and type(access.size) is not int:
            self._check_size(state, access.call, access.size, access.size_operand)

    def check_allocation(self, state: State, call: BoundCall, size: Integer) -> None:
        operand = _find_input_operand(call)
        if type(size) is int or self._check_size(state, call, size, operand):
            return
        taint, highest = get_taint(size), find_maximum(state, size)
        if taint and highest.is_attainable and highest.value >= _MAX_REASONABLE_ALLOCATION:
            name = self._describe_size(operand)
            message = f"{get_call_name(call)} allocates as much as the input asks for: {name} has no upper limit"
            self._report("uncontrolled-allocation", 789, state, call.call.syntax, message, size)

    def _describe_size(self, operand: ir.Expression | None) -> str:
        return self.reporter.quote(operand.syntax) if operand else "the size"

    def _check_size(self, state: State, call: BoundCall, size: Integer, operand: ir.Expression | None) -> bool:
        """Returns whether `size` is reported as wrapped or negative."""
        for symbol in get_symbols(size):
            if symbol.wrap and not symbol.is_related:
                name, where = self._describe_size(operand), self.reporter.describe_step(symbol.wrap)
                message = f"{name} may have wrapped at {where}, and {get_call_name(call)} uses it as a size"
                self._report("integer-overflow", 190, state, call.call.syntax, message, size)
                return True
        if not _can_be_negative(state, size):
            return False
        self._report_negative_size(state, call, size, self._describe_size(operand))
        if not assume_at_most(state, 0, size):
            self._end_path()
        return True

    def _report_negative_size(self, state: State, call: BoundCall, size: Integer, name: str) -> None:
        if _is_difference(size):
            message = f"{name} can go below zero, and {get_call_name(call)} uses the result as a huge size"
            self._report("integer-overflow", 191, state, call.call.syntax, message, size)
        else:
            message = f"{name} can be negative, and {get_call_name(call)} converts it to a huge size"
            self._report("sign-conversion", 195, state, call.call.syntax, message, size)

    def check_comparison(self, state: State, comparison: ir.Compare, left: Value, right: Value) -> None:
        if comparison.operator[0] != "<":
            return
        for value, operand, other in ((left, comparison.left, right), (right, comparison.right, left)):
            if type(value) is Symbol and value.wrap and type(operand) is ir.Binary and operand.operator in ("+", "*"):
                self._check_wrapped_operand(state, value, operand, other)

    def _check_wrapped_operand(self, state: State, value: Symbol, operand: ir.Binary, other: Value) -> None:
        if _is_wrap_test(value, other):
            for symbol in value.wrap_operands:
                update_flags(state, symbol, added=MERGED)
            return
        message = f"{self.reporter.quote(operand.syntax)} can wrap around, which lets a huge value pass this check"
        self._report("integer-overflow", 190, state, operand.syntax, message, value)

    def check_division(self, state: State, expression: ir.Binary, divisor: Value) -> None:
        if is_nonzero(state, divisor):
            return
        name, is_constant = self.reporter.quote(expression.right.syntax), is_zero(state, divisor)
        is_input = _is_unchecked_input(state, divisor)
        is_definite = is_input or (can_be_zero(state, divisor) and not is_incidental(state, divisor))
        message = f"the divisor {name} {'is' if is_constant else 'can be'} zero"
        self.reporter.report(
            "division-by-zero",
            369,
            state,
            expression.syntax,
            message,
            subject=find_subject(divisor),
            steps=get_value_steps(divisor),
            is_missing_check=is_input,
            is_definite=is_definite,
        )
        if is_constant or not assume_nonzero(state, divisor):
            self._end_path()

    def _end_path(self) -> NoReturn:
        self.machine.has_crashed = True
        raise InfeasiblePathError

    def _report(self, rule: str, cwe: int, state: State, syntax: Node, message: str, value: Value) -> None:
        self.reporter.report(
            rule,
            cwe,
            state,
            syntax,
            message,
            subject=find_subject(value),
            steps=get_value_steps(value),
            is_missing_check=rule == "integer-overflow" and cwe == 190,
        )


def _find_input_operand(call: BoundCall) -> ir.Expression | None:
    for value, expression in call.arguments:
        if get_taint(value) and type(expression.type) is IntegerType:
            return expression
    return None


def _is_unchecked_input(state: State, value: Value) -> bool:
    if not get_taint(value):
        return False
    return find_minimum(state, value).is_attainable and find_maximum(state, value).is_attainable


def _is_wrap_test(result: Symbol, other: Value) -> bool:
    """`a + b < a` is how code tests for the wrap."""
    if type(other) is not Symbol or not other.taint or not result.wrap_operands:
        return False
    return other.time < result.time and other in result.wrap_operands


def _is_difference(size: Integer) -> bool:
    return type(size) is Linear and (size.constant < 0 or any(coefficient < 0 for _, coefficient in size.terms))


def _can_be_negative(state: State, size: Integer) -> bool:
    if get_interval(state, size)[0] >= 0:
        return False
    lowest = find_minimum(_assume_empty_input(state, size), size)
    return lowest.value < 0 and lowest.is_attainable and not is_incidental(state, size)


def _assume_empty_input(state: State, size: Integer) -> State:
    """A caller can pass a buffer as short as the checks allow."""
    lengths = [symbol for symbol in get_symbols(size) if symbol.is_size and state.get_range(symbol)[0] >= 0]
    if lengths:
        state = state.copy()
        for symbol in lengths:
            update_flags(state, symbol, added=LOWER_WITNESSED)
    return state
