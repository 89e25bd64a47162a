"""Lowers loops."""

from collections.abc import Callable

from tree_sitter import Node

from vulnscan.analysis import ir, types
from vulnscan.analysis.lowering.builders import (
    emit_method_call,
    take_address,
)
from vulnscan.analysis.lowering.context import STATEMENT_HANDLERS, Context, get_child, register
from vulnscan.analysis.lowering.declarations import declare_variable
from vulnscan.analysis.lowering.declarators import resolve_declarators
from vulnscan.analysis.lowering.operators import create_test, fold_condition
from vulnscan.analysis.lowering.statements import (
    havoc_if_malformed,
    lower_branch,
    lower_condition_clause,
    lower_in_scope,
)
from vulnscan.analysis.types import UNKNOWN, LibraryType, PointerType


def _emit_loop(
    context: Context,
    node: Node,
    lower_condition_part: Callable[[], ir.Condition | None],
    lower_update: Callable[[], object] = lambda: None,
    lower_prefix: Callable[[], object] = lambda: None,
) -> None:
    effects, label_count = ir.LoopEffects(branch_depth=context.branch_depth), context.label_count
    context.loops.append(effects)
    condition = lower_condition_part()
    body = context.capture(lower_prefix)[0] + lower_branch(context, node.child_by_field_name("body"))
    update, _ = context.capture(lower_update)
    context.loops.pop()
    folded = fold_condition(condition) if condition else True
    is_post_test = node.type == "do_statement"
    if is_post_test and folded is False and not effects.has_jump:
        context.statements += body
    else:
        has_label = context.label_count > label_count
        context.emit(ir.Loop(node, None if folded else condition, body, update, effects, is_post_test, has_label))


@register(STATEMENT_HANDLERS, "while_statement", "do_statement")
def _lower_while(context: Context, node: Node) -> None:
    condition = get_child(node, "condition")
    lower_in_scope(context, node, lambda: _emit_loop(context, node, lambda: lower_condition_clause(context, condition)))


@register(STATEMENT_HANDLERS, "for_statement")
def _lower_for(context: Context, node: Node) -> None:
    initializer, condition, update = map(node.child_by_field_name, ("initializer", "condition", "update"))

    def evaluate(part: Node | None) -> None:
        if part is not None and part.type == "declaration":
            context.lower_statement(part)
        elif part is not None and not havoc_if_malformed(context, part):
            context.emit(ir.Evaluate(part, context.lower(part)))

    def lower() -> None:
        evaluate(initializer)
        _emit_loop(
            context, node, lambda: condition and lower_condition_clause(context, condition), lambda: evaluate(update)
        )

    lower_in_scope(context, node, lower)


@register(STATEMENT_HANDLERS, "for_range_loop")
def _lower_range_for(context: Context, node: Node) -> None:
    source = get_child(node, "right")

    def lower() -> None:
        if initializer := node.child_by_field_name("initializer"):
            context.lower_statement(initializer)
        sequence = ir.Opaque(source, UNKNOWN) if havoc_if_malformed(context, source) else context.lower(source)
        is_container = type(sequence.type) is LibraryType and sequence.type.category in ("container", "view")
        if is_container:
            first = emit_method_call(context, source, sequence, "begin", [])
        else:
            element = types.get_pointee(sequence.type) or UNKNOWN
            first = ir.Opaque(source, PointerType(element), (take_address(sequence),))
        iterator = ir.Name(source, first.type, context.create_variable("<iterator>", first.type, source))
        context.emit_assignment(iterator, first)

        def declare_element() -> None:
            for declarator, _ in resolve_declarators(context, node):
                if declarator.name is not None:
                    declare_variable(
                        context, declarator, ir.Dereference(source, types.get_pointee(first.type) or UNKNOWN, iterator)
                    )

        def advance() -> None:
            context.record_assignment(iterator.variable, None)
            step = ir.Constant(source, types.INT, 1)
            following = (
                emit_method_call(context, source, iterator, "operator+", [step])
                if is_container
                else ir.Opaque(source, first.type)
            )
            context.emit_assignment(iterator, following)

        _emit_loop(context, node, lambda: create_test(context, ir.Opaque(source, types.BOOL)), advance, declare_element)

    lower_in_scope(context, node, lower)
