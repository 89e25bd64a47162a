"""memory-leak and resource-leak."""

from tree_sitter import Node

from vulnscan.analysis import ir
from vulnscan.analysis.events import Argument, Checker
from vulnscan.analysis.execution.machine import Machine
from vulnscan.analysis.execution.memory import find_reachable, is_owned
from vulnscan.analysis.state import State
from vulnscan.analysis.types import PointerType
from vulnscan.analysis.values import Step, Symbol, Value
from vulnscan.rules.evidence import find_earliest_step, is_last_statement

_RULES = {True: ("memory-leak", 401), False: ("resource-leak", 775)}


class LeakChecker(Checker):
    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self._arrays: dict[Symbol, Symbol] = {}  # from an allocation to the heap array that holds it
        self._emptied: set[Symbol] = set()  # arrays of which some path has released or handed over an element
        self._released_arrays: dict[Symbol, tuple[State, Step, str, Step]] = {}

    def check_exit(self, state: State, jump: ir.Jump, result: Value | None) -> None:
        owned = [symbol for symbol in state.resources if is_owned(state, symbol)]
        if not owned:
            return
        reachable = find_reachable(state, [] if result is None or jump.target == ir.THROW else [result])
        leaked = [symbol for symbol in owned if symbol not in reachable]
        # What a leaked block points to is leaked with it.
        contents = [value for key, value in state.memory.items() if type(key) is Symbol and (key.root or key) in leaked]
        inner = find_reachable(state, contents)
        for symbol in [symbol for symbol in leaked if symbol not in inner] or leaked[:1]:
            holder = next((variable for variable, value in _list_variables(state) if value is symbol), None)
            is_element = self._arrays.get(symbol) in self._released_arrays  # reported where its array is freed
            if not is_element and not self._ends_with_process(state, symbol, holder, result):
                self._report_leak(state, jump, symbol, holder)

    def check_overwrite(self, state: State, assignment: ir.Assign, replaced: Symbol) -> None:
        target = assignment.target
        is_smart_pointer = type(target.type) is PointerType and target.type.ownership
        if self.machine.frame.depth or is_smart_pointer or not is_owned(state, replaced):
            return
        variables = [value for _, value in _list_variables(state)]
        if replaced in find_reachable(state, variables + list(self.machine.locations.values())):
            return
        resource = state.resources[replaced]
        acquired, verb = resource.acquired, "allocated" if resource.is_memory else "opened"
        assert acquired
        message = (
            f"{self.reporter.quote(target.syntax)} is overwritten while it is the only reference "
            f"to what was {verb} at {self.reporter.describe_step(acquired)}"
        )
        self.reporter.report(
            *_RULES[resource.is_memory], state, assignment.syntax, message, subject=acquired, steps=[acquired]
        )
        state.set_resource(replaced, None)

    def check_assignment(self, state: State, assignment: ir.Assign, location: Symbol | None, value: Value) -> None:
        """Cells of an array are forgotten in loops, so arrays of allocations are tracked as a whole."""
        if type(value) is not Symbol or location is None:
            return
        array = location.parent if type(location.key) is not str and location.parent else location
        is_heap_element = type(assignment.target) is ir.Dereference and array.storage == "heap"
        if is_heap_element and is_owned(state, value) and value.origin:
            self._arrays[value] = array
            state.add_fact(array, value.origin)
        else:
            self._hand_over_element(value)

    def check_opaque_call(self, state: State, call: ir.Call, arguments: list[Argument]) -> None:
        for value, _ in arguments if self._arrays else ():
            self._hand_over_element(value)

    def check_release(self, state: State, argument: Argument, family: str, call: ir.Call) -> None:
        array = argument.value
        self._hand_over_element(array)
        if type(array) is not Symbol or not self._holds_elements(state, array):
            return
        if (call.model and call.model.reallocates) or not (step := find_earliest_step(state, array)):
            return
        message = (
            f"{self.reporter.quote(argument.expression.syntax)} is freed, "
            f"but not the elements allocated at {self.reporter.describe_step(step)}"
        )
        site = self.machine.create_step(call.syntax, "")
        self._released_arrays.setdefault(array, (state.copy(), site, message, step))

    def finish(self) -> None:
        """A path that runs later may release the elements, as the loop that undoes a partial allocation does."""
        for array, (state, site, message, step) in self._released_arrays.items():
            if array not in self._emptied:
                self.reporter.report(*_RULES[True], state, site, message, subject=step, steps=[step], cause=step.syntax)

    def _holds_elements(self, state: State, array: Symbol) -> bool:
        return array in self._arrays.values() and array not in self._emptied and array not in state.escaped

    def _hand_over_element(self, value: Value) -> None:
        if type(value) is Symbol and (source := self._arrays.get(value) or value.loaded_from):
            self._emptied.add(source.root or source)

    def _ends_with_process(
        self, state: State, symbol: Symbol, holder: ir.Variable | None, result: Value | None
    ) -> bool:
        """`main` need not release what it keeps for the whole run, or anything when it fails."""
        if self.machine.frame.definition.name != "main":
            return False
        if not holder:
            return symbol.is_kept
        return result != 0 and (result is not None or not state.resources[symbol].is_memory)

    def _report_leak(self, state: State, jump: ir.Jump, symbol: Symbol, holder: ir.Variable | None) -> None:
        resource = state.resources[symbol]
        assert resource.acquired
        acquired = _find_outermost_call(resource.acquired)
        what = "the memory allocated" if resource.is_memory else "the resource opened"
        is_early = jump.target == ir.THROW or not is_last_statement(jump, self.machine.frame.body.syntax)
        site: Node | Step
        if is_early and holder:
            site, what, when = jump.syntax, f"{what} at {self.reporter.describe_step(acquired)}", "on this return"
        else:
            site, what, when = acquired, f"{what} here", "on some path"
        if jump.target == ir.THROW:
            when = "when an exception leaves the function"
        problem = f"is not {'freed' if resource.is_memory else 'closed'} {when}"
        if holder:
            message = f"`{holder.name}`, {what}, {problem}"
        elif symbol.loaded_from:
            message = "if this call fails, the only pointer to the old block is overwritten"
        else:
            message = f"{what} {problem}"
        self.reporter.report(
            *_RULES[resource.is_memory],
            state,
            site,
            message,
            subject=resource.acquired,
            steps=[resource.acquired, acquired],
            cause=acquired.syntax,
        )


def _list_variables(state: State) -> list[tuple[ir.Variable, Value]]:
    """The named variables and their values, without temporaries."""
    return [(key, value) for key, value in state.memory.items() if type(key) is ir.Variable and key.name]


def _find_outermost_call(step: Step) -> Step:
    """The call in the analyzed function that leads to `step`."""
    while step.frame.caller and step.frame.call:
        step = Step(step.time, step.frame.caller, step.frame.call.syntax, "{} returns it")
    return step
