"""Records a fork in both of its paths: for the trace, and for how far each path can be trusted."""

from vulnscan.analysis import ir
from vulnscan.analysis.constraints import get_interval, is_nonzero
from vulnscan.analysis.execution.machine import Machine
from vulnscan.analysis.state import State
from vulnscan.analysis.values import MERGED, Linear, Symbol, Value, get_symbols

_LAYOUT_CHARACTERS = frozenset(b"\0\t\n\r ")
_MAX_PREVIOUS_VALUES = 4


def record_fork(
    machine: Machine, comparison: ir.Compare, holds: State, fails: State, left: Value, right: Value
) -> None:
    time = machine.advance_time()
    holds.branches = (time, machine.frame, comparison, True, holds.branches)
    fails.branches = (time, machine.frame, comparison, False, fails.branches)
    subject, other = (right, left) if type(left) is int else (left, right)
    if type(subject) is Linear and len(subject.terms) == 1 and subject.terms[0][0].range[:2] == (0, 1):
        subject = subject.terms[0][0]  # a bit of some flags
    symbols = get_symbols(subject) if type(other) is int else get_symbols(subject) + get_symbols(other)
    if not any(map(_is_freely_chosen, symbols)):
        holds.opaque_time = fails.opaque_time = time
    if holds.merge_time and any(holds.get_range(symbol)[2] & MERGED for symbol in symbols):
        holds.doubt_time = fails.doubt_time = max(holds.doubt_time, holds.merge_time)
    if type(subject) is not Symbol:
        return
    if other == 0:
        subject.bypass_time = time
    if subject.taint and not (type(other) is int and other in _LAYOUT_CHARACTERS):
        machine.tested.append(subject)
    if subject.previous is not None and type(other) is int:
        for state in (holds, fails):
            if _contradicts_previous_value(state, subject):
                state.doubt_time = max(state.doubt_time, subject.time)


def _is_freely_chosen(symbol: Symbol) -> bool:
    """Whether input, a caller or the system decides the value, so that no hidden invariant restricts it."""
    if symbol.taint or symbol.is_parameter or symbol.is_counter or symbol.call:
        return True
    return bool(symbol.inputs) and any(operand.is_parameter for operand in symbol.inputs)


def _contradicts_previous_value(state: State, symbol: Symbol) -> bool:
    """Such a path assumes that unseen code changed the value."""
    minimum, maximum = get_interval(state, symbol)
    previous = symbol.previous
    for _ in range(_MAX_PREVIOUS_VALUES):
        if previous is None:
            break
        old_minimum, old_maximum = get_interval(state, previous)
        if old_maximum < minimum or maximum < old_minimum:
            return True
        if (minimum == maximum == 0 and is_nonzero(state, previous)) or (
            old_minimum == old_maximum == 0 and is_nonzero(state, symbol)
        ):
            return True
        previous = previous.previous if type(previous) is Symbol else None
    return False
