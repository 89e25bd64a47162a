"""Sizes in the wrong unit: sizeof-pointer, and buffer-overflow from an element count used as a byte count."""

import re

from vulnscan.analysis import ir, types
from vulnscan.analysis.events import BoundCall, Checker
from vulnscan.analysis.state import State
from vulnscan.analysis.values import Symbol, Value
from vulnscan.rules.evidence import BUFFER_OVERFLOW
from vulnscan.syntax.parser import get_text

_GROUPING = re.compile(r"[\s()]")
_COUNT_NAME = re.compile(r"n|(?:\w+_)?count|num_(?!bytes)\w+|(?:new_)?capacity")


class SizeChecker(Checker):
    def check_call(self, state: State, call: BoundCall) -> None:
        if not (call.model.writes or call.model.reads):
            return
        sizes = [found for argument in call.arguments if (found := _find_sizeof(argument.expression))]
        for size in sizes:
            for name in (*call.model.writes, *call.model.reads):
                buffer = call.named[name].expression
                while type(buffer) is ir.Convert:
                    buffer = buffer.operand
                if get_text(buffer.syntax) == get_text(size.operand.syntax):
                    self._report_sizeof(state, size, call.call)

    def check_assignment(self, state: State, assignment: ir.Assign, location: Symbol | None, value: Value) -> None:
        if type(value) is not Symbol or value.storage != "heap" or not (call := value.call):
            return
        for argument in call.arguments:
            size = _find_sizeof(argument)
            if size and get_text(size.operand.syntax) == get_text(assignment.target.syntax):
                self._report_sizeof(state, size, call)
        self._check_element_count(state, call, value, assignment.target)

    def check_division(self, state: State, expression: ir.Binary, divisor: Value) -> None:
        """`sizeof(p) / sizeof(p[0])` counts the elements of an array, but not those behind a pointer."""
        total = _find_sizeof(expression.left)
        if total is None:
            return
        name, element_size = (_GROUPING.sub("", get_text(part.syntax)) for part in (total.operand, expression.right))
        if element_size in (f"sizeof{name}[0]", f"sizeof*{name}"):
            message = f"`{name}` is a pointer, so {self.reporter.quote(expression.syntax)} is not its element count"
            self.reporter.report("sizeof-pointer", 467, state, total.syntax, message)

    def _check_element_count(self, state: State, call: ir.Call, block: Symbol, target: ir.Expression) -> None:
        element = types.get_pointee(target.type)
        if not call.model or call.model.size != "size" or not element:
            return
        if type(element) is types.RecordType and "capacity" not in get_text(call.syntax):
            return  # a record of variable length is allocated by its byte count
        count = call.arguments[list(call.model.parameters).index("size")].syntax
        if (element.size or 1) > 1 and _COUNT_NAME.fullmatch(get_text(count)):
            message = (
                f"`{call.name}` gets the element count {self.reporter.quote(count)} as a number of bytes, "
                f"and each element takes {element.size} bytes"
            )
            self.reporter.report(*BUFFER_OVERFLOW, state, call.syntax, message, subject=block)

    def _report_sizeof(self, state: State, size: ir.SizeOf, call: ir.Call) -> None:
        if type(types.get_pointee(size.operand.type)) is not types.PointerType:
            name = self.reporter.quote(size.operand.syntax)
            message = (
                f"`{call.name}` gets the size of the pointer {name} ({types.POINTER_SIZE} bytes), "
                "not of what it points to"
            )
            self.reporter.report("sizeof-pointer", 467, state, size.syntax, message)


def _find_sizeof(expression: ir.Expression) -> ir.SizeOf | None:
    if type(expression) is ir.Binary:
        return _find_sizeof(expression.left) or _find_sizeof(expression.right)
    if type(expression) is ir.Convert:
        return _find_sizeof(expression.operand)
    return expression if type(expression) is ir.SizeOf and type(expression.operand.type) is types.PointerType else None
