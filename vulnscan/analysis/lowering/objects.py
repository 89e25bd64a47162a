"""Lowers the construction, initialization and destruction of objects."""

from tree_sitter import Node

from vulnscan.analysis import ir, types
from vulnscan.analysis.lowering.builders import (
    convert,
    create_null,
    create_temporary_object,
    emit_call,
    emit_library_call,
    emit_method_call,
    emit_store,
    pin_value,
    take_address,
)
from vulnscan.analysis.lowering.context import EXPRESSION_HANDLERS, Context, get_child, register
from vulnscan.analysis.lowering.declarators import resolve_specifier, resolve_type_descriptor
from vulnscan.analysis.lowering.expressions import create_field
from vulnscan.analysis.lowering.overloads import emit_project_call
from vulnscan.analysis.types import UNKNOWN, ArrayType, IntegerType, LibraryType, PointerType, RecordType, Type
from vulnscan.syntax.parser import get_text

# Larger initializers are tables, whose elements are not tracked.
MAX_TRACKED_ELEMENTS = 16


def has_constructor(record: Type) -> bool:
    return type(record) is RecordType and record.name in record.members.methods


def emit_initializer(context: Context, target: ir.Expression, node: Node) -> None:
    """`node` is an expression, a braced list or a parenthesized list."""
    target_type = target.type
    if node.type not in ("initializer_list", "argument_list"):
        value = context.lower(node)
        if has_constructor(target_type) and value.type is not target_type:
            emit_construction(context, node, target, [value])
        else:
            emit_store(context, target, value)
    elif type(target_type) is ArrayType or (type(target_type) is RecordType and _is_aggregate_list(target_type, node)):
        _emit_aggregate_initializer(context, target, node)
    else:
        arguments = [context.lower(child) for child in node.named_children]
        has_elements = type(target_type) is LibraryType and target_type.name not in ("string", "view")
        if has_elements and node.type == "initializer_list" and arguments:
            count = ir.Constant(node, types.INT, len(arguments))
            emit_method_call(context, node, target, "initialize", [count, *arguments])
        else:
            emit_construction(context, node, target, arguments)


def _is_aggregate_list(record: RecordType, node: Node) -> bool:
    return node.type == "initializer_list" and not has_constructor(record)


def _has_reference_field(record: Type) -> bool:
    fields = record.members.fields.values() if type(record) is RecordType else ()
    return any(type(field) is types.ReferenceType for field in fields)


def _emit_aggregate_initializer(context: Context, target: ir.Expression, node: Node) -> None:
    items, target_type = node.named_children, target.type
    address = take_address(target)
    is_tracked = len(items) <= MAX_TRACKED_ELEMENTS and (type(target_type) is not RecordType or target_type.is_trivial)
    members = [
        _find_member(context, address, target_type, index, item)
        for index, item in enumerate(items[: MAX_TRACKED_ELEMENTS + 1])
    ]
    if not is_tracked or None in members or _has_reference_field(target_type):
        operands = [context.lower(item) for item in items if item.type != "number_literal"]
        emit_call(context, ir.Call(node, "<initializer>", [address, *operands], None), UNKNOWN)
        return
    emit_library_call(context, node, "object::zero", [address])
    for member, item in zip(members, items, strict=True):
        value = get_child(item, "value") if item.type == "initializer_pair" else item
        if member is not None and not (member.type.is_aggregate and get_text(value) == "0"):
            emit_initializer(context, member, value)


def _find_member(
    context: Context, address: ir.Expression, aggregate: Type, index: int, item: Node
) -> ir.Expression | None:
    """The field or element that `item` initializes."""
    if item.type == "initializer_pair":
        designators = item.children_by_field_name("designator")
        if len(designators) != 1 or designators[0].type != "field_designator":
            return None
        return create_field(item, address, aggregate, get_text(designators[0].named_children[0]))
    previous = item.prev_named_sibling
    if previous is not None and previous.type == "initializer_pair":
        return None
    member: ir.Expression | None = None
    if type(aggregate) is ArrayType:
        element = aggregate.element
        member = ir.Dereference(
            item, element, ir.Offset(item, PointerType(element), address, ir.Constant(item, types.INT, index), element)
        )
    elif type(aggregate) is RecordType and index < len(aggregate.members.fields):
        member = create_field(item, address, aggregate, list(aggregate.members.fields)[index])
    has_elided_braces = (
        member is not None and member.type.is_aggregate and item.type == "number_literal" and item.next_named_sibling
    )
    return None if has_elided_braces else member


def emit_construction(context: Context, node: Node, target: ir.Expression, arguments: list[ir.Expression]) -> None:
    target_type = target.type
    if type(target_type) is LibraryType and target_type.is_aggregate:
        is_sized = target_type.category == "container" and arguments and type(arguments[0].type) is IntegerType
        emit_method_call(context, node, target, "resize" if is_sized else "construct", arguments)
    elif type(target_type) is RecordType and len(arguments) == 1 and arguments[0].type is target_type:
        emit_store(context, target, arguments[0])
    elif type(target_type) is RecordType and not (has_constructor(target_type) or target_type.members.bases):
        emit_library_call(context, node, "object::initialize", [take_address(target), *arguments])
    elif type(target_type) is RecordType:
        if target_type.members.has_initializers or target_type.members.bases or target_type.members.has_syntax_error:
            emit_library_call(context, node, "object::initialize", [take_address(target)])
        emit_project_call(context, node, target_type.name, take_address(target), target_type, arguments)
    elif target_type is UNKNOWN or target_type.is_aggregate:
        emit_call(context, ir.Call(node, "<constructor>", [take_address(target), *arguments], None), UNKNOWN)
    elif len(arguments) > 1 and type(target_type) is PointerType:  # a smart pointer with a deleter
        context.emit_assignment(
            target, emit_call(context, ir.Call(node, "<constructor>", arguments, None), target_type)
        )
    else:
        emit_store(context, target, arguments[0] if arguments else ir.Constant(node, target_type, 0))


def create_object(context: Context, node: Node, object_type: Type, initializer: Node) -> ir.Expression:
    """`T(arguments)`, `T{items}` or a compound literal."""
    if not object_type.is_aggregate and initializer.named_child_count == 1:
        return convert(context, context.lower(initializer.named_children[0]), object_type, node)
    if type(object_type) is ArrayType and object_type.count is None:
        object_type = ArrayType(object_type.element, initializer.named_child_count)
    temporary = create_temporary_object(context, node, object_type)
    emit_initializer(context, temporary, initializer)
    return temporary


@register(EXPRESSION_HANDLERS, "compound_literal_expression")
def _lower_compound_literal(context: Context, node: Node) -> ir.Expression:
    type_node = get_child(node, "type")
    resolve = resolve_type_descriptor if type_node.type == "type_descriptor" else resolve_specifier
    return create_object(context, node, resolve(context, type_node), get_child(node, "value"))


@register(EXPRESSION_HANDLERS, "initializer_list", "initializer_pair")
def _lower_untyped_list(context: Context, node: Node) -> ir.Expression:
    items = [get_child(node, "value")] if node.type == "initializer_pair" else node.named_children
    operands = [context.lower(item) for item in items if item.type != "number_literal"]
    return emit_call(context, ir.Call(node, "<initializer>", operands, None), UNKNOWN)


@register(EXPRESSION_HANDLERS, "new_expression")
def _lower_new(context: Context, node: Node) -> ir.Expression:
    placement, declarator = node.child_by_field_name("placement"), node.child_by_field_name("declarator")
    if placement is not None and "nothrow" not in get_text(placement):
        return context.emit_havoc(node)
    element = resolve_specifier(context, get_child(node, "type"))
    if declarator is not None and declarator.named_child_count > 1:
        element = UNKNOWN
    count = context.lower(declarator.named_children[0]) if declarator else None
    return emit_new(
        context, node, element, count, node.child_by_field_name("arguments"), is_nothrow=placement is not None
    )


def emit_new(
    context: Context,
    node: Node,
    element: Type,
    count: ir.Expression | None,
    initializer: Node | None,
    *,
    is_nothrow: bool = False,
) -> ir.Expression:
    unit = (
        ir.Constant(node, types.UNSIGNED_LONG, element.size) if element.size else ir.Opaque(node, types.UNSIGNED_LONG)
    )
    name = "new" + ("[]" if count else "") + (" nothrow" if is_nothrow else "")
    pointer = emit_library_call(
        context, node, name, [count or ir.Constant(node, types.INT, 1), unit], PointerType(element)
    )
    assert pointer is not None
    is_trivial = not element.is_aggregate and element is not UNKNOWN
    if count or is_nothrow or (element is UNKNOWN and initializer is None and not node.type.startswith("new")):
        if initializer or not is_trivial:
            arguments = [context.lower(initializer)] if initializer and initializer.type[0] == "i" else []
            emit_library_call(context, node, "object::initialize", [pointer, *arguments])
    elif initializer is not None:
        emit_initializer(context, ir.Dereference(node, element, pointer), initializer)
    elif not is_trivial:
        emit_construction(context, node, ir.Dereference(node, element, pointer), [])
    return pointer


@register(EXPRESSION_HANDLERS, "delete_expression")
def _lower_delete(context: Context, node: Node) -> ir.Expression:
    pointer = pin_value(context, context.lower(node.children[-1]))
    is_array = any(child.type == "[" for child in node.children)
    _emit_delete(context, node, pointer, "delete[]" if is_array else "delete")
    return ir.Opaque(node, types.VOID)


def _emit_delete(context: Context, node: Node, pointer: ir.Expression, name: str) -> None:
    pointee = types.get_pointee(pointer.type) or UNKNOWN
    if pointee is UNKNOWN or (type(pointee) is RecordType and not pointee.is_plain):
        emit_library_call(context, node, "object::destroy", [pointer])
    emit_library_call(context, node, name, [pointer])


def emit_destructor(context: Context, node: Node, target: ir.Expression) -> None:
    target_type = target.type
    if type(target_type) is PointerType and target_type.ownership not in (None, "custom"):
        assert target_type.ownership
        is_shared = target_type.ownership.startswith("shared")
        name = "shared::release" if is_shared else target_type.ownership.replace("unique", "delete")
        _emit_delete(context, node, target, name)
    elif type(target_type) is RecordType and f"~{target_type.name}" in target_type.members.methods:
        emit_project_call(context, node, f"~{target_type.name}", take_address(target), target_type, [])
    elif type(target_type) is RecordType and not target_type.is_plain:
        emit_library_call(context, node, "object::destroy", [target])


def lower_destructor(context: Context, node: Node, variable: ir.Variable) -> list[ir.Statement]:
    if not context.is_cpp:
        return []
    return context.capture(lambda: emit_destructor(context, node, ir.Name(node, variable.type, variable)))[0]


def assign_smart_pointer(context: Context, node: Node, target: ir.Expression, value: ir.Expression) -> ir.Expression:
    value = pin_value(context, convert(context, value, target.type))
    emit_destructor(context, node, target)
    context.emit_assignment(target, value)
    return target


def release_smart_pointer(context: Context, node: Node, target: ir.Expression) -> ir.Expression:
    """Takes the pointer out of `target`, which becomes null."""
    value = pin_value(context, target)
    context.emit_assignment(target, create_null(node))
    return value
