"""Builds IR for operations that several kinds of syntax share: conversions, addresses, copies and library calls."""

from tree_sitter import Node

from vulnscan.analysis import ir, types
from vulnscan.analysis.library.model import VARIADIC, FunctionModel
from vulnscan.analysis.lowering.context import Context
from vulnscan.analysis.lowering.declarators import get_iterator_type, parse_type_name
from vulnscan.analysis.types import UNKNOWN, IntegerType, LibraryType, PointerType, ReferenceType, Type


def create_null(node: Node) -> ir.Constant:
    return ir.Constant(node, types.VOID_POINTER, 0)


def create_name(node: Node, variable: ir.Variable) -> ir.Expression:
    if type(variable.type) is ReferenceType:
        target = variable.type.target
        return ir.Dereference(node, target, ir.Name(node, PointerType(target), variable))
    return ir.Name(node, variable.type, variable)


def is_lvalue(expression: ir.Expression) -> bool:
    kind = type(expression)
    return (
        kind is ir.Field or kind is ir.Dereference or (type(expression) is ir.Name and expression.variable.name != "")
    )


def take_address(expression: ir.Expression, node: Node | None = None) -> ir.Expression:
    """An rvalue has no address: it stands for its own."""
    if not is_lvalue(expression):
        return expression
    if type(expression) is ir.Name:
        expression.variable.is_in_memory = True
    return ir.AddressOf(node or expression.syntax, PointerType(expression.type), expression)


def bind_reference(context: Context, expression: ir.Expression, target: Type) -> ir.Expression:
    """The address that a reference to `target` holds."""
    if (type(target) is LibraryType and target.is_aggregate and types.get_pointee(expression.type) is not None) or (
        type(target) is IntegerType and expression.type is not UNKNOWN and expression.type.size != target.size
    ):
        expression = materialize(context, expression, target)
    elif not is_lvalue(expression) and not expression.type.is_aggregate:
        expression = materialize(context, expression, expression.type)
    return take_address(expression)


def materialize(context: Context, value: ir.Expression, object_type: Type) -> ir.Name:
    """Copies `value` into a temporary object that lives until the end of the full expression."""
    temporary = create_temporary_object(context, value.syntax, object_type)
    emit_store(context, temporary, value)
    return temporary


def create_temporary_object(context: Context, node: Node, object_type: Type) -> ir.Name:
    variable = ir.Variable("<temporary>", object_type, node, is_in_memory=True)
    context.variables.append(variable)
    context.emit(ir.Declare(node, variable, "unknown"))
    if type(object_type) is LibraryType:
        context.expiring.append((variable, []))
    return ir.Name(node, object_type, variable)


def convert(context: Context, value: ir.Expression, target: Type, node: Node | None = None) -> ir.Expression:
    """An implicit conversion, or with `node` a cast."""
    source = value.type
    if type(target) is IntegerType:
        if type(value) is ir.Constant:
            return ir.Constant(node or value.syntax, target, target.wrap(value.value))
        is_widening = (
            type(source) is IntegerType and target.minimum <= source.minimum <= source.maximum <= target.maximum
        )
        if is_widening and node is None:
            return value
    elif type(target) is PointerType:
        if type(value) is ir.Constant:
            return ir.Constant(node or value.syntax, target, value.value)
        source_ownership = source.ownership if type(source) is PointerType else None
        if target.ownership == "custom" or (target.ownership and source_ownership == "shared" and is_lvalue(value)):
            return emit_library_call(context, value.syntax, "shared::copy", [value], target) or value
        if target.ownership and type(source) is PointerType and not source_ownership and is_lvalue(value):
            return emit_library_call(context, value.syntax, "shared::adopt", [value], target) or value
        if node is None:
            return value
    elif type(target) is ReferenceType:
        return bind_reference(context, value, target.target)
    elif type(target) is types.ScalarType:
        return ir.Opaque(node or value.syntax, target, (value,))
    elif type(target) is LibraryType and target.category == "view" and type(source) is LibraryType:
        return emit_library_call(context, value.syntax, f"{source.name}::data", [value], target) or value
    elif target is UNKNOWN and source.is_aggregate and type(source) is not types.ArrayType:
        return ir.Opaque(node or value.syntax, target, (value,))  # a copy, not a pointer to the object
    elif target is UNKNOWN and context.is_cpp and node is None and types.get_pointee(source) is types.CHAR:
        return ir.Opaque(value.syntax, target, (value,))  # probably a string class, which copies the characters
    elif node is None:
        return value
    return ir.Convert(node or value.syntax, target, value, is_explicit=node is not None)


def emit_store(context: Context, target: ir.Expression, value: ir.Expression) -> None:
    if type(target.type) is LibraryType and target.type.category == "container":
        emit_method_call(context, value.syntax, target, "operator=", [value])
    elif (
        context.is_cpp
        and type(target.type) is types.RecordType
        and (target.type.has_custom_copy or (not is_lvalue(value) and not target.type.is_plain))
    ):
        emit_call(context, ir.Call(value.syntax, "<copy>", [take_address(target), value], None), UNKNOWN)
    else:
        context.emit_assignment(target, convert(context, value, target.type))


def pin_value(context: Context, value: ir.Expression) -> ir.Expression:
    """Evaluates `value` now, so that later effects do not change it."""
    temporary = context.create_temporary(value.syntax, value.type)
    context.emit(ir.Evaluate(value.syntax, ir.Assign(value.syntax, UNKNOWN, temporary, value)))
    return temporary


def find_model(context: Context, name: str, argument_count: int) -> FunctionModel | None:
    """Overloads are named `name/count`."""
    library = context.resolver.library
    model = library.find_function(f"{name}/{argument_count}") or library.find_function(name)
    if model is None or model.noreturn:
        return model
    if VARIADIC in model.parameters:
        return model if argument_count >= len(model.parameters) - 1 else None
    return model if argument_count == len(model.parameters) else None


def emit_library_call(
    context: Context, node: Node, name: str, arguments: list[ir.Expression], result_type: Type | None = None
) -> ir.Expression | None:
    """None if `name` has no model."""
    model = find_model(context, name, len(arguments))
    if model is None:
        return None
    result_type = result_type or _resolve_result_type(context, model, arguments)
    if type(result_type) is LibraryType and result_type.is_aggregate:
        # The model constructs its result in place.
        result = create_temporary_object(context, node, result_type)
        context.emit(ir.Call(node, name, arguments, result, model))
        return result
    call = ir.Call(node, name, arguments, None, model)
    return emit_call(context, call, result_type)


def emit_method_call(
    context: Context, node: Node, receiver: ir.Expression, method: str, arguments: list[ir.Expression]
) -> ir.Expression:
    """`receiver` has a library type."""
    assert type(receiver.type) is LibraryType
    for owner in (receiver.type.name, receiver.type.category):
        if result := emit_library_call(context, node, f"{owner}::{method}", [receiver, *arguments]):
            return result
    return emit_call(context, ir.Call(node, method, [receiver, *arguments], None, is_method=True), UNKNOWN)


def emit_call(context: Context, call: ir.Call, result_type: Type) -> ir.Expression:
    node = call.syntax
    context.emit(call)
    if call.definition:
        context.calls.append(call)
    if type(result_type) is ReferenceType:
        call.result = context.create_temporary(node, PointerType(result_type.target))
        return ir.Dereference(node, result_type.target, call.result)
    call.result = context.create_temporary(node, UNKNOWN if result_type is types.AUTO else result_type)
    if type(result_type) is LibraryType and result_type.category == "container":
        return materialize(context, call.result, result_type)
    return call.result


def _resolve_result_type(context: Context, model: FunctionModel, arguments: list[ir.Expression]) -> Type:
    """A method's `type` may refer to the class of its first argument."""
    first = arguments[0].type if arguments else UNKNOWN
    if model.type == "this":
        return first
    if type(first) is LibraryType:
        match model.type:
            case "this &":
                return ReferenceType(first)
            case "iterator":
                return get_iterator_type(first)
            case "element &":
                return ReferenceType(first.element)
            case "element *":
                return PointerType(first.element)
    return parse_type_name(context, model.type) if model.type else UNKNOWN
