"""String lengths, termination and taint."""

from tree_sitter import Node

from vulnscan.analysis import types
from vulnscan.analysis.constraints import assume_at_most, find_maximum, get_interval, is_at_most, is_nonzero, is_zero
from vulnscan.analysis.execution.machine import Machine
from vulnscan.analysis.execution.memory import clear_region, escape, get_child, get_content
from vulnscan.analysis.state import Content, State
from vulnscan.analysis.values import (
    MAX_LENGTH,
    UPPER_WITNESSED,
    WITNESSED,
    Integer,
    Step,
    Symbol,
    Taint,
    Value,
    add,
    divide_exactly,
    get_taint,
    split_pointer,
    subtract,
)

ANY_SINK = "any"
_MAX_TRACED_COPIES = 3


def has_open_quote(text: str) -> bool:
    return text.count("'") % 2 == 1


def is_unwritten(content: Content) -> bool:
    """Whether every byte is still uninitialized."""
    return type(content.fill) is Symbol and not content.is_partial


def get_taints(state: State, pointer: Value) -> tuple[Taint, ...]:
    region, _ = split_pointer(pointer)
    return get_content(state, region).taints if region else ()


def get_constant_text(state: State, pointer: Value) -> str | None:
    return get_content(state, pointer).text if type(pointer) is Symbol else None


def mark_validated(state: State, taints: tuple[Taint, ...], sink: str = ANY_SINK) -> None:
    for taint in taints:
        state.add_fact(taint.source, sink)


def is_validated(state: State, taint: Taint, sink: str) -> bool:
    return (taint.source, ANY_SINK) in state.facts or (taint.source, sink) in state.facts


def create_length(machine: Machine, state: State, limit: Value | None, taints: tuple[Taint, ...]) -> Symbol:
    """A length of at most `limit`. Input can have any length."""
    flags = WITNESSED if taints else 0
    length = machine.create_symbol((0, MAX_LENGTH, flags))
    length.taint = taints[0] if taints else None
    if limit is not None and get_interval(state, limit)[1] >= 0:
        assume_at_most(state, length, limit, flags & UPPER_WITNESSED)
    return length


def get_length(machine: Machine, state: State, pointer: Value, syntax: Node, unit: int = 1) -> Integer:
    """The length of the string at `pointer`, or of the container. An unknown one becomes a symbol."""
    region, offset = split_pointer(pointer)
    start = divide_exactly(offset, unit)
    if region is None or start is None:
        return create_length(machine, state, None, ())
    content = get_content(state, region)
    if start != 0:
        if content.length is not None and is_at_most(state, start, content.length):
            return subtract(content.length, start)
        holder = get_child(machine, region, offset, types.UNKNOWN, syntax)
        content = get_content(state, holder)
    else:
        holder = region
    if content.length is not None:
        return content.length
    if content.fill == 0 and not content.is_partial and holder is region and not region.children:
        return 0
    capacity = None if region.size is None or region.is_size_presumed else divide_exactly(region.size, unit)
    length = create_length(
        machine, state, None if capacity is None else add(subtract(capacity, start), -1), content.taints
    )
    state.set_content(holder, content._replace(length=length))
    return length


def overwrite(machine: Machine, state: State, pointer: Value, content: Content) -> None:
    """Replaces the content of the region that `pointer` points into."""
    region, _ = split_pointer(pointer)
    if region is not None:
        state.effect_count += 1
        machine.stores.append(region)
        (region.root or region).is_written = True
        machine.summary.has_side_effects |= not region.is_private
        machine.mark_bypassed(get_content(state, region).fill)
        for value in clear_region(state, region):
            machine.mark_bypassed(value)
            escape(state, value)
        state.set_content(region, content)


def store_element(
    machine: Machine, state: State, region: Symbol, offset: Integer, value: Value, unit: int, syntax: Node
) -> None:
    """Updates the content of `region` for a store at `offset`, and forgets the elements that may be the same one."""
    if type(offset) is not int or region.has_symbolic_child:
        _forget_aliased_elements(state, region, offset)
    content = get_content(state, region)
    index = divide_exactly(offset, unit) if unit <= types.WIDE_CHAR.size else None
    is_terminator = index is not None and is_zero(state, value)
    is_tracked = content.fill is not None or content.length is not None or content.unterminated
    if not (is_tracked or is_terminator or get_taint(value)):
        return
    length, unterminated, taints = None, None, content.taints
    if index is not None and is_terminator:
        length = _truncate(machine, state, content, index)
        if type(region.size) is int and region.is_size_in_bytes and type(length) is Symbol and length is not index:
            assume_at_most(state, length, region.size // unit - 1, state.get_range(length)[2] & UPPER_WITNESSED)
    elif index is not None and is_nonzero(state, value):
        if content.length is not None and is_at_most(state, add(index, 1), content.length):
            length = content.length
        unterminated = content.unterminated
        if unit == 1 and (is_unwritten(content) or _fills_last_character(state, region, offset)):
            unterminated = machine.create_step(syntax, "{} is written without a terminator")
    if unit == 1 and (taint := get_taint(value)) and taint not in taints:
        taints = (*taints, taint)
    fill = content.fill if type(offset) is int else None
    state.set_content(region, Content(fill, True, length, taints, unterminated))


def _forget_aliased_elements(state: State, region: Symbol, offset: Integer) -> None:
    """Two offsets are known to differ only if both are constants."""
    cells = state.get_cells(region)
    if type(offset) is not int and region in cells:
        escape(state, cells.pop(region))
    for key, child in (region.children or {}).items():
        if type(key) is not str and key != offset and (type(key) is not int or type(offset) is not int):
            for removed in clear_region(state, child):
                escape(state, removed)


def _fills_last_character(state: State, region: Symbol, offset: Integer) -> bool:
    """As in `char tag[2] = {'a', 'b'}`."""
    if type(offset) is not int or region.size != offset + 1 or len(region.children or ()) != offset:
        return False
    earlier = [region, *(child for key, child in (region.children or {}).items() if key != offset)]
    return all(type(value := state.memory.get(cell)) is int and value for cell in earlier)


def _truncate(machine: Machine, state: State, content: Content, index: Integer) -> Integer:
    previous = content.length
    if previous is not None and is_at_most(state, previous, index):
        return previous
    has_nonzero_fill = type(content.fill) is int and content.fill != 0
    if index == 0 or has_nonzero_fill or (previous is not None and is_at_most(state, index, previous)):
        return index
    length = create_length(machine, state, index, content.taints)
    if previous is not None:
        assume_at_most(state, length, previous)
    return length


def copy_bytes(
    machine: Machine, state: State, target: Value, source: Value | None, count: Integer, unit: int, step: Step
) -> Content:
    """The content after `count` characters are copied. No `source` means raw input."""
    region, offset = split_pointer(target)
    if region is None:
        return Content()
    before = get_content(state, region)
    taints = merge_taints(
        before.taints if offset != 0 else (),
        get_taints(state, source) if source is not None else (),
        step,
        is_embedded=offset != 0,
    )
    start = divide_exactly(offset, unit)
    lacks_terminator = source is None
    origin = split_pointer(source)[0] if source is not None else None
    if origin is not None and source is not None and start is not None:
        origin_content = get_content(state, origin)
        if origin_content.length is not None or origin_content.taints:
            length = get_length(machine, state, source, step.syntax, unit)
            excess = find_maximum(state, subtract(length, count))
            if excess.value < 0:
                return Content(
                    length=add(start, length), taints=taints, text=origin_content.text if start == 0 else None
                )
            lacks_terminator = excess.is_attainable or is_at_most(state, count, length)
        elif origin.size is not None and type(origin.key) is str and origin.size == count:
            lacks_terminator = not origin.is_private  # a fixed-width field
    was_unterminated = is_unwritten(before) or before.unterminated is not None
    is_filled = region.size is not None and not region.is_size_presumed and add(offset, count, unit) == region.size
    return Content(taints=taints, unterminated=step if lacks_terminator and (was_unterminated or is_filled) else None)


def merge_taints(
    existing: tuple[Taint, ...], added: tuple[Taint, ...], step: Step, *, is_embedded: bool
) -> tuple[Taint, ...]:
    sources = {taint.source for taint in existing}
    return existing + tuple(
        copy_taint(taint, step, is_embedded=is_embedded) for taint in added if taint.source not in sources
    )


def copy_taint(taint: Taint, step: Step, *, is_embedded: bool, is_quoted: bool = False) -> Taint:
    """The taint of the copy that `step` makes."""
    return taint._replace(
        copies=(*taint.copies, step)[-_MAX_TRACED_COPIES:],
        is_embedded=taint.is_embedded or is_embedded,
        is_quoted=taint.is_quoted or is_quoted,
    )
