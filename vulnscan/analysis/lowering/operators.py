"""Lowers arithmetic, assignments and conditions."""

from tree_sitter import Node

from vulnscan.analysis import ir, types
from vulnscan.analysis.lowering.builders import (
    convert,
    emit_call,
    emit_library_call,
    emit_method_call,
    emit_store,
    is_lvalue,
    pin_value,
    take_address,
)
from vulnscan.analysis.lowering.context import EXPRESSION_HANDLERS, Context, get_child, register
from vulnscan.analysis.lowering.objects import assign_smart_pointer, emit_initializer
from vulnscan.analysis.types import UNKNOWN, IntegerType, LibraryType, PointerType, RecordType, Type
from vulnscan.syntax.constants import apply_operator
from vulnscan.syntax.parser import get_text

_ALTERNATIVE_TOKENS = {"and": "&&", "or": "||", "not": "!", "not_eq": "!=", "bitand": "&", "bitor": "|", "xor": "^"}
_COMPARISONS = frozenset({"==", "!=", "<", "<=", ">", ">="})
_BOOLEAN_OPERATORS = _COMPARISONS | {"&&", "||"}


def lower_condition(context: Context, node: Node) -> ir.Condition:
    """The condition includes the calls that it makes, so it can be evaluated repeatedly or skipped."""
    outer, context.statements = context.statements, []
    condition = _lower_condition(context, node)
    statements, context.statements = context.statements, outer
    return ir.Sequenced(statements, condition) if statements else condition


def _lower_condition(context: Context, node: Node) -> ir.Condition:
    kind = node.type
    while kind == "parenthesized_expression":
        node = node.named_children[0]
        kind = node.type
    if kind == "binary_expression":
        left, operator_node, right = node.children
        operator = _ALTERNATIVE_TOKENS.get(operator_node.type, operator_node.type)
        if operator in ("&&", "||"):
            return ir.Logical(operator == "&&", lower_condition(context, left), lower_condition(context, right))
        if operator in _COMPARISONS:
            return create_comparison(context, node, operator, context.lower(left), context.lower(right))
    elif kind == "unary_expression" and node.children[0].type in ("!", "not"):
        return ir.Not(_lower_condition(context, node.children[1]))
    return create_test(context, context.lower(node))


def create_test(context: Context, value: ir.Expression) -> ir.Compare:
    if type(value.type) is RecordType or (type(value.type) is LibraryType and value.type.is_aggregate):
        value = ir.Opaque(value.syntax, types.BOOL, (value,))
    context.size += 1
    return ir.Compare(value.syntax, "!=", value, ir.Constant(value.syntax, types.INT, 0), UNKNOWN)


def create_comparison(
    context: Context, node: Node, operator: str, left: ir.Expression, right: ir.Expression
) -> ir.Compare:
    if context.is_cpp and (_has_overloaded_operators(left.type) or _has_overloaded_operators(right.type)):
        order = emit_library_call(context, node, "container::compare", [left, right])
        assert order is not None
        left, right = order, ir.Constant(node, types.INT, 0)
    if operator[0] == ">":
        operator, left, right = "<" + operator[1:], right, left
    context.size += 1
    return ir.Compare(node, operator, left, right, types.get_common_type(left.type, right.type))


def _has_overloaded_operators(operand: Type) -> bool:
    return type(operand) is RecordType or (type(operand) is LibraryType and operand.category != "iterator")


def fold_condition(condition: ir.Condition) -> bool | None:
    if type(condition) is ir.Compare and type(condition.left) is ir.Constant and type(condition.right) is ir.Constant:
        left, right = condition.left.value, condition.right.value
        if type(condition.type) is IntegerType:
            left, right = condition.type.wrap(left), condition.type.wrap(right)
        return bool(apply_operator(condition.operator, left, right))
    if type(condition) is ir.Not:
        return None if (value := fold_condition(condition.operand)) is None else not value
    return None


def _lower_boolean_value(context: Context, node: Node) -> ir.Expression:
    condition = lower_condition(context, node)
    if (folded := fold_condition(condition)) is not None:
        return ir.Constant(node, types.BOOL, int(folded))
    result = context.create_temporary(node, types.BOOL)
    true, false = (
        [ir.Evaluate(node, ir.Assign(node, types.BOOL, result, ir.Constant(node, types.BOOL, value)))]
        for value in (1, 0)
    )
    context.emit(ir.If(node, condition, [*true], [*false]))
    return result


@register(EXPRESSION_HANDLERS, "conditional_expression")
def _lower_conditional(context: Context, node: Node) -> ir.Expression:
    test, consequence = get_child(node, "condition"), node.child_by_field_name("consequence")
    tested = None if consequence else pin_value(context, context.lower(test))
    condition = create_test(context, tested) if tested else lower_condition(context, test)
    if consequence and (folded := fold_condition(condition)) is not None:
        return context.lower(consequence if folded else get_child(node, "alternative"))
    true_statements, true_value = context.capture(lambda: tested or context.lower(consequence))
    false_statements, false_value = context.capture(lambda: context.lower(get_child(node, "alternative")))
    result_type = types.get_common_type(true_value.type, false_value.type)
    if result_type is UNKNOWN:
        typed = false_value if type(true_value) is ir.Constant else true_value
        result_type = types.decay(typed.type) if type(typed) is not ir.Constant or typed.value == 0 else UNKNOWN
    result = context.create_temporary(node, result_type)
    for statements, value in ((true_statements, true_value), (false_statements, false_value)):
        statements.append(ir.Evaluate(node, ir.Assign(value.syntax, UNKNOWN, result, value)))
    context.emit(ir.If(node, condition, true_statements, false_statements))
    return result


@register(EXPRESSION_HANDLERS, "comma_expression")
def _lower_comma(context: Context, node: Node) -> ir.Expression:
    context.emit(ir.Evaluate(node, context.lower(node.children[0])))
    return context.lower(node.children[-1])


@register(EXPRESSION_HANDLERS, "unary_expression")
def _lower_unary(context: Context, node: Node) -> ir.Expression:
    operator = node.children[0].type
    if operator in ("!", "not"):
        return _lower_boolean_value(context, node)
    operand = context.lower(node.children[1])
    if operator == "+":
        return operand
    if operator == "-":
        return create_binary(context, node, "-", ir.Constant(node, types.INT, 0), operand)
    return create_binary(context, node, "^", operand, ir.Constant(node, types.INT, -1))


@register(EXPRESSION_HANDLERS, "binary_expression")
def _lower_binary(context: Context, node: Node) -> ir.Expression:
    left, operator_node, right = node.children
    operator = _ALTERNATIVE_TOKENS.get(operator_node.type, operator_node.type)
    if operator in _BOOLEAN_OPERATORS:
        return _lower_boolean_value(context, node)
    return create_binary(context, node, operator, context.lower(left), context.lower(right))


def create_binary(
    context: Context, node: Node, operator: str, left: ir.Expression, right: ir.Expression
) -> ir.Expression:
    if type(left.type) is IntegerType and type(right.type) is IntegerType:
        return _create_integer_binary(node, operator, left, right)
    if context.is_cpp and (overloaded := _lower_overloaded_binary(context, node, operator, left, right)):
        return overloaded
    left_element, right_element = types.get_pointee(left.type), types.get_pointee(right.type)
    if operator == "-" and left_element and right_element:
        difference = ir.Binary(node, types.LONG, "-", left, right)
        size = left_element.size or 1
        if size == 1:
            return difference
        return ir.Binary(node, types.LONG, "/", difference, ir.Constant(node, types.LONG, size))
    if left_element and (operator == "+" or (operator == "-" and type(right.type) is IntegerType)):
        return ir.Offset(node, types.decay(left.type), left, right, left_element, 1 if operator == "+" else -1)
    if right_element and operator == "+":
        return ir.Offset(node, types.decay(right.type), right, left, right_element)
    result_type = types.get_common_type(left.type, right.type)
    if result_type is types.DOUBLE:
        divisor = right.operands[0] if type(right) is ir.Opaque and len(right.operands) == 1 else right
        if operator == "/" and type(divisor.type) is IntegerType:  # a count, as in `sum / count`
            return ir.Opaque(
                node, result_type, (left, ir.Binary(node, types.LONG, "/", ir.Constant(node, types.LONG, 1), divisor))
            )
        return ir.Opaque(node, result_type, (left, right))
    return ir.Binary(node, result_type, operator, left, right)


def _create_integer_binary(node: Node, operator: str, left: ir.Expression, right: ir.Expression) -> ir.Expression:
    result_type = types.get_common_type(left.type, left.type if operator in ("<<", ">>") else right.type)
    if type(left) is ir.Constant and type(right) is ir.Constant and type(result_type) is IntegerType:
        value = apply_operator(operator, result_type.wrap(left.value), right.value)
        may_wrap = not result_type.is_signed or operator == "<<"  # a signed overflow is not folded
        if value is not None and (may_wrap or result_type.wrap(value) == value):
            return ir.Constant(node, result_type, result_type.wrap(value))
    return ir.Binary(node, result_type, operator, left, right)


def _lower_overloaded_binary(
    context: Context, node: Node, operator: str, left: ir.Expression, right: ir.Expression
) -> ir.Expression | None:
    if type(left.type) is LibraryType:
        if left.type.category == "iterator" and type(right.type) is LibraryType:
            return ir.Opaque(node, types.LONG, (left, right))
        if operator == ">>":
            is_array = types.get_pointee(right.type) is not None
            operator, right = (">>[]", right) if is_array else (operator, take_address(right))
        return emit_method_call(context, node, left, f"operator{operator}", [right])
    if type(right.type) is LibraryType and right.type.name == "string" and operator == "+":
        return emit_library_call(context, node, "string::operator+", [left, right], right.type)
    if type(left.type) is RecordType or (
        operator in ("<<", ">>") and left.type is UNKNOWN and type(right) is not ir.Constant
    ):
        operand = take_address(right) if operator == ">>" else right
        if operator == ">>" and is_lvalue(right):
            emit_library_call(context, node, "object::initialize", [operand])
            return ir.Opaque(node, UNKNOWN, (left,))
        return emit_call(context, ir.Call(node, f"operator{operator}", [left, operand], None), UNKNOWN)
    return None


@register(EXPRESSION_HANDLERS, "assignment_expression")
def _lower_assignment(context: Context, node: Node) -> ir.Expression:
    left, operator_node, right = node.children
    operator = operator_node.type[:-1]
    if right.type == "initializer_list":
        target = context.lower(left)
        _record_write(context, target, None)
        emit_initializer(context, target, right)
        return target
    if context.is_cpp and get_text(right).startswith("std::move"):
        target, value = context.lower(left), context.lower(right)  # the move happens in the assignment itself
    else:
        value, target = context.lower(right), context.lower(left)
    if not is_lvalue(target):
        return emit_call(context, ir.Call(node, "operator=", [value], None), value.type)
    if operator:
        return _create_update(context, node, target, operator, value, is_postfix=False)
    _record_write(context, target, None)
    is_container = type(target.type) is LibraryType and target.type.category == "container"
    if context.is_cpp and (is_container or type(target.type) is RecordType):
        emit_store(context, target, value)
        return target
    if type(target.type) is PointerType and target.type.ownership:
        return assign_smart_pointer(context, node, target, value)
    return ir.Assign(node, target.type, target, convert(context, value, target.type))


@register(EXPRESSION_HANDLERS, "update_expression")
def _lower_update(context: Context, node: Node) -> ir.Expression:
    first, second = node.children
    operand, operator = (first, second) if first.is_named else (second, first)
    target = context.lower(operand)
    if not is_lvalue(target):
        return ir.Opaque(node, target.type, (target,))
    return _create_update(
        context, node, target, operator.type[0], ir.Constant(node, types.INT, 1), is_postfix=first.is_named
    )


def _create_update(
    context: Context, node: Node, target: ir.Expression, operator: str, value: ir.Expression, *, is_postfix: bool
) -> ir.Expression:
    increment = None
    if type(value) is ir.Constant and operator in ("+", "-") and type(target.type) is not LibraryType:
        increment = value.value if operator == "+" else -value.value
    _record_write(context, target, increment)
    if type(target.type) is LibraryType and target.type.category == "iterator":
        previous = pin_value(context, target)
        context.emit_assignment(target, emit_method_call(context, node, previous, f"operator{operator}", [value]))
        return previous if is_postfix else target
    if type(target.type) is LibraryType:
        return emit_method_call(context, node, target, f"operator{operator}=", [value])
    if context.is_cpp and (type(target.type) is RecordType or (target.type is UNKNOWN and increment is None)):
        return emit_call(context, ir.Call(node, f"operator{operator}=", [take_address(target), value], None), UNKNOWN)
    result = create_binary(context, node, operator, ir.Current(target.syntax, target.type), value)
    return ir.Assign(node, target.type, target, convert(context, result, target.type), True, is_postfix)


def _record_write(context: Context, target: ir.Expression, increment: int | None) -> None:
    if type(target) is ir.Name:
        context.record_assignment(target.variable, increment)
