"""Lowers function definitions and lambdas."""

from tree_sitter import Node

from vulnscan.analysis import ir, types
from vulnscan.analysis.lowering.builders import emit_call, take_address
from vulnscan.analysis.lowering.context import EXPRESSION_HANDLERS, Binding, Context, get_base_name, get_child, register
from vulnscan.analysis.lowering.declarators import resolve_declarator, resolve_declarators
from vulnscan.analysis.lowering.expressions import create_field
from vulnscan.analysis.lowering.objects import emit_initializer, lower_destructor
from vulnscan.analysis.lowering.statements import lower_in_scope
from vulnscan.analysis.resolver import FunctionDefinition
from vulnscan.analysis.types import UNKNOWN, FunctionType, PointerType
from vulnscan.syntax.parser import get_text


def lower_function(definition: FunctionDefinition, node: Node, max_foreign_characters: int) -> ir.FunctionBody:
    context = Context(definition.resolver, definition.owner, max_foreign_characters)
    parameters = []
    if definition.owner:
        this_type = PointerType(context.find_type(definition.owner) or UNKNOWN)
        context.this = context.create_variable("this", this_type, node)
        parameters.append(context.this)
    return _lower_body(context, node, definition.signature, parameters)


def resolve_signature(context: Context, node: Node) -> FunctionType:
    """`node` is a function definition. K&R parameter declarations supply their types."""
    signature = next((declarator.type for declarator, _ in resolve_declarators(context, node)), UNKNOWN)
    if type(signature) is not FunctionType:
        return FunctionType(UNKNOWN, [], is_variadic=True)
    declared = {
        get_text(declarator.name): types.decay(declarator.type)
        for child in node.named_children
        if child.type == "declaration"
        for declarator, _ in resolve_declarators(context, child)
        if declarator.name is not None
    }
    signature.parameters = [item._replace(type=declared.get(item.name, item.type)) for item in signature.parameters]
    return signature


def _lower_body(
    context: Context, node: Node, signature: FunctionType, parameters: list[ir.Variable]
) -> ir.FunctionBody:
    result_type = UNKNOWN if types.strip_reference(signature.result) is types.AUTO else signature.result
    context.result = ir.Variable("<result>", result_type, node, is_in_memory=result_type.is_aggregate)

    def lower() -> None:
        for parameter in signature.parameters:
            variable = context.create_variable(parameter.name or "<unnamed>", parameter.type, node)
            parameters.append(variable)
            # A user-defined copy is not interpreted, so neither is the destructor of its result.
            is_opaque_copy = type(variable.type) is types.RecordType and variable.type.has_custom_copy
            context.scope_variables.append(
                (variable, [] if is_opaque_copy else lower_destructor(context, node, variable))
            )
        for child in node.named_children:
            if child.type == "field_initializer_list" and not child.has_error:
                _lower_member_initializers(context, child)
        context.lower_statement(get_child(node, "body"))

    lower_in_scope(context, node, lower)
    return ir.FunctionBody(
        parameters,
        context.result,
        context.statements,
        node,
        context.calls,
        context.size,
        context.has_syntax_error,
        context.variables,
        context.lambdas,
    )


def _lower_member_initializers(context: Context, node: Node) -> None:
    if context.this is None:
        return
    record = context.get_owner_record()
    for initializer in node.named_children:
        name, arguments = get_base_name(initializer.named_children[0]), initializer.named_children[-1]
        this = ir.Name(initializer, context.this.type, context.this)
        field_type = record.find_field(name) if record else None
        if record and field_type and type(field_type) is not types.ReferenceType:
            emit_initializer(context, create_field(initializer, this, record, name), arguments)
        else:
            operands = [take_address(context.lower(child)) for child in arguments.named_children]
            emit_call(context, ir.Call(initializer, "<constructor>", [this, *operands], None), UNKNOWN)


@register(EXPRESSION_HANDLERS, "lambda_expression")
def _lower_lambda(context: Context, node: Node) -> ir.Expression:
    """The body is analyzed as a function of its own, in which the captured variables are unknown."""
    captures, captured = get_child(node, "captures"), context.find_named_variables(node)
    inner = Context(context.resolver, context.owner, context.max_foreign_characters)
    for scope in context.scopes:
        inner.scopes[0] |= {name: _capture_binding(name, binding) for name, binding in scope.items()}
    this = inner.scopes[0].get("this")
    inner.this = this if type(this) is ir.Variable else None
    declarator = node.child_by_field_name("declarator")
    signature = resolve_declarator(inner, declarator, UNKNOWN, set()).type if declarator else None
    body = _lower_body(inner, node, signature if type(signature) is FunctionType else FunctionType(UNKNOWN, []), [])
    context.lambdas += [body, *body.lambdas]
    context.calls += body.calls
    context.has_syntax_error |= body.has_syntax_error
    referenced = _find_reference_captures(context, captures, captured)
    operands: list[ir.Expression] = []
    for variable in captured:
        operand = ir.Name(node, variable.type, variable)
        needs_address = variable in referenced and type(variable.type) is not types.ReferenceType
        operands.append(take_address(operand) if needs_address else operand)
    result = context.create_temporary(node, UNKNOWN)
    context.emit(ir.Closure(node, result, operands))
    return result


def _capture_binding(name: str, binding: Binding) -> Binding:
    """A captured variable is treated as a global, whose value on entry is unknown."""
    if type(binding) is not ir.Variable:
        return binding
    return ir.Variable(name, binding.type, binding.syntax, is_in_memory=True, is_global=True, constant=binding.constant)


def _find_reference_captures(context: Context, captures: Node, captured: list[ir.Variable]) -> list[ir.Variable]:
    explicit = context.find_named_variables(captures)
    if any(get_text(child) == "&" for child in captures.named_children):  # the default is by reference
        return [variable for variable in captured if variable not in explicit]
    text = get_text(captures).replace(" ", "")
    return [variable for variable in explicit if f"&{variable.name}" in text]
