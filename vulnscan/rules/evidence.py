"""Phrases, predicates and trace steps that several rule families share."""

from tree_sitter import Node

from vulnscan.analysis import ir
from vulnscan.analysis.constraints import find_maximum, find_minimum, has_flag
from vulnscan.analysis.events import Access, BoundCall
from vulnscan.analysis.state import State
from vulnscan.analysis.values import INCIDENTAL, MAX_LENGTH, Step, Symbol, Taint, Value, get_symbols, get_taint

BUFFER_OVERFLOW = ("buffer-overflow", 787)
BUFFER_OVERREAD = ("buffer-overread", 125)


def quote_callee(call: ir.Call) -> str:
    return f"`{call.name.rpartition('::')[2]}`"


def get_call_name(call: BoundCall) -> str:
    return quote_callee(call.call)


def get_base_operand(access: Access) -> ir.Expression:
    """The pointer of an access, without its index."""
    return access.operand.pointer if type(access.operand) is ir.Offset else access.operand


def describe_action(access: Access) -> str:
    """Completes "`pointer` is ..."."""
    if access.call:
        return f"passed to {get_call_name(access.call)}"
    return "written through" if access.is_write else "dereferenced"


def get_taint_steps(taint: Taint | None) -> list[Step]:
    return [taint.source, *taint.copies] if taint else []


def get_value_steps(value: Value) -> list[Step | None]:
    """Where the symbols of an integer come from."""
    return [
        step for symbol in get_symbols(value) for step in (*get_taint_steps(symbol.taint), symbol.origin, symbol.wrap)
    ]


def find_subject(value: Value) -> Symbol | None:
    """The symbol that is at fault: input if there is any, and otherwise the newest."""
    symbols = get_symbols(value)
    return next((symbol for symbol in symbols if symbol.taint), symbols[-1] if symbols else None)


def is_unbounded(amount: int) -> bool:
    return amount > MAX_LENGTH // 2


def is_incidental(state: State, value: Value) -> bool:
    """A range that is a side effect of other code is no evidence, unless input chooses the value."""
    return has_flag(state, value, INCIDENTAL) and not get_taint(value)


def can_be_zero(state: State, value: Value) -> bool:
    """Whether zero is an attainable minimum or maximum of `value`."""
    extremes = (find_minimum(state, value), find_maximum(state, value))
    return any(extreme.value == 0 and extreme.is_attainable for extreme in extremes)


def find_earliest_step(state: State, key: object) -> Step | None:
    """The earliest step that the path has recorded as a fact about `key`."""
    steps = (fact for subject, fact in state.facts if subject == key and isinstance(fact, Step))
    return min(steps, key=lambda step: step.time, default=None)


def is_last_statement(jump: ir.Jump, body: Node) -> bool:
    if jump.syntax == body:
        return True
    parent = jump.syntax.parent
    return jump.syntax.next_named_sibling is None and parent is not None and parent.end_byte >= body.end_byte - 2
