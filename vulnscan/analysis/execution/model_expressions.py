"""Evaluates the expressions of library models on the arguments of a call."""

import ast

from vulnscan.analysis import ir, types
from vulnscan.analysis.constraints import is_at_most
from vulnscan.analysis.events import BoundCall
from vulnscan.analysis.execution.arithmetic import multiply
from vulnscan.analysis.execution.formats import compute_minimum
from vulnscan.analysis.execution.machine import Machine
from vulnscan.analysis.execution.strings import get_length
from vulnscan.analysis.library.model import parse_expression
from vulnscan.analysis.state import State
from vulnscan.analysis.values import MAX_LENGTH, WITNESSED, Taint, Value, add, scale

_WIDE_CHARACTER_SIZES = (2, 4)


class ModelContext:
    """One modeled call on one path."""

    __slots__ = ("call", "formatted_taints", "machine", "model", "state", "step", "unit")

    def __init__(self, machine: Machine, state: State, call: BoundCall) -> None:
        self.machine, self.state, self.call, self.model = machine, state, call, call.model
        self.unit = _get_unit(call)
        self.step = machine.create_step(call.call.syntax, f"`{call.call.name.rpartition('::')[2]}` copies the data")
        self.formatted_taints: tuple[Taint, ...] = ()

    def evaluate(self, text: str) -> Value:
        argument = self.call.named.get(text)
        return argument.value if argument else _evaluate(self.machine, self.state, self.call, parse_expression(text))


def _get_unit(call: BoundCall) -> int:
    """The size of a character."""
    if not call.model.wide:
        return 1
    sizes = ((types.get_pointee(argument.expression.type) or types.UNKNOWN).size for argument in call.arguments)
    return next((size for size in sizes if size in _WIDE_CHARACTER_SIZES), types.WIDE_CHAR.size)


def _evaluate(machine: Machine, state: State, call: BoundCall, node: ast.expr) -> Value:
    match node:
        case ast.Constant(value=int(constant)):
            return constant
        case ast.Name(id="formatted"):
            return call.formatted
        case ast.Name(id="unbounded"):
            return machine.memoized.setdefault(call.call, machine.create_symbol((1, MAX_LENGTH, WITNESSED)))
        case ast.Name(id=name) if name in call.named:
            return call.named[name].value
        case ast.UnaryOp(operand=operand):
            return scale(_evaluate(machine, state, call, operand), -1)
        case ast.BinOp(left=left, op=operator, right=right):
            first, second = _evaluate(machine, state, call, left), _evaluate(machine, state, call, right)
            if not isinstance(operator, ast.Mult):
                return add(first, second, 1 if isinstance(operator, ast.Add) else -1)
            placeholder = call.arguments[0].expression  # `multiply` does not evaluate the operands of `product`
            product = ir.Binary(call.call.syntax, types.UNKNOWN, "*", placeholder, placeholder)
            return multiply(machine, state, product, first, second)
        case ast.Call(func=ast.Name(id="len"), args=[ast.Name(id=name)]) if name in call.named:
            value, expression = call.named[name]
            if type(expression.type) is types.IntegerType:
                return 1
            return get_length(machine, state, value, call.call.syntax, _get_unit(call))
        case ast.Call(func=ast.Name(id="sizeof"), args=[ast.Name(id=name)]) if name in call.named:
            return (types.get_pointee(call.named[name].expression.type) or types.UNKNOWN).size or 1
        case ast.Call(func=ast.Name(id=function), args=[left, right]):
            first, second = _evaluate(machine, state, call, left), _evaluate(machine, state, call, right)
            if function == "min":
                return compute_minimum(machine, state, first, second)
            if is_at_most(state, first, second):
                return second
            if is_at_most(state, second, first):
                return first
    return machine.create_symbol((0, MAX_LENGTH, 0))
