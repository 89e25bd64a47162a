"""Applies a call whose body is not interpreted: by its summary, or else by whatever its prototype allows."""

import re

from vulnscan.analysis import ir, types
from vulnscan.analysis.constraints import update_flags
from vulnscan.analysis.events import Access, Argument
from vulnscan.analysis.execution.inlining import can_cause_failure
from vulnscan.analysis.execution.machine import InfeasiblePathError, Machine
from vulnscan.analysis.execution.memory import escape, escape_cells, get_content, havoc_region, havoc_shared_memory
from vulnscan.analysis.execution.resources import acquire, release
from vulnscan.analysis.execution.strings import mark_validated
from vulnscan.analysis.state import State
from vulnscan.analysis.summary import Summary
from vulnscan.analysis.types import IntegerType, PointerType, ReferenceType, Type
from vulnscan.analysis.values import MERGED, Symbol, Value, get_symbols, get_taint, split_pointer

_LIKELY_ASSERTION = re.compile(r"(?i)fail|check|expect|verify|require|test|ensure|assum|bug")
_LIKELY_UNLOCK = re.compile(r"(?i)unlock|release|leave")


def apply_opaque_call(
    machine: Machine, state: State, call: ir.Call, summary: Summary | None, arguments: list[Argument]
) -> None:
    if (summary and summary.never_returns) or (call.signature and call.signature.is_noreturn):
        machine.has_ended_path = True
        raise InfeasiblePathError
    effects = summary if summary and not summary.incomplete_reason else None
    machine.summary.is_self_contained &= bool(effects and effects.is_self_contained)
    reaches_shared_memory = False
    for index, argument in enumerate(arguments):
        if type(argument.value) is not int:
            reaches_shared_memory |= _pass_argument(machine, state, call, effects, index, argument)
        elif call.is_result_ignored and _is_condition(argument.expression) and _LIKELY_ASSERTION.search(call.name):
            machine.add_doubt(state)  # the callee may not return for this value of the condition
    if effects is None or effects.has_side_effects:
        _apply_side_effects(machine, state, reaches_shared_memory=reaches_shared_memory)
    if state.locks and (summary.uses_locks if summary else _LIKELY_UNLOCK.search(call.name)):
        state.locks = {}
    machine.summary.uses_locks |= bool(summary and summary.uses_locks)
    if call.result and (not call.is_result_ignored or (summary and summary.allocation)):
        state.memory[call.result.variable] = _create_result(machine, state, call, summary, arguments)


def _is_condition(expression: ir.Expression) -> bool:
    return expression.type is types.BOOL and type(expression) is ir.Name and not expression.variable.name


def _apply_side_effects(machine: Machine, state: State, *, reaches_shared_memory: bool) -> None:
    """A callee that gets no pointer into shared memory can change only globals and what has escaped."""
    state.effect_count += 1
    machine.summary.has_side_effects = True
    if reaches_shared_memory:
        havoc_shared_memory(machine, state)
        return
    kept = {location: value for location, value in state.shared.items() if not location.is_reached_from_global}
    if state.escaped or len(kept) < len(state.shared):
        havoc_shared_memory(machine, state)
        state.shared |= kept


def _pass_argument(
    machine: Machine, state: State, call: ir.Call, summary: Summary | None, index: int, argument: Argument
) -> bool:
    """Returns whether the callee can write shared memory through the argument."""
    value, expression = argument
    parameters = call.signature.parameters if call.signature else []
    position = index - call.is_method
    declared = parameters[position].type if 0 <= position < len(parameters) else None
    region, _ = split_pointer(value)
    if region is None or (type(expression.type) is IntegerType and type(declared) is not ReferenceType):
        _pass_integer(state, call, value)
        return False
    if summary and index in summary.dereferenced:
        machine.emit("check_access", state, Access(value, None, False, call.syntax, expression))
    elif summary is None and state.resources:
        machine.emit("check_use", state, argument, call.syntax)
    if region.storage == "literal":
        return False
    is_const = types.points_to_const(declared or expression.type)
    if summary and (declared is not None or position < 0):
        is_written, is_kept = index in summary.written, index in summary.kept
    else:
        is_written, is_kept = not is_const, not (is_const and call.is_result_ignored and _points_to_text(declared))
    content = get_content(state, region)
    if content.taints and not (is_const and call.is_result_ignored):
        mark_validated(state, content.taints)
    if is_written or (content.unterminated and not is_const):
        havoc_region(machine, state, region, keeps_taint=False)
    if summary and index in summary.released:
        release(machine, state, argument, summary.released[index], call)
    elif is_kept:
        escape(state, value)
        escape_cells(state, region)
    is_plain_local = region.is_private and not region.children and expression.type is not types.UNKNOWN
    return not (is_const or is_plain_local)


def _pass_integer(state: State, call: ir.Call, value: Value) -> None:
    escape(state, value)
    if not call.is_result_ignored and get_taint(value):  # the callee may be the range check
        for symbol in get_symbols(value):
            update_flags(state, symbol, added=MERGED)


def _points_to_text(pointer: Type | None) -> bool:
    return type(pointer) is PointerType and type(pointer.target) in (IntegerType, types.ScalarType)


def _create_result(
    machine: Machine, state: State, call: ir.Call, summary: Summary | None, arguments: list[Argument]
) -> Symbol:
    assert call.result
    if summary and summary.allocation:
        family, is_memory = summary.allocation
        result = acquire(machine, state, call, family, is_memory=is_memory, failure=0 if is_memory else -1)
        result.is_private, result.call = False, None
        return result
    result = machine.create_unknown(call.result.type)
    if summary and summary.result_range:
        result.range = summary.result_range
    if summary and summary.returns_null_after_search and can_cause_failure(machine, call, arguments):
        result.is_nullable, result.call = True, call
        result.origin = machine.create_step(call.syntax, "{} may be NULL")
    key = (call.name, *[value for value, _ in arguments])
    result.previous = state.forgotten.get(key)
    state.forgotten = {**state.forgotten, key: result}
    return result
