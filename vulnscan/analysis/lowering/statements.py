"""Lowers blocks, branches and jumps."""

from collections.abc import Callable

from tree_sitter import Node

from vulnscan.analysis import ir, types
from vulnscan.analysis.lowering.builders import (
    convert,
    create_name,
    emit_call,
    emit_store,
    is_lvalue,
    pin_value,
)
from vulnscan.analysis.lowering.context import EXPRESSION_HANDLERS, STATEMENT_HANDLERS, Context, get_child, register
from vulnscan.analysis.lowering.declarations import lower_declaration
from vulnscan.analysis.lowering.objects import emit_initializer, release_smart_pointer
from vulnscan.analysis.lowering.operators import create_comparison, create_test, lower_condition
from vulnscan.analysis.types import UNKNOWN, PointerType
from vulnscan.syntax.parser import get_text


def lower_in_scope(context: Context, node: Node, lower: Callable[[], object]) -> None:
    """Emits a `Scope` only when a variable has an address or a destructor."""
    outer_variables, context.scope_variables = context.scope_variables, []
    label_count, start = context.label_count, len(context.statements)
    context.scopes.append({})
    lower()
    context.scopes.pop()
    variables = [entry for entry in context.scope_variables if entry[0].is_in_memory or entry[1]]
    if variables:
        body = context.statements[start:]
        context.statements[start:] = [ir.Scope(node, body, variables, context.label_count > label_count)]
    context.scope_variables = outer_variables


def lower_branch(context: Context, node: Node | None) -> list[ir.Statement]:
    if node is None:
        return []
    context.branch_depth += 1
    statements, _ = context.capture(lambda: context.lower_statement(node))
    context.branch_depth -= 1
    return statements


def havoc_if_malformed(context: Context, node: Node) -> bool:
    """Whether `node` has a syntax error, in which case it has been lowered to an unknown effect."""
    if node.has_error:
        context.has_syntax_error = True
        context.emit_havoc(node)
    return node.has_error


@register(STATEMENT_HANDLERS, "compound_statement")
def _lower_block(context: Context, node: Node) -> None:
    def lower_children() -> None:
        for child in node.named_children:
            context.lower_statement(child)

    lower_in_scope(context, node, lower_children)


@register(EXPRESSION_HANDLERS, "compound_statement")
def _lower_statement_expression(context: Context, node: Node) -> ir.Expression:
    children = node.named_children
    context.scopes.append({})
    has_value = bool(children) and children[-1].type == "expression_statement" and children[-1].named_child_count == 1
    for child in children[: -1 if has_value else None]:
        context.lower_statement(child)
    value = pin_value(context, context.lower(children[-1].named_children[0])) if has_value else ir.Opaque(node, UNKNOWN)
    context.scopes.pop()
    return value


@register(STATEMENT_HANDLERS, "expression_statement")
def _lower_expression_statement(context: Context, node: Node) -> None:
    if node.named_child_count and not havoc_if_malformed(context, node):
        child = node.named_children[0]
        value = context.lower(child)
        last = context.statements[-1] if context.statements else None
        if type(last) is ir.Call and last.result is value:
            last.is_result_ignored = True
            last.ends_block = last.model is None and (
                (following := node.next_named_sibling) is None or following.type == "else_clause"
            )
        elif (
            type(value) is ir.Assign
            or type(value) is ir.Opaque
            or child.type not in ("call_expression", "assignment_expression")
        ):
            context.emit(ir.Evaluate(node, value))


@register(STATEMENT_HANDLERS, "attributed_statement", "else_clause", "init_statement")
def _lower_wrapped_statement(context: Context, node: Node) -> None:
    context.lower_statement(node.named_children[-1])


@register(STATEMENT_HANDLERS, "using_declaration", "static_assert_declaration", "namespace_alias_definition")
def _lower_empty_statement(_context: Context, _node: Node) -> None:
    """These have no effect at run time."""


def lower_condition_clause(context: Context, node: Node) -> ir.Condition:
    if havoc_if_malformed(context, node):
        return create_test(context, ir.Opaque(node, UNKNOWN))
    if node.type != "condition_clause":
        return lower_condition(context, node)
    if initializer := node.child_by_field_name("initializer"):
        context.lower_statement(initializer)
    value = get_child(node, "value")
    if value.type != "declaration":
        return lower_condition(context, value)
    statements, _ = context.capture(lambda: lower_declaration(context, value))
    variable = next(reversed(context.scopes[-1].values()), None)
    tested = create_name(value, variable) if type(variable) is ir.Variable else ir.Opaque(value, UNKNOWN)
    return ir.Sequenced(statements, create_test(context, tested))


@register(STATEMENT_HANDLERS, "if_statement")
def _lower_if(context: Context, node: Node) -> None:
    def lower() -> None:
        label_count = context.label_count
        condition = lower_condition_clause(context, get_child(node, "condition"))
        consequence = lower_branch(context, node.child_by_field_name("consequence"))
        alternative = lower_branch(context, node.child_by_field_name("alternative"))
        context.emit(ir.If(node, condition, consequence, alternative, context.label_count > label_count))

    if context.is_cpp:  # the condition may declare a variable
        lower_in_scope(context, node, lower)
    else:
        lower()


@register(STATEMENT_HANDLERS, "switch_statement")
def _lower_switch(context: Context, node: Node) -> None:
    def lower() -> None:
        condition = get_child(node, "condition")
        if initializer := condition.child_by_field_name("initializer"):
            context.lower_statement(initializer)
        malformed = havoc_if_malformed(context, condition)
        value = pin_value(
            context, ir.Opaque(node, UNKNOWN) if malformed else context.lower(condition.named_children[-1])
        )
        switch = ir.Switch(node, [], None, [])
        label_count = context.label_count
        context.switches.append((switch, value))
        switch.body = lower_branch(context, node.child_by_field_name("body"))
        context.switches.pop()
        context.label_count -= len(switch.cases) + (switch.default is not None)
        switch.has_label = context.label_count > label_count
        context.emit(switch)

    lower_in_scope(context, node, lower)


@register(STATEMENT_HANDLERS, "case_statement")
def _lower_case(context: Context, node: Node) -> None:
    children, value_node = node.named_children, node.child_by_field_name("value")
    if context.switches:
        switch, subject = context.switches[-1]
        label = ir.Label(node, object())
        if value_node is None:
            switch.default = label
        else:
            is_range = value_node.has_error or (len(children) > 1 and children[1].is_error)
            _, value = context.capture(lambda: ir.Opaque(node, UNKNOWN) if is_range else context.lower(value_node))
            switch.cases.append((create_comparison(context, value_node, "==", subject, value), label))
        context.label_count += 1
        context.emit(label)
    for child in children[value_node is not None :]:
        context.lower_statement(child)


@register(STATEMENT_HANDLERS, "labeled_statement")
def _lower_label(context: Context, node: Node) -> None:
    context.label_count += 1
    context.emit(ir.Label(node, get_text(node.children[0])))
    for child in node.named_children[1:]:
        context.lower_statement(child)


@register(STATEMENT_HANDLERS, "break_statement", "continue_statement", "goto_statement", "throw_statement")
def _lower_jump(context: Context, node: Node) -> None:
    targets = {"break_statement": ir.BREAK, "continue_statement": ir.CONTINUE, "throw_statement": ir.THROW}
    target = targets.get(node.type) or get_text(node.named_children[-1])
    value = None
    if not havoc_if_malformed(context, node) and target == ir.THROW and node.named_child_count:
        value = context.lower(node.named_children[0])
    _emit_jump(context, ir.Jump(node, target, value))


def _emit_jump(context: Context, jump: ir.Jump) -> None:
    for loop in context.loops:
        loop.has_jump = True
        loop.has_continue |= jump.target == ir.CONTINUE
    context.emit(jump)


@register(STATEMENT_HANDLERS, "return_statement", "co_return_statement")
def _lower_return(context: Context, node: Node) -> None:
    value: ir.Expression | None = None
    if havoc_if_malformed(context, node):
        value = ir.Opaque(node, UNKNOWN)
    elif node.named_child_count:
        lower_result = _lower_aggregate_result if context.result.type.is_aggregate else _lower_scalar_result
        value = lower_result(context, node, node.named_children[0])
    if value is not None and context.expiring:
        value = pin_value(context, value)
        context.emit(ir.Scope(node, [], context.expiring))
        context.expiring = []
    _emit_jump(context, ir.Jump(node, ir.RETURN, value))


def _lower_aggregate_result(context: Context, node: Node, operand: Node) -> ir.Expression:
    """The result outlives the locals, so it is copied before they are destroyed."""
    result = ir.Name(node, context.result.type, context.result)
    context.emit(ir.Declare(node, context.result, "unknown"))
    if operand.type == "initializer_list":
        emit_initializer(context, result, operand)
        return result
    source = context.lower(operand)
    if type(source.type) is types.RecordType and context.is_cpp and not source.type.is_plain:
        source = emit_call(context, ir.Call(node, "<move>", [source], None), source.type)
    emit_store(context, result, source)
    return result


def _lower_scalar_result(context: Context, node: Node, operand: Node) -> ir.Expression:
    value, result_type = context.lower(operand), context.result.type
    if type(value.type) is PointerType and value.type.ownership and type(value) is ir.Name and is_lvalue(value):
        value = release_smart_pointer(context, node, value)
    if type(result_type) is types.ReferenceType and value.type is UNKNOWN and type(value) is ir.Name:
        # The unknown type may convert to a reference.
        value = ir.Dereference(node, UNKNOWN, ir.Opaque(node, UNKNOWN, (value,)))
    if result_type is UNKNOWN and value.type.is_aggregate and type(value.type) is not types.ArrayType:
        value = emit_call(context, ir.Call(node, "<move>", [value], None), UNKNOWN)
    return convert(context, value, result_type)


@register(STATEMENT_HANDLERS, "try_statement", "seh_try_statement")
def _lower_try(context: Context, node: Node) -> None:
    body = lower_branch(context, get_child(node, "body"))
    handlers = []
    for clause in node.named_children:
        if clause.type == "seh_finally_clause" or get_text(clause).startswith("catch (__finally)"):
            guard = context.create_variable("<finally>", UNKNOWN, clause)
            cleanup = lower_branch(context, get_child(clause, "body"))
            body = [ir.Scope(node, [ir.Declare(node, guard, "uninitialized"), *body], [(guard, cleanup)])]
        elif clause.type in ("catch_clause", "seh_except_clause"):
            handlers.append(lower_branch(context, get_child(clause, "body")))
    context.emit(ir.Try(node, body, handlers))
