"""Lowers names, literals, member access, casts and `sizeof`."""

from tree_sitter import Node

from vulnscan.analysis import ir, types
from vulnscan.analysis.lowering.builders import convert, create_name, create_null, emit_method_call, take_address
from vulnscan.analysis.lowering.context import (
    EXPRESSION_HANDLERS,
    Context,
    get_base_name,
    get_child,
    register,
    split_qualified_name,
)
from vulnscan.analysis.lowering.declarators import resolve_type_descriptor
from vulnscan.analysis.lowering.overloads import emit_project_call
from vulnscan.analysis.types import UNKNOWN, ArrayType, LibraryType, PointerType, RecordType, Type
from vulnscan.syntax.constants import decode_escapes, parse_integer
from vulnscan.syntax.parser import get_text
from vulnscan.syntax.preprocessor import NON_ASCII_PLACEHOLDER

_ELEMENT_TYPES_BY_PREFIX = {"L": types.WIDE_CHAR, "U": types.WIDE_CHAR, "u": types.UNSIGNED_SHORT}


@register(EXPRESSION_HANDLERS, "identifier", "type_identifier", "this")
def lower_identifier(context: Context, node: Node) -> ir.Expression:
    name = get_text(node)
    binding = context.find_local(name)
    if binding is None:
        if context.this and (record := context.get_owner_record()) and record.find_field(name):
            return create_field(node, ir.Name(node, context.this.type, context.this), record, name)
        binding = context.resolver.find_value(name, context.owner)
    if binding is None and context.this and not name.isupper() and not name[0].isupper():
        # A member of a class, or of a base class, that the index does not know.
        return ir.Field(node, UNKNOWN, ir.Name(node, context.this.type, context.this), name, UNKNOWN)
    return _refer_to(node, binding, name)


@register(EXPRESSION_HANDLERS, "qualified_identifier")
def _lower_qualified_identifier(context: Context, node: Node) -> ir.Expression:
    scopes, last = split_qualified_name(node)
    owner, name = get_base_name(scopes[-1]) if scopes else "", get_text(last)
    return _refer_to(node, context.resolver.find_value(name, owner), f"{owner}::{name}")


def _refer_to(node: Node, binding: object, name: str) -> ir.Expression:
    if type(binding) is ir.Variable:
        constant = binding.constant
        if constant is None or (binding.type.is_aggregate and type(constant) is not ir.StringLiteral):
            return create_name(node, binding)
        if type(constant) is ir.StringLiteral:
            return ir.StringLiteral(node, binding.type, constant.value)
        binding = constant
    if type(binding) is ir.Constant:
        return ir.Constant(node, binding.type, binding.value)
    return ir.Opaque(node, UNKNOWN, name=name if name != "errno" else None)


@register(EXPRESSION_HANDLERS, "number_literal")
def _lower_number(_context: Context, node: Node) -> ir.Expression:
    text = get_text(node)
    parsed = parse_integer(text)
    if parsed is None:
        return ir.Opaque(node, types.DOUBLE)
    value, suffix = parsed
    if not suffix and value <= types.INT.maximum:
        return ir.Constant(node, types.INT, value)
    may_be_unsigned = "u" in suffix or text.startswith("0")
    candidates = [] if "l" in suffix or "z" in suffix else [types.INT, types.UNSIGNED_INT]
    for candidate in (*candidates, types.LONG):
        if value <= candidate.maximum and ("u" not in suffix if candidate.is_signed else may_be_unsigned):
            return ir.Constant(node, candidate, candidate.wrap(value))
    return ir.Constant(node, types.UNSIGNED_LONG, types.UNSIGNED_LONG.wrap(value))


@register(EXPRESSION_HANDLERS, "char_literal")
def _lower_character(_context: Context, node: Node) -> ir.Expression:
    value = decode_escapes(get_text(node).partition("'")[2][:-1])
    is_portable = len(value) == 1 and value.isascii()
    return ir.Constant(node, types.CHAR, ord(value)) if is_portable else ir.Opaque(node, types.INT)


@register(EXPRESSION_HANDLERS, "string_literal", "concatenated_string")
def _lower_string(_context: Context, node: Node) -> ir.Expression:
    parts = [get_text(part).partition('"') for part in (node.named_children if node.type[0] == "c" else [node])]
    element = _ELEMENT_TYPES_BY_PREFIX.get(parts[0][0], types.CHAR)
    value = "".join(decode_escapes(content[:-1]) for _, _, content in parts)
    if not all(quote for _, quote, _ in parts) or NON_ASCII_PLACEHOLDER in value:
        return ir.StringLiteral(node, PointerType(element, is_const=True), value)
    return ir.StringLiteral(node, ArrayType(element, len(value) + 1), value)


@register(EXPRESSION_HANDLERS, "raw_string_literal")
def _lower_raw_string(_context: Context, node: Node) -> ir.Expression:
    value = get_text(node).partition("(")[2].rpartition(")")[0]
    return ir.StringLiteral(node, PointerType(types.CHAR, is_const=True), value)


@register(EXPRESSION_HANDLERS, "true", "false")
def _lower_boolean(_context: Context, node: Node) -> ir.Expression:
    return ir.Constant(node, types.BOOL, int(node.type == "true"))


@register(EXPRESSION_HANDLERS, "null")
def _lower_null(_context: Context, node: Node) -> ir.Expression:
    return create_null(node)


@register(EXPRESSION_HANDLERS, "offsetof_expression", "alignof_expression", "user_defined_literal", "template_function")
def _lower_unknown_constant(_context: Context, node: Node) -> ir.Expression:
    return ir.Opaque(node, UNKNOWN, name=get_text(node))


@register(EXPRESSION_HANDLERS, "parenthesized_expression", "extension_expression")
def _lower_parenthesized(context: Context, node: Node) -> ir.Expression:
    return context.lower(node.named_children[-1])


@register(EXPRESSION_HANDLERS, "field_expression")
def _lower_field(context: Context, node: Node) -> ir.Expression:
    address, record = lower_receiver(context, node)
    return create_field(node, address, record, get_text(get_child(node, "field")))


def lower_receiver(context: Context, node: Node) -> tuple[ir.Expression, Type]:
    """The address and the type of the object in `object.member` or `pointer->member`."""
    children = node.children
    base = context.lower(children[0])
    if children[1].type == "->":
        return base, types.get_pointee(base.type) or UNKNOWN
    return take_address(base), base.type


def create_field(node: Node, address: ir.Expression, record: Type, name: str) -> ir.Expression:
    field_type = (record.find_field(name) if type(record) is RecordType else None) or UNKNOWN
    if type(field_type) is types.ReferenceType:
        pointer = ir.Field(node, PointerType(field_type.target), address, name, record)
        return ir.Dereference(node, field_type.target, pointer)
    return ir.Field(node, field_type, address, name, record)


@register(EXPRESSION_HANDLERS, "subscript_expression")
def _lower_subscript(context: Context, node: Node) -> ir.Expression:
    children = node.named_children
    base, index_node = context.lower(children[0]), children[1]
    if index_node.type == "subscript_argument_list":
        if index_node.named_child_count != 1:
            return context.emit_havoc(node)
        index_node = index_node.named_children[0]
    index = context.lower(index_node)
    element = types.get_pointee(base.type)
    if element is None and type(base.type) is LibraryType:
        return emit_method_call(context, node, base, "operator[]", [index])
    if type(base.type) is RecordType:
        return emit_project_call(context, node, "operator[]", take_address(base), base.type, [index])
    if element is None and context.is_cpp:  # possibly a map, which keeps its keys and inserts on lookup
        return ir.Dereference(node, UNKNOWN, ir.Opaque(node, UNKNOWN, (take_address(base), index)))
    element = element or UNKNOWN
    return ir.Dereference(node, element, ir.Offset(node, types.decay(base.type), base, index, element))


@register(EXPRESSION_HANDLERS, "pointer_expression")
def _lower_pointer_operator(context: Context, node: Node) -> ir.Expression:
    operator, argument = node.children[0].type, context.lower(node.children[-1])
    if operator == "&":
        return take_address(argument, node)
    return ir.Dereference(node, types.get_pointee(argument.type) or UNKNOWN, argument)


@register(EXPRESSION_HANDLERS, "cast_expression")
def _lower_cast(context: Context, node: Node) -> ir.Expression:
    return cast(context, node, context.lower(node.children[-1]), resolve_type_descriptor(context, node.children[1]))


def cast(context: Context, node: Node, value: ir.Expression, target: Type) -> ir.Expression:
    if type(target) is types.ReferenceType:
        return ir.Dereference(node, target.target, take_address(value))
    if target is types.VOID:  # `(void)x` silences a warning and reads nothing
        return ir.Opaque(node, target, (value,) if type(value) is ir.Assign else ())
    return convert(context, value, target, node)


@register(EXPRESSION_HANDLERS, "sizeof_expression")
def _lower_sizeof(context: Context, node: Node) -> ir.Expression:
    operand = node.named_children[-1]
    while operand.type == "parenthesized_expression":
        operand = operand.named_children[0]
    name = get_text(operand).strip()
    measured = context.find_type(name) if name.isidentifier() else None
    if measured is None and operand.type == "type_descriptor" and not context.find_local(name):
        measured = resolve_type_descriptor(context, operand)
    elif measured is None:
        lower = lower_identifier if name.isidentifier() else Context.lower
        calls, expiring = list(context.calls), list(context.expiring)
        _, value = context.capture(lambda: lower(context, operand))
        context.calls, context.expiring, measured = calls, expiring, value.type
        is_variable_length = type(measured) is ArrayType and measured.count is None and type(value) is ir.Name
        if is_variable_length or (type(measured) is PointerType and type(value) in (ir.Name, ir.Field)):
            return ir.SizeOf(node, types.UNSIGNED_LONG, value)
        if type(value) is ir.StringLiteral and type(measured) is PointerType:
            measured = UNKNOWN
    if measured.size is None:
        return ir.Opaque(node, types.UNSIGNED_LONG, name=f"sizeof({name})")
    return ir.Constant(node, types.UNSIGNED_LONG, measured.size)
