"""The messages for an access outside its buffer."""

from vulnscan.analysis import ir
from vulnscan.analysis.candidates import Reporter
from vulnscan.analysis.constraints import find_maximum
from vulnscan.analysis.events import Access
from vulnscan.analysis.state import State
from vulnscan.analysis.types import CHAR, get_pointee
from vulnscan.analysis.values import Integer, Symbol, add
from vulnscan.rules.evidence import find_subject, get_call_name, is_unbounded


def describe_underrun(reporter: Reporter, access: Access, region: Symbol, offset: int) -> str:
    index = "a negative index" if is_unbounded(-offset) else f"index {offset // _get_element_size(access, region)}"
    target = _describe_region(reporter, access, region)
    return f"{_describe_operation(reporter, access)} at {index}, before the start of {target}"


def describe_overrun(
    reporter: Reporter, state: State, access: Access, region: Symbol, offset: Integer, size: Integer, excess: int
) -> str:
    """`excess` is the largest distance by which the access passes the end of `region`."""
    operation, target = _describe_operation(reporter, access), _describe_region(reporter, access, region)
    if type(region.size) is not int:
        is_measurable = region.is_size_in_bytes and not is_unbounded(excess)
        amount = f" up to {_format_count(excess, 'byte')}" if is_measurable else ""
        return f"{operation}{amount} past the end of {target}{_describe_source(reporter, access, add(offset, size))}"
    if access.call is None:
        unit = _get_element_size(access, region)
        index = _describe_index(state, offset, unit) + _describe_source(reporter, access, offset)
        return f"{operation} at {index}, and {target} holds {_format_count(region.size // unit, 'element')}"
    amount = _describe_amount(offset, size, region.size + excess) + _describe_source(reporter, access, size)
    start = f" at offset {offset}" if type(offset) is int and offset else ""
    preposition = "into" if access.is_write else "from"
    return f"{operation} {amount} {preposition} {target}{start}, which holds {region.size}"


def _get_element_size(access: Access, region: Symbol) -> int:
    if access.call or not region.is_size_in_bytes:
        return 1
    return (get_pointee(access.operand.type) or CHAR).size or 1


def _format_count(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def _describe_index(state: State, offset: Integer, unit: int) -> str:
    highest = find_maximum(state, offset).value
    if is_unbounded(highest):
        return "an index without an upper bound"
    return f"index {highest // unit}" if type(offset) is int else f"an index of up to {highest // unit}"


def _describe_amount(offset: Integer, size: Integer, end: int) -> str:
    total = end - offset if type(offset) is int else end
    if is_unbounded(total):
        return "any number of bytes"
    amount = _format_count(total, "byte")
    return amount if type(size) is int and type(offset) is int else f"up to {amount}"


def _describe_operation(reporter: Reporter, access: Access) -> str:
    actor = get_call_name(access.call) if access.call else reporter.quote(access.syntax)
    return f"{actor} writes" if access.is_write else f"{actor} reads"


def _describe_region(reporter: Reporter, access: Access, region: Symbol) -> str:
    if isinstance(region.name, str) and region.storage != "literal":
        return f"`{region.name}`"
    operand = access.operand
    while type(operand) is ir.Offset or type(operand) is ir.Convert:
        operand = operand.pointer if type(operand) is ir.Offset else operand.operand
    return reporter.quote(operand.syntax)


def _describe_source(reporter: Reporter, access: Access, amount: Integer) -> str:
    subject = find_subject(amount)
    source = subject and subject.taint and (subject.origin or subject.taint.source)
    parts = [reporter.quote(access.size_operand.syntax)] if access.size_operand and subject else []
    parts += [f"from the input at {reporter.describe_step(source)}"] if source else []
    return f" ({', '.join(parts)})" if parts else ""
