"""Lowers call expressions: functions, methods, casts, assertions and the standard library's utilities."""

import re

from tree_sitter import Node

from vulnscan.analysis import ir, types
from vulnscan.analysis.lowering.builders import (
    convert,
    create_null,
    emit_call,
    emit_library_call,
    emit_method_call,
    is_lvalue,
    pin_value,
    take_address,
)
from vulnscan.analysis.lowering.context import (
    EXPRESSION_HANDLERS,
    Context,
    get_base_name,
    get_child,
    register,
    split_qualified_name,
)
from vulnscan.analysis.lowering.declarators import resolve_specifier, resolve_type_descriptor
from vulnscan.analysis.lowering.expressions import cast, create_field
from vulnscan.analysis.lowering.objects import assign_smart_pointer, create_object, emit_new, release_smart_pointer
from vulnscan.analysis.lowering.operators import create_comparison, create_test, lower_condition
from vulnscan.analysis.lowering.overloads import emit_project_call
from vulnscan.analysis.types import UNKNOWN, ArrayType, LibraryType, PointerType, RecordType, Type
from vulnscan.syntax.parser import get_text

_CASTS = frozenset({"static_cast", "reinterpret_cast", "const_cast", "bit_cast"})
_ASSERTION = re.compile(r"(?i:assert)(?!ion)|^(?:BUG_ON|D?CHECK|REQUIRE|Q?VERIFY\d?)$|^D?CHECK_[A-Z]{2}$")
_WHOLE_RANGE = re.compile(r"\((\w+)\.c?begin\(\),\1\.c?end\(\),")
_VARIADIC_MACROS = frozenset({"va_start", "va_end", "va_copy"})
_NEGATED_ASSERTION = re.compile(r"(?i)^BUG_ON$|false$|(?<!not)(?<!not_)(?<!non)(?<!non_)null$")
_ASSERTED_COMPARISON = re.compile(r"(?i)_(eq|ne|lt|le|gt|ge)$")
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


@register(EXPRESSION_HANDLERS, "call_expression")
def _lower_call(context: Context, node: Node) -> ir.Expression:
    callee, argument_list = node.children[0], node.children[-1]
    while callee.type == "parenthesized_expression":
        callee = callee.named_children[0]
    if callee.type == "field_expression":
        return _lower_member_call(context, node, callee, argument_list)
    if callee.type == "primitive_type":
        return create_object(context, node, resolve_specifier(context, callee), argument_list)
    scopes, last = split_qualified_name(callee)
    name = get_base_name(last)
    if last.type not in ("identifier", "template_function") or _is_variable(context, name, scopes):
        return _emit_indirect_call(context, node, context.lower(callee), argument_list)
    if argument_list.named_child_count and _is_assertion(context, name):
        return _lower_assertion(context, node, name, argument_list.named_children)
    scope = get_base_name(scopes[-1]) if scopes else ""
    if context.is_cpp:
        if utility := _lower_utility(context, node, name, last, argument_list):
            return utility
        if (constructed := resolve_specifier(context, callee)) is not UNKNOWN and not _has_function(context, name):
            return create_object(context, node, constructed, argument_list)
    if name.removeprefix("__builtin_") in _VARIADIC_MACROS:
        return ir.Opaque(node, types.VOID)
    arguments = _lower_arguments(context, argument_list)
    is_global = callee.type == "qualified_identifier" and not scope
    return _emit_named_call(context, node, name, scope, arguments, is_global=is_global)


def _is_assertion(context: Context, name: str) -> bool:
    """A function that the project defines is analyzed instead, unless it is named like a macro."""
    return bool(_ASSERTION.search(name)) and (name.isupper() or not context.find_definitions(name))


def _emit_named_call(
    context: Context, node: Node, name: str, scope: str, arguments: list[ir.Expression], *, is_global: bool
) -> ir.Expression:
    """Tries a method, a library model, then a function of the project. `is_global` is set for `::name`."""
    record = context.find_type(scope) if scope or is_global else context.get_owner_record()
    this = ir.Name(node, context.this.type, context.this) if context.this else None
    if type(record) is RecordType and (scope or any(name in owner.members.methods for owner in record.lineage)):
        return emit_project_call(context, node, name, this, record, arguments)
    name = name.removeprefix("__builtin_")
    if scope in ("", "std") and (modeled := _emit_modeled_call(context, node, name, scope, arguments)):
        return modeled
    if is_global and (modeled := emit_library_call(context, node, name, arguments)):
        return modeled
    if this and not scope and not is_global and not name.isupper() and not _has_function(context, name):
        return emit_project_call(context, node, name, this, UNKNOWN, arguments)
    return emit_project_call(context, node, name if scope != "std" else f"std::{name}", None, None, arguments)


def _lower_arguments(context: Context, argument_list: Node) -> list[ir.Expression]:
    return [context.lower(child) for child in argument_list.named_children]


def _has_function(context: Context, name: str) -> bool:
    return bool(context.resolver.find_signatures(name) or context.find_definitions(name))


def _is_variable(context: Context, name: str, scopes: list[Node]) -> bool:
    if scopes:
        return False
    if (record := context.get_owner_record()) and record.find_field(name):
        return True
    return type(context.find_local(name) or context.resolver.find_value(name, context.owner)) is ir.Variable


def _emit_modeled_call(
    context: Context, node: Node, name: str, scope: str, arguments: list[ir.Expression]
) -> ir.Expression | None:
    """A function that the file defines itself is not the library's, unless the user models it."""
    resolver = context.resolver
    if context.is_cpp and (result := emit_library_call(context, node, f"std::{name}", arguments)):
        return result
    if not scope and name not in resolver.library.user_names and resolver.has_visible_definition(name):
        return None
    signatures = resolver.find_signatures(name) if name in resolver.library.user_names else []
    return emit_library_call(context, node, name, arguments, signatures[0].result if signatures else None)


def _emit_indirect_call(context: Context, node: Node, callee: ir.Expression, argument_list: Node) -> ir.Expression:
    arguments = _lower_arguments(context, argument_list)
    signature = types.get_pointee(callee.type)
    if type(signature) is types.FunctionType:
        target = ir.Dereference(node, UNKNOWN, callee)
        context.emit(ir.Evaluate(node, target))
        pairs = zip(arguments, signature.parameters, strict=False)
        arguments[: len(signature.parameters)] = [convert(context, value, parameter.type) for value, parameter in pairs]
        return emit_call(context, ir.Call(node, "<callback>", arguments, None), signature.result)
    return emit_project_call(context, node, "<callback>", callee, UNKNOWN, arguments)


def _lower_member_call(context: Context, node: Node, callee: Node, argument_list: Node) -> ir.Expression:
    children = callee.children
    name, receiver = get_base_name(children[-1]), context.lower(children[0])
    if children[1].type == "->":
        if type(receiver) is not ir.Name:
            receiver = pin_value(context, receiver)
        receiver = ir.Dereference(callee, types.get_pointee(receiver.type) or UNKNOWN, receiver)
    receiver_type = receiver.type
    if not context.is_cpp or (type(receiver_type) is RecordType and receiver_type.find_field(name)):
        address = receiver.pointer if type(receiver) is ir.Dereference else take_address(receiver)
        return _emit_indirect_call(context, node, create_field(callee, address, receiver_type, name), argument_list)
    arguments = _lower_arguments(context, argument_list)
    if type(receiver_type) is LibraryType:
        return emit_method_call(context, node, receiver, name, arguments)
    if type(receiver_type) is PointerType and receiver_type.ownership:
        return _lower_smart_pointer_method(context, node, receiver, name, arguments)
    if type(receiver_type) is ArrayType and name in ("size", "data", "begin") and receiver_type.count:
        return ir.Constant(node, types.UNSIGNED_LONG, receiver_type.count) if name == "size" else receiver
    this = take_address(receiver)
    if type(receiver) is ir.Dereference:
        # Calling a method dereferences the pointer, whether or not the method's body is known.
        this = pin_value(context, this)
        context.emit(ir.Evaluate(node, ir.Dereference(callee, types.VOID, this)))
    return emit_project_call(context, node, name, this, receiver_type, arguments)


def _lower_smart_pointer_method(
    context: Context, node: Node, receiver: ir.Expression, name: str, arguments: list[ir.Expression]
) -> ir.Expression:
    raw_type = PointerType(types.get_pointee(receiver.type) or UNKNOWN)
    if name == "get":
        return ir.Convert(node, raw_type, receiver, is_explicit=False)
    if name == "release" and is_lvalue(receiver):
        return ir.Convert(node, raw_type, release_smart_pointer(context, node, receiver), is_explicit=False)
    if name == "reset" and is_lvalue(receiver) and len(arguments) < 2:
        value = pin_value(context, arguments[0]) if arguments else create_null(node)
        return assign_smart_pointer(context, node, receiver, value)
    return emit_project_call(context, node, name, take_address(receiver), UNKNOWN, arguments)


def _lower_utility(context: Context, node: Node, name: str, callee: Node, argument_list: Node) -> ir.Expression | None:
    """Templates whose result type depends on their arguments."""
    count = argument_list.named_child_count
    if name in _CASTS and count == 1:
        return cast(
            context, node, context.lower(argument_list.named_children[0]), _get_template_argument(context, callee)
        )
    if name == "dynamic_cast" and count == 1:
        return emit_library_call(
            context, node, name, _lower_arguments(context, argument_list), _get_template_argument(context, callee)
        )
    if name in ("move", "forward") and count == 1 and callee.parent != node:
        value = context.lower(argument_list.named_children[0])
        is_smart = type(value.type) is PointerType and value.type.ownership and is_lvalue(value)
        if type(value.type) is RecordType:
            return emit_call(context, ir.Call(node, "<move>", [value], None), value.type)
        return release_smart_pointer(context, node, value) if is_smart else value
    if name == "copy" and count == 3 and _WHOLE_RANGE.match("".join(get_text(argument_list).split())):
        return _lower_range_copy(context, node, *argument_list.named_children[::2])
    if name in ("make_unique", "make_shared"):
        return _lower_smart_pointer_factory(context, node, name.removeprefix("make_"), callee, argument_list)
    return None


def _lower_smart_pointer_factory(
    context: Context, node: Node, ownership: str, callee: Node, argument_list: Node
) -> ir.Expression:
    element, count = _get_template_argument(context, callee), None
    if type(element) is ArrayType and argument_list.named_child_count == 1:
        element, count, ownership = element.element, context.lower(argument_list.named_children[0]), f"{ownership}[]"
    pointer = emit_new(context, node, element, count, argument_list)
    return ir.Convert(node, PointerType(element, ownership=ownership), pointer, is_explicit=False)


def _lower_range_copy(context: Context, node: Node, first: Node, output: Node) -> ir.Expression | None:
    """`std::copy(x.begin(), x.end(), output)`."""
    source, target = context.lower(first.children[0].children[0]), context.lower(output)
    if type(source.type) is LibraryType and type(target.type) in (ArrayType, PointerType):
        return emit_library_call(context, node, "container::copy", [source, target])
    return emit_project_call(context, node, "std::copy", None, None, [source, target])


def _get_template_argument(context: Context, callee: Node) -> Type:
    arguments = get_child(callee, "arguments").named_children if callee.type == "template_function" else []
    if arguments and arguments[0].type == "type_descriptor":
        return resolve_type_descriptor(context, arguments[0])
    return UNKNOWN


def _lower_assertion(context: Context, node: Node, name: str, arguments: list[Node]) -> ir.Expression:
    operands = [argument for argument in arguments if "string" not in argument.type] or arguments
    condition: ir.Condition
    if (comparison := _ASSERTED_COMPARISON.search(name)) and len(arguments) >= 2:
        left, right = context.lower(arguments[0]), context.lower(arguments[1])
        condition = create_comparison(context, node, _COMPARISONS[comparison[1].lower()], left, right)
    elif len(operands) == 1:
        condition = lower_condition(context, operands[0])
        condition = ir.Not(condition) if _NEGATED_ASSERTION.search(name) else condition
    else:
        condition = create_test(context, context.emit_havoc(node))
    context.emit(ir.Assume(node, condition))
    return ir.Opaque(node, UNKNOWN)
