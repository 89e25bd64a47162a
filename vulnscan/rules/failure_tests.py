"""Recognizes a comparison with zero that can never detect the failure of a call."""

from vulnscan.analysis import ir
from vulnscan.analysis.library.model import FunctionModel
from vulnscan.analysis.state import State
from vulnscan.analysis.types import IntegerType, PointerType
from vulnscan.analysis.values import Symbol


def describe_wrong_test(state: State, comparison: ir.Compare, result: Symbol) -> str | None:
    """The message for a wrong comparison of `result` with zero, or None if the comparison is valid."""
    assert result.call and result.call.model
    model, problem = result.call.model, None
    if comparison.operator == "<" and type(comparison.right) is ir.Constant:
        problem = _describe_wrong_sign_test(comparison, model)
    elif comparison.operator[0] != "<" and _is_wrong_zero_test(state, comparison, result, model):
        problem = "is -1 on failure, not 0"
    return problem and f"the result of `{result.call.name}` {problem}"


def _describe_wrong_sign_test(comparison: ir.Compare, model: FunctionModel) -> str | None:
    if model.failure == -1 and type(comparison.type) is IntegerType and not comparison.type.is_signed:
        return "is unsigned, so this test for its failure value -1 is never true"
    if model.success is not None and model.failure != -1:
        return f"is {model.success} on success, and is not always negative on failure"
    return "is NULL on failure, not negative" if model.nullable else None


def _is_wrong_zero_test(state: State, comparison: ir.Compare, result: Symbol, model: FunctionModel) -> bool:
    returns_resource = (model.opens or model.allocates) and not model.output
    if model.failure != -1 or not returns_resource or state.get_range(result)[0] >= 0:
        return False
    # An explicit `descriptor != 0` tests for the standard input.
    is_explicit = comparison.operator == "!=" and comparison.right.syntax is not comparison.syntax
    return not (model.opens and is_explicit and type(comparison.left.type) is not PointerType)
