"""Runs the body of a function in a frame."""

from vulnscan.analysis import ir
from vulnscan.analysis.execution.machine import Machine
from vulnscan.analysis.execution.memory import copy_region, get_location
from vulnscan.analysis.execution.statements import reset_location
from vulnscan.analysis.state import State
from vulnscan.analysis.values import Frame, PendingJump, Symbol, Value

_EXITS = (ir.RETURN, ir.THROW)


def run_frame(machine: Machine, frame: Frame, state: State, arguments: list[Value]) -> list[PendingJump]:
    """The paths that return or throw."""
    outer = machine.frame, machine.jumps, machine.loop
    machine.frame, machine.jumps, machine.loop = frame, [], None
    try:
        for variable, value in zip(frame.body.parameters, arguments, strict=False):
            _bind_parameter(machine, state, variable, value)
        finished = machine.execute(frame.body.statements, [state])
        if backward := [pending for pending in machine.jumps if pending.jump.target not in (*_EXITS, ir.TAKEN)]:
            # A backward `goto` is followed once. The code after its label may then run with other values.
            for _, jumping in backward:
                machine.add_doubt(jumping)
            exits = [pending for pending in machine.jumps if pending.jump.target in _EXITS]
            machine.jumps = backward
            finished += machine.execute(frame.body.statements, [])
            machine.jumps += exits
        end = ir.Jump(frame.body.syntax, ir.RETURN)
        return [pending for pending in machine.jumps if pending.jump.target in _EXITS] + [
            PendingJump(end, state) for state in finished
        ]
    finally:
        machine.frame, machine.jumps, machine.loop = outer


def _bind_parameter(machine: Machine, state: State, variable: ir.Variable, value: Value) -> None:
    if not variable.is_in_memory:
        state.memory[variable] = value
        return
    location = get_location(machine, variable)
    reset_location(state, location)
    if not variable.type.is_aggregate:
        state.memory[location] = value
    elif type(value) is Symbol:
        copy_region(machine, state, location, value, machine.frame.body.syntax)
        if value in state.contents:
            state.set_content(location, state.contents[value])
