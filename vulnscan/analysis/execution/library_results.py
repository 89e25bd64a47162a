"""Computes the result of a modeled call."""

from vulnscan.analysis import types
from vulnscan.analysis.constraints import (
    assume_at_most,
    assume_nonzero,
    find_maximum,
    get_interval,
    is_nonzero,
    is_zero,
)
from vulnscan.analysis.events import Argument
from vulnscan.analysis.execution.machine import get_type_range
from vulnscan.analysis.execution.memory import (
    escape,
    get_content,
    get_location,
    havoc_region,
    store,
)
from vulnscan.analysis.execution.model_expressions import ModelContext
from vulnscan.analysis.execution.resources import (
    acquire,
    borrow,
    release,
    set_fresh_content,
)
from vulnscan.analysis.execution.strings import (
    create_length,
    get_constant_text,
    get_length,
    get_taints,
    overwrite,
)
from vulnscan.analysis.library.model import RESULT
from vulnscan.analysis.state import Content, State
from vulnscan.analysis.values import (
    ANY_POINTER,
    LOWER_WITNESSED,
    UPPER_WITNESSED,
    WITNESSED,
    Symbol,
    Taint,
    Value,
    add,
    get_symbols,
    get_taint,
    offset_pointer,
    scale,
    split_pointer,
)

_MAX_FOLDED_DIGITS = 9  # every such number fits in an `int`


def compute_result(context: ModelContext, content: Content | None) -> Value | None:
    """`content` is what the result points to. Returns None if the caller has no value to assign."""
    machine, state, model, call = context.machine, context.state, context.model, context.call
    result_type = call.call.result.type if call.call.result else types.UNKNOWN
    if model.allocates or model.opens:
        return _allocate(context, content)
    if model.returns:
        return _evaluate_returned_value(context, model.returns)
    if result_type.is_aggregate and call.call.result:
        overwrite(machine, state, get_location(machine, call.call.result.variable), content or Content())
        return None
    if model.points_into:
        return _point_into(context, call.named[model.points_into])
    if model.borrows:
        if model.invalidates:
            return None
        result = borrow(machine, state, call.named[model.borrows].value, call.call)
    elif model.pure:
        key = (model.names[0], *(get_constant_text(state, value) or value for value, _ in call.arguments))
        if key in machine.memoized:
            return machine.memoized[key]
        result = machine.memoized[key] = machine.create_unknown(result_type)
    else:
        result = machine.create_unknown(result_type)
    _set_attributes(context, result)
    _set_taint(context, result, result_type, content)
    if content:
        _set_length(context, result, result_type, content)
    if model.converts and (text := get_constant_text(state, call.named[model.converts].value)) and text.isdecimal():
        return int(text) if len(text) <= _MAX_FOLDED_DIGITS and len(call.arguments) == 1 else result
    if model.range:
        _constrain_result(context, result)
    return result


def _evaluate_returned_value(context: ModelContext, expression: str) -> Value:
    machine, state, model, call = context.machine, context.state, context.model, context.call.call
    value = context.evaluate(expression)
    if model.nullable and type(value) is Symbol:
        assume_nonzero(state, value)  # the path on which it fails is separate
    if _may_truncate_output(context) and not call.is_result_ignored:
        source = machine.create_step(call.syntax, f"`{call.name}` returns the length before truncation")
        return create_length(machine, state, None, (Taint("data", source),))
    if model.negated:
        return _negate(context, value)
    if value == 0 and model.type == "iterator":
        return machine.create_null(call.syntax, "{} is past the end")
    return value


def _may_truncate_output(context: ModelContext) -> bool:
    """As in `snprintf` with a `%s` argument of unknown length."""
    model = context.model
    return bool(model.format) and model.writes.get("buffer") == "size" and context.call.has_unbounded_string


def _set_attributes(context: ModelContext, result: Symbol) -> None:
    model, call = context.model, context.call
    result.call, result.is_predictable = call.call, model.predictable
    if model.pure and len(call.arguments) == 1 and type(character := call.arguments[0].value) is Symbol:
        result.position = character.position  # no character class holds the terminator
    result.compared = tuple(call.named[name].value for name in model.compares if len(call.arguments) == 2)
    if model.nullable:
        result.is_nullable, result.range = True, ANY_POINTER
        # A caller may know that a key of its own making is in the container.
        result.is_speculative = bool(model.borrows) and not any(
            _is_from_outside(context.state, value) for value, _ in call.arguments[1:]
        )
        result.origin = context.machine.create_step(call.call.syntax, "{} may be NULL")
    elif model.range or model.predictable:
        result.origin = context.machine.create_step(call.call.syntax, "{} returns the value")


def _set_taint(context: ModelContext, result: Symbol, result_type: types.Type, content: Content | None) -> None:
    model = context.model
    taints = content.taints if content else ()
    if model.converts:
        taints = get_taints(context.state, context.call.named[model.converts].value)
    if not taints or model.borrows:
        return
    result.taint = taints[0]
    if type(result_type) is types.IntegerType:
        result.range = (*get_type_range(result_type)[:2], WITNESSED)
    elif _returns_substring(context, result_type) and taints[0].is_external:
        context.machine.input_count += 1


def _set_length(context: ModelContext, result: Symbol, result_type: types.Type, content: Content) -> None:
    if content.length is None and result.taint and _returns_substring(context, result_type):
        content = _describe_substring(context, content)
    if content.length is not None:
        context.state.set_content(result, content)


def _returns_substring(context: ModelContext, result_type: types.Type) -> bool:
    return type(result_type) is types.PointerType and RESULT in context.model.flows


def _describe_substring(context: ModelContext, content: Content) -> Content:
    source = context.call.named[context.model.flows[RESULT][0]].value
    limit = get_content(context.state, source).length if type(source) is Symbol else None
    limit = context.machine.tokenized.length if limit is None and is_zero(context.state, source) else limit
    return content._replace(length=create_length(context.machine, context.state, limit, content.taints))


def _negate(context: ModelContext, value: Value) -> Value:
    if is_zero(context.state, value) or is_nonzero(context.state, value):
        return int(is_zero(context.state, value))
    result = context.machine.create_unknown(types.BOOL)
    result.negates = value
    return result


def _constrain_result(context: ModelContext, result: Symbol) -> None:
    """The bounds are reached by input functions, and by searches in input."""
    state, model = context.state, context.model
    minimum, maximum = (context.evaluate(text) for text in model.range)
    result.taint = result.taint or get_taint(maximum)
    is_input = bool(model.inputs or result.taint or model.predictable)
    low, high = get_interval(state, minimum)[0], get_interval(state, maximum)[1]
    flags = LOWER_WITNESSED if is_input or model.failure == low else 0
    if is_input and find_maximum(state, maximum).is_attainable:
        flags |= UPPER_WITNESSED
    result.range = (low, max(low, min(high, result.range[1])), flags)
    if type(maximum) is not int:
        result.is_bounded_result = True
        assume_at_most(state, result, maximum)


def _point_into(context: ModelContext, argument: Argument) -> Value:
    """A pointer before the end of the string."""
    machine, state = context.machine, context.state
    syntax = context.call.call.syntax
    taints = get_taints(state, argument.value)
    size = context.model.reads.get(context.model.points_into or "")
    limit = add(
        context.evaluate(size) if size else get_length(machine, state, argument.value, syntax, context.unit), -1
    )
    distance = create_length(machine, state, limit, taints)
    distance.is_bounded_result = True
    if (region := split_pointer(argument.value)[0]) is not None:
        assume_nonzero(state, region)
    return offset_pointer(argument.value, scale(distance, context.unit))


def _allocate(context: ModelContext, content: Content | None) -> Value | None:
    machine, state, model, call = context.machine, context.state, context.model, context.call
    size = scale(context.evaluate(model.size), context.unit) if model.size else None
    if size is not None:
        machine.emit("check_allocation", state, call, size)
    can_fail = not (model.reallocates or model.output)
    failure = 0 if model.failure is None and model.nullable else model.failure
    region = acquire(
        machine,
        state,
        call.call,
        model.allocates or model.opens or "",
        is_memory=bool(model.allocates),
        failure=failure if can_fail else None,
    )
    region.is_nullable = model.nullable and can_fail
    set_fresh_content(machine, state, region, call, size)
    if content or context.formatted_taints:
        state.set_content(region, content or Content(taints=context.formatted_taints))
    if model.reallocates:
        old = call.named[model.reallocates]
        if type(old.value) is Symbol:
            havoc_region(machine, state, old.value)
        release(machine, state, old, model.allocates or "", call.call)
    if not model.output:
        return region
    target = call.named[model.output].value
    if type(target) is Symbol:
        store(machine, state, target, region)
    else:
        escape(state, region)
    return model.success if model.success is not None else machine.create_symbol((0, types.INT.maximum, 0))


def _is_from_outside(state: State, value: Value) -> bool:
    return bool(get_taints(state, value)) or any(symbol.taint or symbol.is_parameter for symbol in get_symbols(value))
