"""The arguments with which a function is analyzed when no caller is known."""

import re

from vulnscan.analysis import ir, types
from vulnscan.analysis.execution.machine import Machine
from vulnscan.analysis.types import IntegerType, LibraryType, PointerType
from vulnscan.analysis.values import ADDRESS, UPPER_WITNESSED, Symbol, Taint, Value, scale

_CAPACITY_NAME = re.compile(r"(?i)(?:size|sz|cap|capacity|room|(?:buf|out|dst|dest|max)_?len(?:gth)?)_?$")
_CAPACITY_PREFIX = re.compile(r"(?i)out|dst|dest|max")
_OUTPUT_NAME = re.compile(r"(?i)buf|out|dst|dest|result|ret|ptr|end|^[bcdpq]\d?$|^to$")
_LENGTH_NAME = re.compile(r"(?i)(?:len|length|bytes)_?$")
_COUNT_NAME = re.compile(r"(?i)^n$|(?:count|cnt)_?$")
_MAX_BUFFER_SIZE = 1 << 30


def create_arguments(machine: Machine) -> list[Value]:
    """Any caller may pass any string or buffer, unless the file's own calls show what is passed."""
    frame = machine.frame
    parameters = frame.body.parameters
    is_main = frame.definition.name in ("main", "wmain") and frame.body.syntax.type != "lambda_expression"
    is_entry = not frame.definition.caller_count and frame.body.syntax.type != "lambda_expression"
    symbols = [machine.create_unknown(variable.type) for variable in parameters]
    for index, (variable, symbol) in enumerate(zip(parameters, symbols, strict=True)):
        symbol.name, symbol.is_parameter = variable.name, is_entry
        symbol.is_const = type(variable.type) is PointerType and variable.type.is_const
        if variable.name == "this" or type(variable.type) is types.ReferenceType:
            symbol.range = ADDRESS
        if is_main and index == 1:
            symbol.taint = Taint("arguments", machine.create_step(frame.body.syntax, ""))
        elif is_entry and (kind := _classify_input(variable, parameters[index + 1 : index + 2])):
            message = f"`{variable.name}` comes from the caller"
            symbol.taint = Taint(
                kind,
                machine.create_step(frame.body.syntax.child_by_field_name("declarator") or frame.body.syntax, message),
            )
        if type(variable.type) is PointerType and variable.type.count and variable.type.target.size:
            symbol.size, symbol.is_size_presumed = variable.type.count * variable.type.target.size, True
        if index and not is_main and not _is_source_after_destination(parameters[max(index - 2, 0) : index]):
            _presume_size(parameters[index - 1], symbols[index - 1], variable, symbol, is_entry=is_entry)
    return list(symbols)


def _is_byte_container(declared: LibraryType) -> bool:
    """Whether it holds binary data. A string or a view of `char` holds text."""
    has_bytes = declared.is_contiguous and declared.element.size == 1
    return has_bytes and (declared.name == "vector" or declared.element is types.UNSIGNED_CHAR)


def _classify_input(variable: ir.Variable, following: list[ir.Variable]) -> str | None:
    declared = types.strip_reference(variable.type)
    if type(declared) is LibraryType:
        if _is_byte_container(declared):
            return "data" if declared.name == "view" or types.points_to_const(variable.type) else None
        return "parameter" if declared.name in ("string", "view") and declared.element is types.CHAR else None
    if type(declared) is not PointerType:
        return None
    if not declared.is_const:
        is_sized = any(type(size.type) is IntegerType for size in following)
        return (
            "parameter"
            if declared.target is types.CHAR and not (is_sized or _OUTPUT_NAME.search(variable.name))
            else None
        )
    has_length = any(
        type(size.type) is IntegerType and (_LENGTH_NAME.search(size.name) or size.name.endswith("size"))
        for size in following
    )
    if has_length and declared.target in (types.CHAR, types.VOID) and not _CAPACITY_PREFIX.match(following[0].name):
        return "data"
    return "parameter" if declared.target is types.CHAR else "data" if declared.target is types.UNSIGNED_CHAR else None


def _presume_size(buffer: ir.Variable, region: Symbol, size: ir.Variable, value: Symbol, *, is_entry: bool) -> None:
    """By convention, the size of a buffer is the parameter that follows it."""
    if type(buffer.type) is not PointerType or type(size.type) is not IntegerType or size.type.bits < 16:
        return
    element = buffer.type.target
    if type(element) is IntegerType and element.size == 1:
        is_binary = element is types.UNSIGNED_CHAR and buffer.type.is_const
        is_size = bool(
            _CAPACITY_NAME.search(size.name) or (is_binary and (_LENGTH_NAME.search(size.name) or size.name == "n"))
        )
    else:
        is_size = bool(
            type(element) in (IntegerType, types.ScalarType)
            and element is not types.VOID
            and _COUNT_NAME.search(size.name)
        )
    if is_size:
        region.size, region.is_size_presumed = scale(value, element.size or 1), True
    if is_entry and (is_size or (buffer.type.is_const and _LENGTH_NAME.search(size.name))):
        value.is_size = True
        value.range = (value.range[0], min(value.range[1], _MAX_BUFFER_SIZE), UPPER_WITNESSED)


def _is_source_after_destination(preceding: list[ir.Variable]) -> bool:
    """As in `strlcpy(destination, source, size)`, where the size is not the source's."""
    pointers = [
        variable.type
        for variable in preceding
        if type(variable.type) is PointerType and variable.type.target is types.CHAR
    ]
    return [pointer.is_const for pointer in pointers] == [False, True]
