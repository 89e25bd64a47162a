"""Acquires and releases memory, handles, locks and references into containers."""

import re

from vulnscan.analysis import ir
from vulnscan.analysis.constraints import get_interval
from vulnscan.analysis.events import Argument, BoundCall
from vulnscan.analysis.execution.machine import Machine
from vulnscan.analysis.execution.memory import create_uninitialized, get_content
from vulnscan.analysis.state import BORROWED, OWNED, RELEASED, Content, Lock, Resource, State
from vulnscan.analysis.types import INT, LibraryType
from vulnscan.analysis.values import (
    ADDRESS,
    ANY_POINTER,
    ANY_VALUE,
    Frame,
    Integer,
    Pointer,
    Step,
    Symbol,
    Value,
    split_pointer,
)

_REFERENCE_DROP = re.compile(r"(?i)put(?![a-z])|unref|deref|decref|release|drop|remove|free|destroy|close")
_ANY_ELEMENT = "[]"
STACK_FAMILY = "stack"
SHARED_FAMILY = "shared"


def acquire(
    machine: Machine, state: State, call: ir.Call, family: str, *, is_memory: bool, failure: int | None
) -> Symbol:
    """`failure` is the value of a failed acquisition, or None if it cannot fail."""
    verb = "allocates memory" if is_memory else "opens a resource"
    step = machine.create_step(call.syntax, f"`{call.name}` {verb}")
    if is_memory:
        symbol = machine.create_region("stack" if family == STACK_FAMILY else "heap", None, None)
    else:
        symbol = machine.create_symbol(ADDRESS)
    symbol.origin, symbol.call = step, call
    if failure == 0:
        symbol.range = ANY_POINTER
    elif failure is not None:
        symbol.range = (failure, INT.maximum, 0) if not is_memory else ANY_VALUE
    if family != STACK_FAMILY:
        state.set_resource(symbol, Resource(OWNED, family, step, None, is_memory, failure or 0))
    return symbol


def set_fresh_content(machine: Machine, state: State, region: Symbol, call: BoundCall, size: Integer | None) -> None:
    region.size = size
    if call.model.fresh == "zero":
        state.set_content(region, Content(0))
    elif call.model.fresh:
        state.set_content(
            region,
            Content(
                create_uninitialized(machine, call.call.syntax, f"`{call.call.name}` returns uninitialized memory")
            ),
        )


def release(machine: Machine, state: State, argument: Argument, family: str, call: ir.Call) -> None:
    symbol, _ = split_pointer(argument.value)
    if family == SHARED_FAMILY:  # the last owner deletes the object
        resource = state.resources.get(symbol) if symbol else None
        if resource is None or symbol in state.escaped:
            return
        family = "any"
    minimum, maximum = get_interval(state, argument.value if symbol is None else symbol)
    if symbol is None or (minimum == maximum and minimum <= 0) or maximum < 0:
        return
    machine.emit("check_release", state, argument, family, call)
    machine.summary.handles_resources = machine.summary.has_side_effects = True
    symbol.is_kept = True
    state.effect_count += 1
    if machine.is_correlated(state) and not symbol.is_parameter and _drops_reference(machine.frame):
        state.escaped |= {symbol}  # a reference count, which the caller may know to be above one
    elif symbol.parent is None and symbol is argument.value:
        known = state.resources.get(symbol)
        is_memory = known.is_memory if known else family in machine.frame.definition.resolver.library.memory_families
        step = machine.create_step(
            call.syntax, f"{{}} is {'freed' if is_memory else 'closed'} here", argument.expression.syntax
        )
        state.set_resource(
            symbol,
            Resource(RELEASED, known.family if known else family, known.acquired if known else None, step, is_memory),
        )
    elif (root := symbol.root or symbol) in state.resources:
        state.escaped |= {root}


def get_lock_identity(value: Value) -> object:
    """The access path, which stays the same when a call makes the analysis load a pointer again."""
    if type(value) is Pointer:
        return get_lock_identity(value.base), _ANY_ELEMENT
    if type(value) is not Symbol:
        return value
    if value.parent is not None:
        return get_lock_identity(value.parent), value.key if type(value.key) is str else _ANY_ELEMENT
    return (get_lock_identity(value.loaded_from), "*") if value.loaded_from else value


def _is_element(identity: object) -> bool:
    return type(identity) is tuple and (identity[1] == _ANY_ELEMENT or _is_element(identity[0]))


def set_lock(machine: Machine, state: State, call: BoundCall, argument: Argument, *, is_held: bool) -> None:
    identity = get_lock_identity(argument.value)
    earlier = state.locks.get(identity)
    if _is_element(identity) or not (is_held or earlier):
        # Which lock this is cannot be told, so it may be any that the path holds.
        state.locks = {
            key: lock for key, lock in state.locks.items() if key != identity and (is_held or not lock.is_held)
        }
    machine.emit("check_lock", state, identity, call, is_acquired=is_held)
    machine.summary.uses_locks = True
    state.effect_count += 1
    syntax = (
        argument.expression.operand.syntax if type(argument.expression) is ir.AddressOf else argument.expression.syntax
    )
    step = machine.create_step(call.call.syntax, "{} is locked here" if is_held else "{} is unlocked here", syntax)
    state.locks = {
        **state.locks,
        identity: Lock(is_held, step, earlier.was_released if earlier else not is_held),
    }


def borrow(machine: Machine, state: State, container: Value, call: ir.Call) -> Symbol:
    """A pointer into `container`, or into the container that the iterator `container` points into."""
    region, _ = split_pointer(container)
    borrowed = machine.create_symbol(ANY_POINTER)
    if region is not None:
        is_iterator = (
            region.owner is not None
            and type(call.arguments[0].type) is LibraryType
            and not call.arguments[0].type.is_aggregate
        )
        borrowed.owner = region.owner if is_iterator else region
        borrowed.origin = (
            region.origin
            if is_iterator
            else machine.create_step(call.syntax, "a reference into {} is taken here", call.arguments[0].syntax)
        )
        if not call.name.startswith("iterator::") or is_iterator:
            state.set_resource(borrowed, Resource(BORROWED, "", borrowed.origin))
        content = get_content(state, region)
        if content.taints or call.name.endswith(("::c_str", "::data")):
            state.set_content(borrowed, Content(length=content.length, taints=content.taints, text=content.text))
    return borrowed


def invalidate_borrows(state: State, container: Symbol, status: str, step: Step, *, is_iterator: bool = False) -> None:
    """With `is_iterator`, `container` itself is invalidated too."""
    changed = {
        symbol: resource._replace(status=status, released=step)
        for symbol, resource in state.resources.items()
        if resource.status == BORROWED and (symbol.owner is container or (symbol is container and is_iterator))
    }
    if changed:
        state.resources = state.resources | changed


def _drops_reference(frame: Frame) -> bool:
    return frame.caller is not None and (
        bool(_REFERENCE_DROP.search(frame.definition.name)) or _drops_reference(frame.caller)
    )
