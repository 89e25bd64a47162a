"""Applies a library model to a state."""

from collections.abc import Mapping

from vulnscan.analysis import ir, types
from vulnscan.analysis.constraints import (
    assume_nonzero,
    is_zero,
)
from vulnscan.analysis.events import Access, Argument, BoundCall
from vulnscan.analysis.execution.formats import apply_print_format, apply_scan_format, assign_input, read_string
from vulnscan.analysis.execution.library_results import compute_result
from vulnscan.analysis.execution.library_writes import compute_writes, get_flowing_taints
from vulnscan.analysis.execution.machine import Machine
from vulnscan.analysis.execution.memory import (
    escape,
    get_content,
    havoc_region,
    is_owned,
    load,
    store,
)
from vulnscan.analysis.execution.model_expressions import ModelContext
from vulnscan.analysis.execution.resources import (
    acquire,
    borrow,
    invalidate_borrows,
    release,
    set_lock,
)
from vulnscan.analysis.execution.strings import (
    get_constant_text,
    get_length,
    get_taints,
    mark_validated,
    overwrite,
)
from vulnscan.analysis.library.model import RESULT, VARIADIC
from vulnscan.analysis.state import INVALIDATED, OWNED, Content, Resource, State
from vulnscan.analysis.values import (
    PendingJump,
    Symbol,
    Value,
    add,
    mark_sensitive,
    scale,
    split_pointer,
)

_FOUND = "found"
# A search for one of these shows that the code looks for what would be special to the sink.
_SPECIAL_TEXT = {"command": (*";|&$`'",), "sql": ("'",), "path": ("..", "/")}
_ASCII_LIMIT = 128


def apply_model(machine: Machine, state: State, call: BoundCall) -> list[State]:
    """The states after the call: none if it does not return, and two if its failure has other effects."""
    context, model = ModelContext(machine, state, call), call.model
    for value, _ in call.arguments:
        mark_sensitive(value)
    if model.format:
        context.formatted_taints = apply_print_format(machine, state, call, context.step, context.unit)
    machine.emit("check_call", state, call)
    _check_arguments(context)
    if model.noreturn:
        machine.has_ended_path = True
        return []
    if _has_effect(context):
        state.effect_count += 1
    _apply_validation(context)
    if model.throws:
        _fork_exception(context)
    failures = [_fork_failure(context)] if _needs_failure_path(context) else []
    written = compute_writes(context)
    result = compute_result(context, written.pop(RESULT, None))
    for name, content in written.items():
        overwrite(machine, state, call.named[name].value, content)
    _apply_effects(context)
    if model.borrows and model.invalidates:
        result = borrow(machine, state, call.named[model.borrows].value, call.call)
    if result is not None and model.locks and model.success is not None:
        result = model.success
    _set_result(context, state, result)
    return [state, *failures]


def _has_effect(context: ModelContext) -> bool:
    """Whether the call may advance a loop. A query or a print call does not."""
    model = context.model
    is_query = model.pure or model.strings or model.compares or model.returns
    only_prints = model.format and not model.writes
    return not (is_query or only_prints)


def _check_arguments(context: ModelContext) -> None:
    machine, state, model, call = context.machine, context.state, context.model, context.call
    syntax = call.call.syntax
    for name in model.nonnull:
        for value, expression in call.get_arguments(name):
            machine.emit("check_access", state, Access(value, None, False, syntax, expression, call))
    for name in model.strings:
        for argument in call.get_arguments(name):
            if type(argument.expression.type) is not types.IntegerType:
                read_string(machine, state, argument, call)
    for name in (*model.uses, *model.sinks):
        for argument in call.get_arguments(name):
            machine.emit("check_use", state, argument, syntax)
    _check_buffers(context, model.writes, is_write=True)
    _check_buffers(context, model.reads, is_write=False)
    if model.size and not model.allocates:
        machine.emit("check_allocation", state, call, add(context.evaluate(model.size), 0))
    if model.index:
        length = get_length(machine, state, call.arguments[0].value, syntax)
        machine.emit("check_index", state, call, add(context.evaluate(model.index), 0), length)


def _check_buffers(context: ModelContext, sizes: Mapping[str, str], *, is_write: bool) -> None:
    """`sizes` maps a buffer parameter to the model expression for its element count."""
    call = context.call
    for name, text in sizes.items():
        size = scale(context.evaluate(text), context.unit)
        if size != 0:
            value, expression = call.named[name]
            size_expression = call.named[text].expression if text in call.named else None
            access = Access(value, size, is_write, call.call.syntax, expression, call, size_expression)
            context.machine.emit("check_access", context.state, access)


def _fork_exception(context: ModelContext) -> None:
    """The path of an exception matters only if it can leak a resource or a lock."""
    machine, state, syntax = context.machine, context.state, context.call.call.syntax
    owns_resource = any(is_owned(state, symbol) for symbol in state.resources)
    if owns_resource or any(lock.is_held for lock in state.locks.values()):
        thrown = state.copy()
        thrown.add_event(machine.create_step(syntax, "{} throws"))
        machine.jumps.append(PendingJump(ir.Jump(syntax, ir.THROW), thrown))


def _needs_failure_path(context: ModelContext) -> bool:
    """Whether the call can fail with other effects than those of its success."""
    model, call = context.model, context.call
    if call.call.is_result_ignored and not model.reallocates:
        return False
    is_conditional = model.output or (model.locks and model.success is not None)
    if not (is_conditional or _returns_null_on_failure(context)):
        return False
    if not model.points_into:
        return True
    searches_for_terminator = len(call.arguments) == 2 and call.arguments[1].value == 0
    return not searches_for_terminator and (_get_search_key(context), _FOUND) not in context.state.facts


def _returns_null_on_failure(context: ModelContext) -> bool:
    model = context.model
    return bool(model.reallocates or (model.nullable and (model.returns or model.points_into)))


def _get_search_key(context: ModelContext) -> tuple[str | Value, ...]:
    """Identifies a search, which succeeds again if it has succeeded on this path."""
    call = context.call
    return call.call.name, *(get_constant_text(context.state, value) or value for value, _ in call.arguments)


def _fork_failure(context: ModelContext) -> State:
    machine, model, call = context.machine, context.model, context.call
    failed = context.state.copy()
    if model.points_into:
        context.state.add_fact(_get_search_key(context), _FOUND)
    failed.add_event(machine.create_step(call.call.syntax, f"`{call.call.name}` fails"))
    result: Value
    if _returns_null_on_failure(context):
        result = machine.create_null(call.call.syntax, f"`{call.call.name}` returns NULL")
        result.call, result.is_nullable = call.call, True
        result.is_speculative = bool(model.points_into) and not get_taints(failed, call.arguments[0].value)
        _keep_old_block(context, failed)
    elif model.failure is not None:
        result = model.failure
    else:
        result = machine.create_unknown(types.INT)
        assume_nonzero(failed, add(result, -(model.success or 0)))
    if model.output:
        assign_input(machine, failed, call.named[model.output], ())
    _set_result(context, failed, result)
    return failed


def _keep_old_block(context: ModelContext, failed: State) -> None:
    """A failed reallocation leaves the old block to its owner."""
    old = context.call.named[context.model.reallocates].value if context.model.reallocates else None
    if type(old) is Symbol and old.loaded_from and old not in failed.resources and not is_zero(failed, old):
        step = context.machine.create_step(
            context.call.call.syntax, f"`{context.call.call.name}` keeps the old block when it fails"
        )
        failed.set_resource(old, Resource(OWNED, context.model.allocates or "", step))


def _apply_effects(context: ModelContext) -> None:
    machine, state, model, call = context.machine, context.state, context.model, context.call
    if model.scan_format:
        source = next((call.named[name].value for name in model.flows.get(VARIADIC, ())), None)
        apply_scan_format(machine, state, call, get_flowing_taints(context, VARIADIC), source)
    for name in model.initializes:
        for argument in call.get_arguments(name):
            if not is_zero(state, argument.value):
                assign_input(
                    machine, state, argument, get_taints(state, argument.value) if name in model.inputs else ()
                )
    for name in model.keeps:
        for value, _ in call.get_arguments(name):
            escape(state, value)
            if type(value) is Symbol and value.is_private and (value.children or value in state.memory):
                havoc_region(machine, state, value)
    for name, family in model.releases.items():
        release(machine, state, call.named[name], family, call.call)
    if lock := model.locks or model.unlocks:
        set_lock(machine, state, call, call.named[lock], is_held=bool(model.locks))
    for name in model.invalidates:
        _invalidate(context, call.named[name])
    if model.reserves and type(container := call.arguments[0].value) is Symbol:
        state.set_content(container, get_content(state, container)._replace(is_reserved=True))
    if model.fills_buffer:
        _fill_buffer(context, call.named[model.fills_buffer])


def _fill_buffer(context: ModelContext, argument: Argument) -> None:
    """`*argument` is a heap buffer, which the callee allocates if it is NULL."""
    machine, state, call = context.machine, context.state, context.call.call
    if type(argument.value) is Symbol:
        buffer = load(machine, state, argument.value, types.VOID_POINTER, call.syntax)
        if is_zero(state, buffer):
            buffer = acquire(machine, state, call, "malloc", is_memory=True, failure=None)
            store(machine, state, argument.value, buffer)
        overwrite(machine, state, buffer, Content(taints=get_flowing_taints(context, context.model.fills_buffer or "")))


def _invalidate(context: ModelContext, argument: Argument) -> None:
    region, _ = split_pointer(argument.value)
    context.machine.summary.handles_resources |= region is not None and not region.is_private
    if region is not None and not (context.model.grows and get_content(context.state, region).is_reserved):
        step = context.machine.create_step(context.call.call.syntax, "{} invalidates it")
        is_iterator = argument is not context.call.arguments[0]
        invalidate_borrows(context.state, region, INVALIDATED, step, is_iterator=is_iterator)


def _apply_validation(context: ModelContext) -> None:
    state, call = context.state, context.call
    for name in context.model.validates:
        for value, expression in call.get_arguments(name):
            if types.get_pointee(expression.type) or expression.type.is_aggregate:
                mark_validated(state, get_taints(state, value))
            elif type(value) is Symbol and value.taint:
                context.machine.tested.append(value)
    for name, needle_name in context.model.searches.items():
        needle = call.named[needle_name].value
        text = chr(needle) if type(needle) is int and 0 <= needle < _ASCII_LIMIT else get_constant_text(state, needle)
        if type(needle) is Symbol and needle.taint and needle.position:
            context.machine.tested.append(needle)
        for sink, special in _SPECIAL_TEXT.items():
            if text is None or any(part in text for part in special):
                mark_validated(state, get_taints(state, call.named[name].value), sink)


def _set_result(context: ModelContext, state: State, result: Value | None) -> None:
    if result is not None and context.call.call.result:
        state.memory[context.call.call.result.variable] = result
