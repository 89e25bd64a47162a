"""Lowers the declarations of local variables."""

from tree_sitter import Node

from vulnscan.analysis import ir, types
from vulnscan.analysis.lowering.builders import bind_reference, emit_call, emit_store
from vulnscan.analysis.lowering.context import STATEMENT_HANDLERS, Context, get_child, register
from vulnscan.analysis.lowering.declarators import (
    RECORD_SPECIFIERS,
    Declarator,
    resolve_declarators,
    resolve_specifier,
    resolve_type_descriptor,
)
from vulnscan.analysis.lowering.expressions import lower_identifier
from vulnscan.analysis.lowering.objects import emit_construction, emit_initializer, has_constructor, lower_destructor
from vulnscan.analysis.types import AUTO, UNKNOWN, ArrayType, FunctionType, PointerType, RecordType, ReferenceType, Type
from vulnscan.syntax.parser import get_text


@register(STATEMENT_HANDLERS, "declaration")
def lower_declaration(context: Context, node: Node) -> None:
    if node.has_error:
        context.has_syntax_error = True
        context.emit_havoc(node)
    # A declaration in a condition holds its initializer directly.
    condition_value = node.child_by_field_name("value")
    for declarator, words in resolve_declarators(context, node):
        if declarator.name is None:
            continue
        if node.has_error:
            variable = context.create_variable(get_text(declarator.name), UNKNOWN, declarator.name)
            context.emit(ir.Declare(node, variable, "unknown"))
        elif type(declarator.type) is FunctionType:
            _declare_with_parenthesized_names(context, declarator.name, declarator.type)
        elif "static" in words or "extern" in words:
            context.scopes[-1][get_text(declarator.name)] = create_global(context, declarator)
        else:
            declarator = declarator._replace(initializer=condition_value) if condition_value else declarator
            variable = declare_variable(context, declarator)
            variable.is_volatile = "volatile" in words
            if b"cleanup" in (node.text or b"") and b"__attribute__" in (node.text or b""):
                context.scope_variables.append((variable, [ir.Havoc(node, [variable], is_doubtful=False)]))


def create_global(context: Context, declarator: Declarator) -> ir.Variable:
    assert declarator.name is not None
    initializer, declared = declarator.initializer, _complete_array_type(context, declarator)
    variable = ir.Variable(get_text(declarator.name), declared, declarator.name, is_in_memory=True, is_global=True)
    if initializer is not None and not initializer.has_error and declarator.is_const:
        if initializer.type == "initializer_list" and initializer.named_child_count == 1 and not declared.is_aggregate:
            initializer = initializer.named_children[0]
        if initializer.type not in ("initializer_list", "lambda_expression"):
            value = context.evaluate(initializer)
            if type(value) in (ir.Constant, ir.StringLiteral):
                variable.constant = value
                variable.type = value.type if declared is AUTO or type(declared) is types.LibraryType else declared
    if type(declared) is ArrayType and initializer is not None and initializer.type == "string_literal":
        variable.initial_text = get_text(initializer)[1:-1]
    variable.type = UNKNOWN if variable.type is AUTO else variable.type
    return variable


def declare_variable(context: Context, declarator: Declarator, value: ir.Expression | None = None) -> ir.Variable:
    """`value` is an initializer that is already lowered."""
    name_node, initializer = declarator.name, declarator.initializer
    assert name_node is not None
    declared = _complete_array_type(context, declarator)
    is_deduced = types.strip_reference(declared) is AUTO
    if initializer is not None and (is_deduced or type(declared) is ReferenceType):
        is_list = initializer.type in ("initializer_list", "argument_list") and initializer.named_child_count == 1
        value, initializer = context.lower(initializer.named_children[0] if is_list else initializer), None
    if is_deduced:
        deduced = value.type if value else UNKNOWN
        declared = ReferenceType(deduced) if type(declared) is ReferenceType else types.decay(deduced)
    if name_node.type == "structured_binding_declarator":
        emit_call(context, ir.Call(name_node, "<binding>", [value] if value else [], None), UNKNOWN)
        for child in name_node.named_children:
            variable = context.create_variable(get_text(child), UNKNOWN, child)
            context.emit(ir.Declare(child, variable, "unknown"))
        return ir.Variable("", UNKNOWN)
    variable = context.create_variable(get_text(name_node), declared, name_node)
    if type(declared) is ReferenceType:
        _initialize_reference(context, name_node, variable, declared.target, value)
        return variable
    _initialize(context, variable, declarator, initializer, value)
    context.scope_variables.append((variable, lower_destructor(context, name_node, variable)))
    return variable


def _initialize_reference(
    context: Context, node: Node, variable: ir.Variable, target: Type, value: ir.Expression | None
) -> None:
    address = bind_reference(context, value, target) if value else ir.Opaque(node, UNKNOWN)
    context.emit_assignment(ir.Name(node, PointerType(target), variable), address)
    if type(address) is ir.AddressOf and type(address.operand) is ir.Name:
        # Binding a temporary to a reference extends its lifetime.
        referent = address.operand.variable
        context.scope_variables += [entry for entry in context.expiring if entry[0] is referent]
        context.expiring = [entry for entry in context.expiring if entry[0] is not referent]


def _initialize(
    context: Context,
    variable: ir.Variable,
    declarator: Declarator,
    initializer: Node | None,
    value: ir.Expression | None,
) -> None:
    node, declared = declarator.name, variable.type
    assert node is not None
    target = ir.Name(node, declared, variable)
    is_initialized = initializer is not None or value is not None
    is_trivial = _is_trivial(context, declared)
    fill = "uninitialized" if is_trivial and not is_initialized else "unknown"
    context.emit(ir.Declare(node, variable, fill, declarator.length))
    if value is not None:
        emit_store(context, target, value)
    elif initializer is not None:
        emit_initializer(context, target, initializer)
        last = context.statements[-1]
        if type(last) is ir.Evaluate and type(last.expression) is ir.Assign and last.expression.target is target:
            last.expression.syntax = initializer.parent or initializer
            if declarator.is_const and type(last.expression.value) is ir.Constant:
                variable.constant = last.expression.value
    elif (
        context.is_cpp
        and (type(declared) in (PointerType, types.LibraryType) or has_constructor(declared))
        and not is_trivial
    ):
        emit_construction(context, node, target, [])


def _is_trivial(context: Context, declared: Type) -> bool:
    if type(declared) is ArrayType:
        return _is_trivial(context, declared.element)
    if type(declared) is RecordType:
        return declared.is_trivial and (not context.is_cpp or declared.is_plain)
    if type(declared) is PointerType:
        return not declared.ownership
    return type(declared) in (types.IntegerType, types.ScalarType)


def _complete_array_type(context: Context, declarator: Declarator) -> Type:
    declared, initializer = declarator.type, declarator.initializer
    if type(declared) is not ArrayType or declared.count is not None or initializer is None or declarator.length:
        return declared
    if initializer.type != "initializer_list":
        literal = context.evaluate(initializer).type
        return ArrayType(declared.element, literal.count if type(literal) is ArrayType else None)
    items = initializer.named_children
    is_countable = not initializer.has_error and not any(item.type == "initializer_pair" for item in items)
    if items and (declared.element.is_aggregate or ("string" in items[0].type and declared.element.size == 1)):
        is_countable &= all(
            item.type == "initializer_list" or (type(declared.element) is ArrayType and "string" in item.type)
            for item in items
        )
    return ArrayType(declared.element, len(items) if is_countable and items else None)


def _declare_with_parenthesized_names(context: Context, name: Node, signature: FunctionType) -> None:
    """The grammar reads `Guard guard(mutex);` as a prototype."""
    function_declarator = name.parent
    if not context.is_cpp or function_declarator is None or not signature.parameters:
        return
    parameters = get_child(function_declarator, "parameters").named_children
    arguments = [
        lower_identifier(context, node) if get_text(node).isidentifier() else context.emit_havoc(node)
        for node in parameters
    ]
    if type(signature.result) is ReferenceType or signature.result is AUTO:
        declare_variable(context, Declarator(name, signature.result), arguments[0])
        return
    variable = context.create_variable(get_text(name), signature.result, name)
    context.emit(ir.Declare(name, variable, "unknown"))
    target = ir.Name(name, variable.type, variable)
    emit_construction(context, function_declarator, target, arguments)
    context.scope_variables.append((variable, lower_destructor(context, name, variable)))


@register(STATEMENT_HANDLERS, "type_definition")
def _lower_typedef(context: Context, node: Node) -> None:
    for declarator, _ in resolve_declarators(context, node):
        if declarator.name is not None:
            context.scopes[-1][get_text(declarator.name)] = declarator.type


@register(STATEMENT_HANDLERS, "alias_declaration")
def _lower_alias(context: Context, node: Node) -> None:
    context.scopes[-1][get_text(get_child(node, "name"))] = resolve_type_descriptor(context, get_child(node, "type"))


@register(STATEMENT_HANDLERS, *RECORD_SPECIFIERS, "enum_specifier")
def _lower_type_specifier(context: Context, node: Node) -> None:
    resolve_specifier(context, node)
