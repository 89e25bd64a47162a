"""Executes loops: the first iteration as it is, then one that stands for every later iteration."""

from typing import Any

from vulnscan.analysis import ir, types
from vulnscan.analysis.constraints import assume_at_most, find_maximum, update_flags
from vulnscan.analysis.events import Iteration
from vulnscan.analysis.execution.join import reduce_states
from vulnscan.analysis.execution.machine import EXECUTORS, Machine, register
from vulnscan.analysis.execution.memory import escape, get_content, get_location
from vulnscan.analysis.execution.strings import mark_validated
from vulnscan.analysis.state import State
from vulnscan.analysis.values import (
    LOWER_WITNESSED,
    MAX_LENGTH,
    MERGED,
    WITNESSED,
    Symbol,
    Value,
    add,
    get_symbols,
    get_taint,
    offset_pointer,
    scale,
)

_MAX_LATER_PATHS = 3
# Each level of nesting multiplies the cost, so deeper loops get only the general iteration.
_MAX_UNROLLED_DEPTH = 3


@register(EXECUTORS, ir.Loop)
def _execute_loop(machine: Machine, loop: ir.Loop, states: list[State]) -> list[State]:
    machine.loop_depth += 1
    machine.has_loop = True
    states = _LoopExecution(machine, loop).run(states)
    machine.loop_depth -= 1
    return states


class _LoopExecution:
    def __init__(self, machine: Machine, loop: ir.Loop) -> None:
        self._machine, self._loop = machine, loop
        self._store_start, self._test_start = len(machine.stores), len(machine.tested)
        self._is_driven_by_input = False
        self._exits: list[State] = []
        self._counters: dict[ir.Variable, Symbol] = {}  # of the variables that only some iterations increment
        self._iteration_count = machine.create_symbol((0, MAX_LENGTH, LOWER_WITNESSED))
        self._iteration_count.is_counter = True

    def run(self, states: list[State]) -> list[State]:
        machine, loop = self._machine, self._loop
        skipped: list[State] = []
        input_count = machine.input_count
        if not loop.is_post_test:
            states, skipped = self._test(states)
            for state in skipped if states else ():
                if not self._is_skipping_feasible(state, input_count):
                    machine.add_doubt(state)
        self._is_driven_by_input = machine.input_count > input_count
        if machine.loop_depth > _MAX_UNROLLED_DEPTH or machine.is_over_budget:
            for state in states:
                machine.add_doubt(state)
            states = self._generalize(reduce_states(machine, states, 1))
            self._exits += self._test(self._iterate(self._test(states)[0]))[1]
        else:
            states = self._iterate(states)
            self._is_driven_by_input |= machine.input_count > input_count and loop.condition is None
            self._run_later_iterations(states)
        exits = skipped + self._exits
        tested = tuple(
            symbol.taint for symbol in machine.tested[self._test_start :] if symbol.taint and symbol.position
        )
        for state in exits:
            state.memory.pop(loop, None)
            mark_validated(state, tested)  # the loop has examined the characters of these strings
        return reduce_states(machine, exits)

    def _run_later_iterations(self, states: list[State]) -> None:
        machine = self._machine
        states = reduce_states(machine, states, _MAX_LATER_PATHS)
        continuing, finished = self._test([state.copy() for state in states])
        self._check_progress(continuing)
        self._exits += finished
        if not continuing:
            return
        # The general state is wider than any real one until it has passed the condition.
        was_muted, machine.reporter.is_muted = machine.reporter.is_muted, True
        states = self._test(self._generalize(states))[0]
        machine.reporter.is_muted = was_muted
        if self._may_body_bound_counters(states):
            exit_count, jump_count = len(self._exits), len(machine.jumps)
            machine.reporter.is_muted = True
            states = self._iterate(states)
            machine.reporter.is_muted = was_muted
            del self._exits[exit_count:], machine.jumps[jump_count:]
            states = reduce_states(machine, self._keep_incremented(states), _MAX_LATER_PATHS)
            states, finished = self._test(states)
            self._exits += finished
        continuing, finished = self._test(self._iterate(states))
        self._check_progress(continuing)
        self._exits += finished

    def _may_body_bound_counters(self, states: list[State]) -> bool:
        """If a check inside the body bounds the counters, only the end of an iteration shows their range."""
        if not (self._loop.effects.has_jump or self._counters):
            return False
        if self._has_tested_input():
            return True
        counters = [self._iteration_count, *self._counters.values()]
        return any(find_maximum(state, counter).is_attainable for state in states for counter in counters)

    def _has_tested_input(self) -> bool:
        return len(self._machine.tested) > self._test_start

    def _test(self, states: list[State]) -> tuple[list[State], list[State]]:
        if self._loop.condition is None:
            return states, []
        outer, self._machine.loop = self._machine.loop, self._loop
        outcome = self._machine.branch(self._loop.condition, states)
        self._machine.loop = outer
        return outcome

    def _iterate(self, states: list[State]) -> list[State]:
        machine, loop = self._machine, self._loop
        for state in states:
            values = {
                variable: state.memory[variable] for variable in loop.effects.assignments if variable in state.memory
            }
            state.memory[loop] = Iteration(values, state.effect_count, machine.time)
        start = len(machine.jumps)
        states = machine.execute(loop.body, states)
        states += machine.take_jumps(start, ir.CONTINUE)
        self._exits += machine.take_jumps(start, ir.BREAK)
        return machine.execute(loop.update, reduce_states(machine, states))

    def _check_progress(self, states: list[State]) -> None:
        for state in states:
            if start := state.memory.get(self._loop):
                self._machine.emit("check_iteration", state, self._loop, start)

    def _is_skipping_feasible(self, state: State, input_count: int) -> bool:
        """Whether input or an unseen caller can make the loop run zero times."""
        condition = self._loop.condition
        if self._machine.input_count > input_count:
            return True
        if type(condition) is not ir.Compare or ir.Offset in (type(condition.left), type(condition.right)):
            return False
        return any(
            symbol.taint or symbol.is_parameter
            for operand in (condition.left, condition.right)
            if type(operand) is ir.Name
            for symbol in get_symbols(state.memory.get(operand.variable, 0))
        )

    def _keep_incremented(self, states: list[State]) -> list[State]:
        """A counter's range is known only on the paths that have just incremented it."""
        for state in states:
            start = state.memory.get(self._loop)
            for variable, counter in self._counters.items():
                if start is None or start.values.get(variable) == state.memory.get(variable):
                    update_flags(state, counter, added=MERGED)
        return sorted(
            states, key=lambda state: sum(state.get_range(counter)[2] & MERGED for counter in self._counters.values())
        )

    def _generalize(self, states: list[State]) -> list[State]:
        """Replaces whatever the loop changes with its value in an arbitrary later iteration."""
        machine, loop = self._machine, self._loop
        if self._is_driven_by_input:
            self._iteration_count.range = (0, MAX_LENGTH, WITNESSED)
        stored = dict.fromkeys(machine.stores[self._store_start :])
        assignments = {
            variable: increments
            for variable, increments in loop.effects.assignments.items()
            if variable not in loop.effects.declared and not self._is_assigned_only_before_exit(variable, states)
        }
        for state in states:
            counted = set()
            for variable, increments in assignments.items():
                key = get_location(machine, variable) if variable.is_in_memory else variable
                cells: dict[Any, Value] = state.shared if variable.is_global else state.memory
                if key in cells:
                    advanced = self._advance(state, variable, increments, cells[key])
                    cells[key] = self._forget(state, cells[key], variable.type) if advanced is None else advanced
                    counted.add(key)
            for location in stored:
                if location not in counted:
                    self._forget_cell(state, location)
        return states

    def _is_assigned_only_before_exit(self, variable: ir.Variable, states: list[State]) -> bool:
        """As in `found = item; break;`."""

        def is_changed(state: State) -> bool:
            start = state.memory.get(self._loop)
            return start is None or start.values.get(variable) != state.memory.get(variable)

        is_single = len(self._loop.effects.assignments[variable]) == 1 and not variable.is_in_memory
        return is_single and any(map(is_changed, self._exits)) and not any(map(is_changed, states))

    def _advance(self, state: State, variable: ir.Variable, increments: list[int | None], value: Value) -> Value | None:
        """The value of a variable that only moves by constants, in one direction."""
        steps = [step for step in increments if step]
        is_monotonic = len(steps) == len(increments) and not min(steps) < 0 < max(steps)
        if not is_monotonic or (type(value) is Symbol and value.is_hazard):
            return None
        if variable not in self._loop.effects.conditional:
            distance = scale(self._iteration_count, sum(steps))
            self._iteration_count.is_strided |= abs(sum(steps)) > 1
        else:
            if variable not in self._counters:
                self._counters[variable] = self._machine.create_symbol(self._iteration_count.range)
                self._counters[variable].is_counter = True
            if self._is_driven_by_input or self._has_tested_input():
                assume_at_most(state, self._counters[variable], self._iteration_count)
            distance = scale(self._counters[variable], min(steps, key=abs))
        element = types.get_pointee(variable.type)
        return add(value, distance) if element is None else offset_pointer(value, scale(distance, element.size or 1))

    def _forget(self, state: State, value: Value, value_type: types.Type) -> Value:
        """Resources and input keep their values, which makes this iteration the second one for them."""
        if (type(value) is Symbol and value in state.resources) or get_taint(value):
            return value
        escape(state, value)
        unknown = self._machine.create_unknown(value_type)
        unknown.previous = value if type(value) is not Symbol or not value.is_uninitialized else None
        return unknown

    def _forget_cell(self, state: State, location: Symbol) -> None:
        cells = state.get_cells(location)
        if location in cells:
            cells[location] = self._forget(state, cells[location], types.UNKNOWN)
        for region in (location, location.parent):
            if region is not None and region.is_private and (content := get_content(state, region)).fill is not None:
                state.set_content(region, content._replace(fill=None))
        if location in state.contents and type((content := state.contents[location]).length) is int:
            state.set_content(location, content._replace(length=None, text=None))
