"""Regions and their cells: loading, storing, copying, and forgetting what unseen code may change."""

from collections.abc import Iterator

from tree_sitter import Node

from vulnscan.analysis import ir, types
from vulnscan.analysis.constraints import is_zero
from vulnscan.analysis.execution.machine import Machine
from vulnscan.analysis.state import OWNED, RELEASED, UNKNOWN_CONTENT, Content, State
from vulnscan.analysis.types import ArrayType, IntegerType, PointerType, Type
from vulnscan.analysis.values import ADDRESS, ANY_VALUE, WITNESSED, Integer, Symbol, Taint, Value, get_symbols


def get_location(machine: Machine, variable: ir.Variable) -> Symbol:
    location = machine.locations.get(variable)
    if location is None:
        storage = "global" if variable.is_global else "stack"
        location = machine.locations[variable] = machine.create_region(storage, variable.name, None)
        set_region_size(location, variable.type)
    return location


def set_region_size(region: Symbol, region_type: Type) -> None:
    region.size = region_type.size
    if region.size is None and type(region_type) is ArrayType and type(region_type.element) is not ArrayType:
        region.size, region.is_size_in_bytes = region_type.count, False


def get_child(machine: Machine, parent: Symbol, key: str | Integer, child_type: Type, syntax: Node) -> Symbol:
    """The field named `key`, or the element at the offset `key`."""
    if parent.children is None:
        parent.children = {}
    child = parent.children.get(key)
    if child is None:
        child = parent.children[key] = machine.create_symbol(ADDRESS)
        child.parent, child.root, child.key, child.is_private = parent, parent.root or parent, key, parent.is_private
        child.is_reached_from_global = parent.is_reached_from_global
        if type(child_type) is ArrayType:
            child.name = syntax
            set_region_size(child, child_type)
        if type(key) is not str and type(key) is not int:
            parent.has_symbolic_child = True
    return child


def get_content(state: State, region: Symbol) -> Content:
    """A region without content of its own inherits its parent's fill and taint."""
    content = state.contents.get(region)
    if content is not None:
        return content
    if region.parent is None:
        if region.text is not None:
            return Content(length=len(region.text.partition("\0")[0]) if region.size else None, text=region.text)
        return Content(taints=(region.taint,)) if region.taint else UNKNOWN_CONTENT
    outer = get_content(state, region.parent)
    if outer is UNKNOWN_CONTENT:
        return outer
    is_aliased = region.parent.view == "" or (
        outer.is_partial and type(region.key) is not int and type(region.key) is not str
    )
    return Content(None if is_aliased else outer.fill, taints=outer.taints, unchecked=outer.unchecked)


def load(machine: Machine, state: State, location: Symbol, value_type: Type, syntax: Node) -> Value:
    cells = state.memory if location.is_private else state.shared
    value = cells.get(location)
    if value is None:
        value = cells[location] = _create_initial_value(machine, state, location, value_type, syntax)
    elif type(value) is Symbol and value_type is types.UNSIGNED_CHAR and value.range[0] == types.CHAR.minimum:
        return machine.create_unknown(value_type)  # the cell was first accessed as a signed `char`
    return value


def _create_initial_value(machine: Machine, state: State, location: Symbol, value_type: Type, syntax: Node) -> Value:
    content = get_content(state, location)
    fill = content.fill if location.view != "" else None
    if type(fill) is Symbol and value_type is not types.UNKNOWN:
        return fill
    if fill == 0:
        if type(value_type) is not PointerType:
            return 0
        null = machine.create_null(syntax, "{} is still zero-initialized")
        null.is_speculative = max(state.opaque_time, state.doubt_time) > (location.root or location).time
        return null
    value = machine.create_unknown(value_type)
    value.is_reached_from_global = location.is_reached_from_global
    value.loaded_from, value.previous = location, state.forgotten.get(location)
    if type(value_type) is not IntegerType:
        (location.root or location).has_loaded_pointer = True
    if content.taints:
        taint = content.taints[0]
        if (
            type(value_type) is IntegerType and (taint.kind != "parameter" or value_type.size == 1)
        ) or taint.kind == "arguments":
            _set_taint(machine, value, taint, syntax)
    if content.unchecked:
        value.unchecked = content.unchecked
        machine.emit("check_uninitialized", state, value, syntax)
    return value


def _set_taint(machine: Machine, value: Symbol, taint: Taint, syntax: Node) -> None:
    if taint.kind == "arguments":  # each element of argv is a source of its own
        value.taint = Taint("environment", machine.create_step(syntax, "{} is a command-line argument"))
    else:
        value.taint, value.origin = taint, machine.create_step(syntax, "{} is read from the input")
        value.range = (value.range[0], value.range[1], WITNESSED)


def store(machine: Machine, state: State, location: Symbol, value: Value) -> None:
    state.effect_count += 1
    machine.stores.append(location)
    (location.root or location).is_written = True
    if location.is_private:
        machine.mark_bypassed(
            state.memory.get(location) or (get_content(state, location).fill if state.contents else None)
        )
        state.memory[location] = value
    else:
        state.shared[location] = value
        machine.summary.has_side_effects = True
    if type(value) is not int:
        for symbol in get_symbols(value):
            root = symbol.root or symbol
            root.is_kept = True
            # Unseen code can reach a local through the cell, even after the cell is forgotten.
            if root.storage == "stack" and root is not location.root and root not in state.escaped:
                state.escaped |= {root}


def iterate_descendants(region: Symbol) -> Iterator[Symbol]:
    """`region` and everything inside it."""
    pending = [region]
    while pending:
        current = pending.pop()
        yield current
        if current.children:
            pending += current.children.values()


def clear_region(state: State, region: Symbol) -> list[Value]:
    """Removes the cells inside `region`, and the content of its parts. Returns the values that were removed."""
    cells = state.get_cells(region)
    if not region.children:
        return [cells.pop(region)] if region in cells else []
    descendants = list(iterate_descendants(region))
    if stale := [part for part in descendants[1:] if part in state.contents]:
        state.contents = {part: content for part, content in state.contents.items() if part not in stale}
    return [cells.pop(part) for part in descendants if part in cells]


def escape(state: State, value: Value) -> None:
    """Unseen code may now keep or release `value`."""
    if type(value) is not int:
        for symbol in get_symbols(value):
            root = symbol.root or symbol
            root.is_kept = True
            if root in state.resources and root not in state.escaped and root.storage != "stack":
                state.escaped |= {root}


def escape_cells(state: State, region: Symbol) -> None:
    """Unseen code may now keep or release what `region` holds."""
    if region.is_private:
        for part in iterate_descendants(region):
            escape(state, state.memory.get(part, 0))


def havoc_region(machine: Machine, state: State, region: Symbol, *, keeps_taint: bool = True) -> None:
    """Unseen code may have written `region` and every private region that it points to."""
    pending, visited = [region], {region}
    while pending:
        current = pending.pop()
        (current.root or current).is_written = True
        if current.storage == "literal" or (
            not current.is_private and current not in state.contents and not state.shared
        ):
            continue
        content = get_content(state, current)
        if current.is_private:
            machine.stores.append(current)
        elif current in state.shared:
            state.forgotten = {**state.forgotten, current: state.shared[current]}
        machine.mark_bypassed(content.fill)
        for value in clear_region(state, current):
            machine.mark_bypassed(value)
            escape(state, value)
            for symbol in get_symbols(value):
                if symbol.is_private and symbol not in visited:
                    visited.add(symbol)
                    pending.append(symbol)
        taints = content.taints if keeps_taint else ()
        if content is not UNKNOWN_CONTENT and content != (
            cleared := Content(taints=taints) if taints else UNKNOWN_CONTENT
        ):
            state.set_content(current, cleared)


def havoc_shared_memory(machine: Machine, state: State) -> None:
    """Unseen code may have written anything that is not private."""
    machine.summary.has_side_effects = True
    shared, state.shared = state.shared, {}
    if shared:
        state.forgotten = state.forgotten | {location: value for location, value in shared.items() if value != 0}
        for location, value in shared.items() if state.resources else ():
            resource = state.resources.get(value) if type(value) is Symbol else None
            if resource and resource.status == RELEASED:
                state.shared[location] = value
            else:
                escape(state, value)
    for root in sorted(state.escaped, key=lambda symbol: symbol.time):
        if root.is_private:
            havoc_region(machine, state, root)
    if any(not region.is_private and (region.parent or region.storage) for region in state.contents):
        state.contents = {
            region: content
            for region, content in state.contents.items()
            if region.is_private or not (region.parent or region.storage)
        }


def copy_region(machine: Machine, state: State, target: Symbol, source: Symbol, syntax: Node) -> None:
    """Assigns a whole record."""
    if target is source:
        return
    content, cells = get_content(state, source), state.get_cells(source)
    clear_region(state, target)
    state.effect_count += 1
    machine.stores.append(target)
    (target.root or target).is_written = True
    machine.summary.has_side_effects |= not target.is_private
    state.set_content(
        target, Content(content.fill if target.is_private and source.view != "" else None, taints=content.taints)
    )
    pending = [(target, source)]
    while pending:
        to, origin = pending.pop()
        if origin in cells:
            store(machine, state, to, cells[origin])
        if origin in state.contents and origin is not source:
            state.set_content(to, state.contents[origin])
        for key, child in list((origin.children or {}).items()):
            if child is not target:
                copy = get_child(machine, to, key, types.UNKNOWN, syntax)
                copy.size, copy.name, copy.is_size_in_bytes = child.size, child.name, child.is_size_in_bytes
                pending.append((copy, child))


def create_uninitialized(machine: Machine, syntax: Node, message: str) -> Symbol:
    origin = machine.create_step(syntax, message)
    value = machine.create_symbol(ANY_VALUE)
    value.is_uninitialized = value.is_hazard = True
    value.origin = origin
    return value


def is_owned(state: State, symbol: Symbol) -> bool:
    """Whether the path holds `symbol` as a resource that it has to release."""
    resource = state.resources.get(symbol)
    if resource is None or resource.status != OWNED or symbol in state.escaped:
        return False
    minimum, maximum, _ = state.get_range(symbol)
    return not (is_zero(state, symbol) or maximum < 0 or minimum == maximum)


def find_reachable(state: State, roots: list[Value]) -> set[Symbol]:
    """The root regions that `roots`, shared memory and escaped regions lead to."""
    held: dict[Symbol, list[Value]] = {}
    for location, value in state.memory.items():
        if type(location) is Symbol and type(value) is not int:
            held.setdefault(location.root or location, []).append(value)
    pending: list[Value] = [*roots, *state.escaped]
    for location, value in state.shared.items():
        holder = state.resources.get(location.root or location)
        if holder is None or holder.status != RELEASED:
            pending.append(value)
    reachable: set[Symbol] = set()
    while pending:
        for symbol in get_symbols(pending.pop()):
            if (root := symbol.root or symbol) not in reachable:
                reachable.add(root)
                resource = state.resources.get(root)
                pending += held.get(root, ()) if resource is None or resource.status != RELEASED else ()
    return reachable
