"""infinite-loop."""

from tree_sitter import Node

from vulnscan.analysis import ir
from vulnscan.analysis.constraints import find_maximum, is_nonzero
from vulnscan.analysis.events import Checker, Iteration
from vulnscan.analysis.library.model import RESULT
from vulnscan.analysis.state import State
from vulnscan.analysis.types import IntegerType
from vulnscan.analysis.values import Symbol, Value, add, get_symbols, get_taint, subtract
from vulnscan.rules.evidence import can_be_zero, find_subject, get_value_steps

_RULE = ("infinite-loop", 835)


class LoopChecker(Checker):
    def check_iteration(self, state: State, loop: ir.Loop, start: Iteration) -> None:
        if loop.condition is None:
            if loop.body and not loop.effects.has_jump and _only_computes(loop.body + loop.update):
                self._report_loop(state, loop, "the loop has no exit, and waits for nothing")
            return
        variables = _find_variables(loop.condition)
        if not variables:
            self._check_end_of_file(state, loop)
            return
        assigned = [variable for variable in variables if variable in loop.effects.assignments]
        if not assigned:
            self._check_constant_condition(state, loop, variables)
            return
        if not loop.effects.has_jump and len(assigned) == 1:
            self._check_direction(state, loop, assigned[0])
        self._check_progress(state, loop, start, assigned)

    def _check_constant_condition(self, state: State, loop: ir.Loop, variables: list[ir.Variable]) -> None:
        if loop.effects.has_jump or self.machine.frame.body.has_syntax_error:
            return
        if _reads_only_variables(loop.condition) and loop.effects.passed.isdisjoint(variables):
            names = " or ".join(f"`{variable.name}`" for variable in variables)
            self._report_loop(state, loop, f"the loop never changes {names}, so its condition stays true")

    def _check_progress(self, state: State, loop: ir.Loop, start: Iteration, assigned: list[ir.Variable]) -> None:
        counter = assigned[0]
        if _changes_nothing(state, loop, start):
            message = f"an iteration can leave `{counter.name}` unchanged, and then repeats forever"
            self._report_loop(state, loop, message)
        elif all(_is_stalled_by_input(state, start, variable) for variable in assigned):
            step = subtract(state.memory[counter], start.values[counter])
            message = (
                f"`{counter.name}` advances by an amount from the input that can be zero, and then the loop never ends"
            )
            self.reporter.report(
                *_RULE, state, _get_header(loop), message, subject=find_subject(step), steps=get_value_steps(step)
            )

    def _check_direction(self, state: State, loop: ir.Loop, counter: ir.Variable) -> None:
        """A signed counter that moves away from its limit, or a counter that steps over it."""
        condition, steps = loop.condition, loop.effects.assignments[counter]
        step = steps[0] if len(steps) == 1 else None
        if type(condition) is not ir.Compare or not step or type(counter.type) is not IntegerType:
            return
        is_left, is_right = _is_variable(condition.left, counter), _is_variable(condition.right, counter)
        if condition.operator[0] == "<":
            is_signed = type(condition.type) is IntegerType and condition.type.is_signed and counter.type.is_signed
            if is_signed and ((is_left and step < 0) or (is_right and step > 0)):
                self._report_loop(state, loop, f"`{counter.name}` moves away from the limit of the loop")
            return
        if condition.operator != "!=" or not (is_left or is_right) or counter in loop.effects.conditional:
            return
        limit = condition.right if is_left else condition.left
        if type(limit) is ir.Constant and _can_skip_limit(state.memory.get(counter), step, limit.value):
            message = f"`{counter.name}` can step over {limit.value}, so the loop does not end there"
            self._report_loop(state, loop, message)

    def _check_end_of_file(self, state: State, loop: ir.Loop) -> None:
        """A loop that reads characters until it finds a given one."""
        condition = loop.condition
        if type(condition) is not ir.Sequenced or len(condition.statements) != 1 or loop.effects.has_jump:
            return
        call, comparison = condition.statements[0], condition.condition
        if type(call) is not ir.Call or type(comparison) is not ir.Compare:
            return
        if type(comparison.right) is ir.Constant and comparison.right.value > 0 and _can_return_eof(state, call):
            message = f"`{call.name}` keeps returning EOF at the end of the input, which this loop does not test for"
            self._report_loop(state, loop, message)

    def check_comparison(self, state: State, comparison: ir.Compare, left: Value, right: Value) -> None:
        loop = self.machine.loop
        if loop is None or loop.condition is not comparison or comparison.operator[0] != "<":
            return
        is_sign_test = left == 0 and comparison.operator == "<=" and type(comparison.left) is ir.Constant
        if is_sign_test and type(comparison.right) is ir.Name:
            self._check_unsigned_countdown(state, loop, comparison.right)
        elif type(comparison.left) is ir.Name and comparison.left.variable in loop.effects.assignments:
            self._check_narrow_counter(state, loop, comparison, comparison.left, right)

    def _check_unsigned_countdown(self, state: State, loop: ir.Loop, counter: ir.Name) -> None:
        if type(counter.type) is IntegerType and not counter.type.is_signed and _is_decremented(loop, counter.variable):
            message = f"`{counter.variable.name}` is unsigned, so it is never below zero and the loop does not end"
            self._report_loop(state, loop, message)

    def _check_narrow_counter(
        self, state: State, loop: ir.Loop, comparison: ir.Compare, counter: ir.Name, limit: Value
    ) -> None:
        if type(counter.type) is not IntegerType or type(comparison.type) is not IntegerType:
            return
        if counter.type.bits >= 32 and type(limit) is not int:
            return  # a variable limit is rarely that large
        highest = find_maximum(state, limit)
        is_reached = highest.is_attainable or (type(limit) is Symbol and limit.is_parameter)
        if is_reached and highest.value + (comparison.operator == "<=") > counter.type.maximum:
            message = (
                f"`{counter.variable.name}` wraps around after {counter.type.maximum}, "
                f"and the limit {self.reporter.quote(comparison.right.syntax)} can be beyond that"
            )
            self._report_loop(state, loop, message)

    def _report_loop(self, state: State, loop: ir.Loop, message: str) -> None:
        header = _get_header(loop)
        if not self.machine.is_in_macro(header):
            self.reporter.report(*_RULE, state, header, message)


def _get_header(loop: ir.Loop) -> Node:
    return loop.syntax.child_by_field_name("condition") or loop.syntax


def _is_decremented(loop: ir.Loop, variable: ir.Variable) -> bool:
    return all(step is not None and step < 0 for step in loop.effects.assignments.get(variable, [None]))


def _is_variable(expression: ir.Expression, variable: ir.Variable) -> bool:
    return type(expression) is ir.Name and expression.variable is variable


def _changes_nothing(state: State, loop: ir.Loop, start: Iteration) -> bool:
    return state.effect_count == start.effect_count and all(
        subtract(state.memory.get(variable, 0), value) == 0
        for variable, value in start.values.items()
        if variable not in loop.effects.declared
    )


def _can_skip_limit(value: Value | None, step: int, limit: int) -> bool:
    if type(value) is int:
        distance = limit - value
        return distance % step != 0 or distance * step < 0 < limit
    return abs(step) > 1 and value is not None and bool(get_taint(value))


def _can_return_eof(state: State, call: ir.Call) -> bool:
    """Whether `call` returns input, and the path has not excluded its failure value."""
    if not call.model or not call.result or call.model.inputs.keys() != {RESULT}:
        return False
    character = state.memory.get(call.result.variable)
    if type(character) is not Symbol:
        return False
    return state.get_range(character)[0] == call.model.failure and add(character, 1) not in state.exclusions


def _is_stalled_by_input(state: State, start: Iteration, variable: ir.Variable) -> bool:
    """The step is read from a buffer at a position that the step itself advances."""
    if variable not in start.values or variable not in state.memory:
        return False
    step = subtract(state.memory[variable], start.values[variable])
    if not _is_repeatable_input(step, start) or any(symbol.time <= start.time for symbol in get_symbols(step)):
        return False
    return not is_nonzero(state, step) and can_be_zero(state, step)


def _is_repeatable_input(step: Value, start: Iteration) -> bool:
    """Data from before the iteration, or the byte count of a read: the next iteration can get the same value."""
    taint = get_taint(step)
    if taint is not None and taint.source.time < start.time:
        return True
    model = step.call.model if type(step) is Symbol and step.call else None
    return bool(model and model.inputs and model.writes)


def _list_children(node: object) -> list[object]:
    match node:
        case ir.Compare() | ir.Logical() | ir.Binary():
            return [node.left, node.right]
        case ir.Not() | ir.Convert():
            return [node.operand]
        case ir.Dereference():
            return [node.pointer]
        case ir.Offset():
            return [node.pointer, node.index]
        case ir.Field():
            return [node.base]
    return []


def _list_operands(node: object) -> list[object]:
    """`node` and everything inside it."""
    return [node, *(operand for child in _list_children(node) for operand in _list_operands(child))]


def _find_variables(condition: ir.Condition) -> list[ir.Variable] | None:
    """The variables of a condition that has no side effects."""
    operands = _list_operands(condition)
    if any(type(operand) in (ir.Sequenced, ir.Assign, ir.Opaque) for operand in operands):
        return None
    variables = [operand.variable for operand in operands if type(operand) is ir.Name]
    is_tracked = all(
        not (variable.is_in_memory and not variable.type.is_aggregate) and not variable.is_volatile
        for variable in variables
    )
    return list(dict.fromkeys(variables)) if is_tracked else None


def _reads_only_variables(condition: ir.Condition | None) -> bool:
    return not any(type(operand) in (ir.Dereference, ir.Field) for operand in _list_operands(condition))


def _only_computes(statements: list[ir.Statement]) -> bool:
    """Whether the statements only assign local variables and print."""
    return all(_is_computation(statement) for statement in statements)


def _is_computation(statement: ir.Statement) -> bool:
    if type(statement) is ir.If:
        return type(statement.condition) is ir.Compare and _only_computes(statement.consequence + statement.alternative)
    if type(statement) is ir.Evaluate:
        target = statement.expression.target if type(statement.expression) is ir.Assign else None
        return type(target) is ir.Name and not target.variable.is_in_memory
    return type(statement) is ir.Call and statement.model is not None and statement.name in ("printf", "puts")
