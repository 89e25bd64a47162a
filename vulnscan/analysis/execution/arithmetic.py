"""Integer arithmetic and conversions.

Values are mathematical integers. A result wraps only where the code shows that it can; a negative value in an unsigned
type stays negative, and comparisons and sizes interpret it.
"""

from vulnscan.analysis import ir
from vulnscan.analysis.constraints import assume_at_most, find_maximum, find_minimum, get_bounds, get_interval
from vulnscan.analysis.execution.machine import EVALUATORS, Machine, get_type_range, register
from vulnscan.analysis.execution.memory import escape
from vulnscan.analysis.state import State
from vulnscan.analysis.types import BOOL, UNKNOWN, UNSIGNED_CHAR, IntegerType
from vulnscan.analysis.values import (
    ANY_VALUE,
    INFINITY,
    LOWER_WITNESSED,
    MAX_LENGTH,
    UPPER_WITNESSED,
    WITNESSED,
    Integer,
    Pointer,
    Range,
    Symbol,
    Value,
    add,
    decompose,
    divide_exactly,
    get_symbols,
    get_taint,
    mark_sensitive,
    scale,
)
from vulnscan.syntax.constants import apply_operator

_MAX_TERMS = 6
_MAX_SHIFT = 63
_BYTE_SIGN_BIT = 0x80
_INT_BITS = 32  # narrower types are promoted


@register(EVALUATORS, ir.Binary)
def _evaluate_binary(machine: Machine, expression: ir.Binary, state: State) -> Value:
    left, right = machine.evaluate(expression.left, state), machine.evaluate(expression.right, state)
    operator, result_type = expression.operator, expression.type
    if (
        operator in "/%"
        and type(result_type) is IntegerType
        and (type(right) is not int or right == 0 or type(expression.left) is ir.SizeOf)
    ):
        mark_sensitive(right)
        machine.emit("check_division", state, expression, right)
    result: Integer
    if type(left) is int and type(right) is int and (folded := apply_operator(operator, left, right)) is not None:
        if type(result_type) is not IntegerType:
            return folded
        if result_type.is_signed and operator in "+-*" and result_type.wrap(folded) != folded:
            machine.emit("check_overflow", state, expression, folded, folded)
        return result_type.wrap(folded)
    if operator == "+" or operator == "-":
        result = add(left, right, 1 if operator == "+" else -1)
        if type(result) is not int and len(decompose(result)[0]) > _MAX_TERMS:
            result = _create_result(machine, state, expression, left, right)
    elif operator == "*":
        result = multiply(machine, state, expression, left, right)
    elif operator == "<<" and type(right) is int and 0 <= right <= _MAX_SHIFT and not get_taint(left):
        return scale(left, 1 << right)
    else:
        return _create_result(machine, state, expression, left, right)
    if type(result_type) is IntegerType and type(left) is not Pointer and _is_input(result):
        return _wrap_if_attainable(machine, state, expression, result, result_type)
    return result


def multiply(machine: Machine, state: State, expression: ir.Binary, left: Value, right: Value) -> Integer:
    if type(right) is int:
        return scale(left, right)
    if type(left) is int:
        return scale(right, left)
    return _create_result(machine, state, expression, left, right)


def _is_input(value: Value) -> bool:
    return type(value) is not int and any(symbol.taint or symbol.is_size for symbol in get_symbols(value))


def _wrap_if_attainable(
    machine: Machine, state: State, expression: ir.Expression, exact: Integer, target: IntegerType
) -> Integer:
    extreme = _find_overflowing_value(state, exact, target)
    if extreme is None:
        return exact
    machine.emit("check_overflow", state, expression, exact, extreme)
    wrapped = machine.create_symbol((target.minimum, target.maximum, WITNESSED))
    wrapped.taint, wrapped.wrap_operands = get_taint(exact), tuple(get_symbols(exact))
    reach = "any length" if MAX_LENGTH // 2 < extreme < MAX_LENGTH * 2 else extreme
    wrapped.wrap = machine.create_step(expression.syntax, f"{{}} can reach {reach}, which `{target.name}` cannot hold")
    return wrapped


def _find_overflowing_value(state: State, exact: Integer, target: IntegerType) -> int | None:
    """An attainable value of `exact` that `target` cannot hold."""
    minimum, maximum = get_interval(state, exact)
    if maximum > target.maximum:
        highest = find_maximum(state, exact)
        if highest.is_attainable and highest.value > target.maximum:
            return highest.value
    if minimum < target.minimum and (target.is_signed or target.bits < _INT_BITS):
        lowest = find_minimum(state, exact)
        if lowest.is_attainable and lowest.value < target.minimum:
            return lowest.value
    return None


def _create_result(machine: Machine, state: State, expression: ir.Binary, left: Value, right: Value) -> Integer:
    """A symbol for a non-linear result. Equal operands give the same symbol."""
    operator = expression.operator
    if type(right) is int and right > 0:
        if operator == "/" and (quotient := divide_exactly(left, right)) is not None:
            return quotient
        if operator == "&" and right.bit_count() == 1:
            return _test_bit(machine, expression, left, right)
    key = (operator, frozenset((left, right))) if operator in "*&|^" else (operator, left, right)
    result = machine.memoized.get(key)
    if result is None:
        result = machine.memoized[key] = _create_result_symbol(machine, expression, left, right)
    if state.resources:
        escape(state, left)
    if result not in state.ranges:
        state.ranges[result] = _compute_range(state, expression, left, right)
        _relate_result(state, operator, result, left, right)
    return result


def _create_result_symbol(machine: Machine, expression: ir.Binary, left: Value, right: Value) -> Symbol:
    operator, result = expression.operator, machine.create_unknown(expression.type)
    if operator in "*+":
        result.range = (-INFINITY * INFINITY, INFINITY * INFINITY, 0)
    result.taint = get_taint(left) or get_taint(right)
    result.complement = left if operator == "^" and right == -1 else None
    result.is_strided = operator in ("/", ">>")
    result.factors = (left, right) if operator == "*" else ()
    left_symbols = get_symbols(left)
    operands = left_symbols + get_symbols(right)
    result.inputs = frozenset(operands).union(*(symbol.inputs for symbol in operands))
    result.origin = next((symbol.origin for symbol in left_symbols if symbol.taint), None)
    result.is_predictable = any(symbol.is_predictable for symbol in left_symbols)
    if type(left) is Symbol:
        result.wrap = left.wrap if operator == "*" else None
        if left.previous is not None:
            result.previous = machine.memoized.get((operator, frozenset((left.previous, right))))
    return result


def _test_bit(machine: Machine, expression: ir.Binary, flags: Value, mask: int) -> Integer:
    if type(flags) is Symbol and flags.complement is not None:
        return add(mask, _test_bit(machine, expression, flags.complement, mask), -1)
    bit = machine.memoized.get((flags, mask))
    if bit is None:
        bit = machine.memoized[flags, mask] = machine.create_unknown(BOOL)
        bit.taint, bit.inputs = get_taint(flags), frozenset(get_symbols(flags))
        if type(flags) is Symbol and flags.previous is not None:
            bit.previous = machine.memoized.get((flags.previous, mask))
    return scale(bit, mask)


def _get_witnessed_range(state: State, value: Value) -> Range:
    if type(value) is int:
        return value, value, WITNESSED
    if type(value) is Symbol and not value.is_related:
        minimum, maximum, flags = state.get_range(value)
        return minimum, maximum, flags & WITNESSED
    low, high = find_minimum(state, value), find_maximum(state, value)
    return low.value, high.value, low.is_attainable * LOWER_WITNESSED | high.is_attainable * UPPER_WITNESSED


def _compute_range(state: State, expression: ir.Binary, left: Value, right: Value) -> Range:
    operator, natural = expression.operator, get_type_range(expression.type)
    left_low, left_high, left_flags = _get_witnessed_range(state, left)
    right_low, right_high, right_flags = _get_witnessed_range(state, right)
    flags = left_flags & right_flags
    is_input = WITNESSED if flags == WITNESSED and (get_taint(left) or get_taint(right)) else 0
    if operator == "*":
        products = [a * b for a in (left_low, left_high) for b in (right_low, right_high)]
        return min(products), max(products), flags if min(left_low, right_low) >= 0 or flags == WITNESSED else 0
    if operator == "&" and max(left_low, right_low) >= 0:
        return 0, min(high for low, high in ((left_low, left_high), (right_low, right_high)) if low >= 0), is_input
    if operator == "%" and right_high > 0:
        is_signed = left_low < 0 and natural[0] < 0
        is_reached = type(right) is int and (is_input or any(symbol.is_predictable for symbol in get_symbols(left)))
        highest = right_high - 1 if left_low < 0 else min(left_high, right_high - 1)
        return (1 - right_high if is_signed else 0), highest, (WITNESSED if is_reached else 0)
    if operator in ("/", ">>") and type(right) is int and 0 < right <= (_MAX_SHIFT if operator == ">>" else INFINITY):
        if left_low < 0 and natural[0] == 0:
            left_low, left_high, flags = 0, natural[1], 0
        return apply_operator(operator, left_low, right) or 0, apply_operator(operator, left_high, right) or 0, flags
    if left_low >= 0 and right_low >= 0:
        if operator in ("/", ">>"):
            return 0, left_high, 0
        if operator in "|^":
            lowest = max(left_low, right_low) if operator == "|" else 0
            return lowest, (1 << max(left_high, right_high).bit_length()) - 1, is_input
        if operator == "<<" and right_low <= right_high <= _MAX_SHIFT and left_high << right_high <= natural[1]:
            return left_low << right_low, left_high << right_high, flags
    return natural[0], natural[1], is_input if operator in ("|", "<<") else 0


def _relate_result(state: State, operator: str, result: Symbol, left: Value, right: Value) -> None:
    if type(right) is not int:
        if operator == "%":
            assume_at_most(state, add(result, 1), right)
        elif operator == "&":
            assume_at_most(state, result, right)
    elif operator == "&" and right & _BYTE_SIGN_BIT and get_taint(left):
        minimum, maximum = get_interval(state, left)
        if minimum >= 0 and maximum <= UNSIGNED_CHAR.maximum:  # testing the high bits of a byte bounds it
            assume_at_most(state, left, add(UNSIGNED_CHAR.maximum & ~right, result))
    elif operator in ("/", ">>") and 0 < right <= _MAX_SHIFT and state.get_range(result)[0] >= 0:
        divisor = right if operator == "/" else 1 << right
        assume_at_most(state, scale(result, divisor), left)
        assume_at_most(state, left, add(divisor - 1, result, divisor))


@register(EVALUATORS, ir.Convert)
def _evaluate_conversion(machine: Machine, expression: ir.Convert, state: State) -> Value:
    value, target = machine.evaluate(expression.operand, state), expression.type
    if type(target) is not IntegerType or type(value) is Pointer:
        return value
    if type(value) is int:
        if target.wrap(value) != value and not expression.is_explicit and _is_arithmetic(expression.operand):
            machine.emit("check_overflow", state, expression, value, value)
        return target.wrap(value)
    minimum, maximum = get_interval(state, value)
    if target.minimum <= minimum and maximum <= target.maximum:
        return value
    return _narrow_value(machine, state, expression, value, target)


def _is_arithmetic(expression: ir.Expression) -> bool:
    return type(expression) is ir.Binary and expression.operator in "+-*"


def _narrow_value(
    machine: Machine, state: State, expression: ir.Convert, value: Integer, target: IntegerType
) -> Integer:
    """Converts a `value` whose interval exceeds the range of `target`."""
    source = expression.operand.type
    minimum, maximum = get_interval(state, value)
    if source is UNKNOWN and type(value) is Symbol and value.range is ANY_VALUE and target.bits >= _INT_BITS:
        assume_at_most(state, target.minimum, value)
        assume_at_most(state, value, target.maximum)
        return value
    if target is BOOL:
        return 1 if minimum > 0 else machine.memoized.setdefault(("bool", value), machine.create_unknown(BOOL))
    if type(source) is IntegerType and source.bits == target.bits >= _INT_BITS:
        if target.is_signed and type(value) is Symbol and value.taint and maximum == source.maximum:
            return _reinterpret(machine, state, value, target)
        return value
    if (
        _is_input(value)
        and (_is_arithmetic(expression.operand) or not expression.is_explicit)
        and source.size != target.size
    ):
        wrapped = _wrap_if_attainable(machine, state, expression, value, target)
        if wrapped is not value:
            return wrapped
    if target.bits >= _INT_BITS:
        is_wide_input = type(value) is Symbol and value.taint and maximum > target.maximum
        is_full_range = is_wide_input and find_maximum(state, value).is_attainable
        return _reinterpret(machine, state, value, target) if is_full_range else value
    minimum, maximum = get_bounds(state, value)
    if (target.minimum <= minimum and maximum <= target.maximum) or any(
        symbol.is_counter for symbol in get_symbols(value)
    ):
        return value
    return _reinterpret(machine, state, value, target)


def _reinterpret(machine: Machine, state: State, value: Value, target: IntegerType) -> Symbol:
    """The low bits of `value`."""
    key = (target.name, value)
    result = machine.memoized.get(key)
    if result is None:
        result = machine.memoized[key] = machine.create_unknown(target)
        result.taint = get_taint(value)
        if type(value) is Symbol:
            result.origin, result.position, result.is_predictable = value.origin, value.position, value.is_predictable
    if result.taint and result not in state.ranges:
        minimum, maximum, flags = _get_witnessed_range(state, value)
        if flags == WITNESSED and maximum - minimum >= target.maximum - target.minimum:
            state.ranges[result] = (target.minimum, target.maximum, WITNESSED)
    return result
