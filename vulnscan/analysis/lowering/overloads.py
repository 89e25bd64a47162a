"""Resolves a call to one of the project's functions, and converts its arguments."""

from tree_sitter import Node

from vulnscan.analysis import ir
from vulnscan.analysis.lowering.builders import convert, emit_call, is_lvalue, take_address
from vulnscan.analysis.lowering.context import Context
from vulnscan.analysis.resolver import FunctionDefinition
from vulnscan.analysis.types import UNKNOWN, FunctionType, PointerType, RecordType, ReferenceType, Type
from vulnscan.syntax.parser import LOOP_MACRO


def emit_project_call(
    context: Context,
    node: Node,
    name: str,
    this: ir.Expression | None,
    record: Type | None,
    arguments: list[ir.Expression],
) -> ir.Expression:
    """`record` is the class of a method, and `this` the address of its object unless the method is static."""
    signature, definition = _resolve_overload(context, name, record, len(arguments))
    if signature is not None:
        pairs = zip(arguments, signature.parameters, strict=False)
        converted = [convert(context, argument, parameter.type) for argument, parameter in pairs]
        arguments = converted + arguments[len(converted) :]
    elif (not context.is_cpp or name.isupper()) and LOOP_MACRO.search(name):
        # An unknown loop macro assigns its cursor.
        variables = [argument.variable for argument in arguments if type(argument) is ir.Name and is_lvalue(argument)]
        for variable in variables:
            context.record_assignment(variable, None)
        context.emit(ir.Havoc(node, variables, is_doubtful=False))
        arguments = [argument for argument in arguments if type(argument) is not ir.Name]
    elif context.is_cpp or name.isupper():
        arguments = [_pass_unknown_argument(context, argument) for argument in arguments]
    if record is not None and this is None:
        this = ir.Opaque(node, UNKNOWN)
    call = ir.Call(
        node, name, [this, *arguments] if this else arguments, None, None, definition, signature, this is not None
    )
    return emit_call(context, call, signature.result if signature else UNKNOWN)


def _resolve_overload(
    context: Context, name: str, record: Type | None, argument_count: int
) -> tuple[FunctionType | None, FunctionDefinition | None]:
    """Only `argument_count` selects among overloads, so an ambiguous call has neither result."""
    prototypes, definitions = _find_candidates(context, name, record)
    prototypes = [prototype for prototype in prototypes if prototype.accepts(argument_count)]
    arities = {len(prototype.parameters) for prototype in prototypes} or {argument_count}
    definitions = [
        found for found in definitions if len(found.signature.parameters) in arities or found.signature.is_variadic
    ]
    signatures = [*prototypes, *(found.signature for found in definitions)]
    if not signatures or (record is not None and len(prototypes) > 1):
        return None, None
    if context.is_cpp and (len(definitions) > 1 or len(set(map(_describe_parameters, signatures))) > 1):
        return None, None
    has_one_target = len(definitions) == 1 and not signatures[0].is_virtual
    return signatures[0], definitions[0] if has_one_target else None


def _pass_unknown_argument(context: Context, argument: ir.Expression) -> ir.Expression:
    """Without a prototype, the parameter may be a reference, or the callee a macro."""
    if not is_lvalue(argument) or argument.type.is_aggregate:
        return argument
    if type(argument) is ir.Name:
        for loop in context.loops:
            loop.passed.add(argument.variable)
    return ir.MaybeReference(
        argument.syntax, argument.type, take_address(argument) if type(argument) is not ir.Name else argument
    )


def _find_candidates(
    context: Context, name: str, record: Type | None
) -> tuple[list[FunctionType], list[FunctionDefinition]]:
    resolver = context.resolver
    if record is None:
        return resolver.find_signatures(name), context.find_definitions(name)
    for owner in record.lineage if type(record) is RecordType else ():
        if name in owner.members.methods:
            return owner.members.methods[name], context.find_definitions(f"{owner.name}::{name}")
    return [], []


def _describe_parameters(signature: FunctionType) -> tuple[object, ...]:
    return tuple((type(item.type), _get_target_name(item.type)) for item in signature.parameters)


def _get_target_name(declared: Type) -> str:
    return declared.target.name if isinstance(declared, PointerType | ReferenceType) else declared.name
