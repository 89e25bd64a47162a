"""Computes what a modeled call leaves in its destinations."""

from vulnscan.analysis import types
from vulnscan.analysis.constraints import (
    assume_at_most,
    is_zero,
)
from vulnscan.analysis.execution.memory import (
    escape_cells,
    get_content,
)
from vulnscan.analysis.execution.model_expressions import ModelContext
from vulnscan.analysis.execution.strings import (
    copy_bytes,
    create_length,
    get_constant_text,
    get_taints,
    has_open_quote,
    is_unwritten,
    merge_taints,
)
from vulnscan.analysis.library.model import RESULT, VARIADIC
from vulnscan.analysis.state import Content
from vulnscan.analysis.values import (
    LOWER_WITNESSED,
    Integer,
    Symbol,
    Taint,
    Value,
    add,
    divide_exactly,
    get_taint,
    scale,
    split_pointer,
)


def compute_writes(context: ModelContext) -> dict[str, Content]:
    """The new content of each destination, from the state before the call."""
    model = context.model
    return {
        name: _compute_content(context, name)
        for name in dict.fromkeys((*model.writes, *model.lengths, *model.shorter_than, *model.flows, *model.inputs))
        if name not in (VARIADIC, model.fills_buffer) and (name == RESULT or name in context.call.named)
    }


def _compute_content(context: ModelContext, name: str) -> Content:
    model, call = context.model, context.call.call
    target = context.call.named[name].value if name != RESULT else 0
    region, offset = split_pointer(target)
    before = get_content(context.state, region) if region else Content()
    taints, length = get_flowing_taints(context, name), _compute_length(context, name)
    if length is not None:
        content = _compute_string_write(context, name, offset, length, before, taints)
    elif name in model.writes:
        content = _compute_raw_write(context, name, target, before, taints)
    else:
        content = Content(taints=taints, is_reserved=before.is_reserved)
    if name in model.inputs and call.is_result_ignored and type(before.fill) is Symbol:
        step = context.machine.create_step(call.syntax, f"the result of `{call.name}` is ignored")
        return content._replace(unchecked=step)
    return content


def _compute_string_write(
    context: ModelContext, name: str, offset: Integer, length: Integer, before: Content, taints: tuple[Taint, ...]
) -> Content:
    state, model = context.state, context.model
    if name in model.shorter_than:
        length = create_length(context.machine, state, add(length, -1), taints)
        minimum = 1 if name in model.inputs and model.nullable else 0  # `fgets` fails if it reads nothing
        assume_at_most(state, minimum, length, LOWER_WITNESSED)
    start = divide_exactly(offset, context.unit)
    if start != 0:
        taints = merge_taints(before.taints, taints, context.step, is_embedded=True)
    return Content(
        length=None if start is None else add(start, length),
        taints=taints,
        text=_compute_text(context, name),
        is_reserved=before.is_reserved,
    )


def get_flowing_taints(context: ModelContext, name: str) -> tuple[Taint, ...]:
    """The taints that the call gives to the destination `name`."""
    model, state = context.model, context.state
    if name in model.inputs:
        return _create_input_taints(context, name)
    taints = context.formatted_taints
    for index, source_name in enumerate(model.flows.get(name, ())):
        for argument in context.call.get_arguments(source_name):
            value, source_type = argument.value, argument.expression.type
            if type(types.get_pointee(source_type)) is types.PointerType and type(value) is Symbol:
                value = state.get_cells(value).get(value, 0)  # the address of a string pointer
            if name == RESULT and source_name in model.keeps and type(value) is Symbol:
                # As in `strtok`, NULL continues with the previous string.
                if is_zero(state, value):
                    return context.machine.tokenized.taints
                context.machine.tokenized = get_content(state, value)
            added = get_taints(state, value) if type(source_type) is not types.IntegerType else ()
            if index > 0 and _ends_inside_quotes(context, model.flows[name][0]):
                added = tuple(taint._replace(is_quoted=True) for taint in added)
            taints = added if source_name == name else merge_taints(taints, added, context.step, is_embedded=index > 0)
    return taints


def _create_input_taints(context: ModelContext, name: str) -> tuple[Taint, ...]:
    machine, call, kind = context.machine, context.call, context.model.inputs[name]
    if kind != "data":
        machine.input_count += 1
    elif name == RESULT and call.arguments:
        field = call.arguments[0].value
        if taint := get_taint(field):
            return (taint,)
        if not _is_loaded_from_const_parameter(field):
            return ()
    machine.summary.handles_resources = True
    source = machine.create_step(call.call.syntax, f"`{call.call.name.rpartition('::')[2]}` supplies untrusted input")
    return (Taint(kind, source),)


def _is_loaded_from_const_parameter(field: Value) -> bool:
    """A decoded field is input if it comes straight from the caller. Deeper code gets validated messages."""
    if type(field) is not Symbol or field.loaded_from is None:
        return False
    message = field.loaded_from.root
    return message is not None and message.is_parameter and message.is_const


def _ends_inside_quotes(context: ModelContext, name: str) -> bool:
    argument = context.call.named.get(name)
    return argument is not None and has_open_quote(get_constant_text(context.state, argument.value) or "")


def _compute_length(context: ModelContext, name: str) -> Integer | None:
    text = context.model.lengths.get(name) or context.model.shorter_than.get(name)
    return add(context.evaluate(text), 0) if text else None


def _compute_text(context: ModelContext, name: str) -> str | None:
    """The text of a copy or a concatenation of constants."""
    sources = context.model.flows.get(name, ())
    if context.model.lengths.get(name) != " + ".join(f"len({source})" for source in sources):
        return None
    parts = [get_constant_text(context.state, context.call.named[source].value) for source in sources]
    return None if None in parts else "".join(filter(None, parts))


def _compute_raw_write(
    context: ModelContext, name: str, target: Value, before: Content, taints: tuple[Taint, ...]
) -> Content:
    machine, state, model, call = context.machine, context.state, context.model, context.call
    count = add(context.evaluate(model.writes[name]), 0)
    if model.fill:
        return _compute_fill(context, target, context.evaluate(model.fill), count, before)
    if name not in model.copies and name not in model.inputs:
        return Content(taints=taints)
    source = call.named[model.copies[name]].value if name in model.copies else None
    if type(source) is Symbol:
        escape_cells(state, source)
    content = copy_bytes(machine, state, target, source, count, context.unit, context.step)
    if content.unterminated:
        message = f"`{call.call.name}` may leave {{}} without a terminator"
        step = machine.create_step(context.step.syntax, message, call.named[name].expression.syntax)
        content = content._replace(unterminated=step)
    return content._replace(taints=taints) if source is None else content


def _compute_fill(context: ModelContext, target: Value, byte: Value, count: Integer, before: Content) -> Content:
    """The content after a call such as `memset`."""
    if type(byte) is not int or type(target) is not Symbol:
        return Content(taints=before.taints)
    covers_region = target.size is None or count == 0 or scale(count, context.unit) == target.size
    if not covers_region and type(before.fill) is not Symbol:
        return Content(taints=before.taints)
    if byte != 0 and is_unwritten(before):
        return Content(byte, unterminated=context.machine.create_step(context.step.syntax, "{} writes no terminator"))
    return Content(byte)
