"""Operations that an edit adds without the protection that they need."""

import re
from collections.abc import Iterator

from vulnscan.rules.edits.losses import Loss
from vulnscan.rules.edits.profile import Profile, Use, add_sources

_STRING_LENGTH = re.compile(r"str(?:len|c?spn)\(")


def find_missing_protection(old: Profile, new: Profile, use: Use, *, is_new: bool) -> Iterator[Loss]:
    if use.kind == "dereference" and "non-null" not in use.proofs and not use.callee:
        callees = {source.partition("(")[0] for source in new.sources.get(use.base, [use.base])}
        if callees & (new.nullable if is_new else new.nullable & old.calls - old.nullable):
            yield Loss("null-result", "missing" if is_new else "changed", "direct", use, None)
    if is_new and use.kind == "write" and ((use.capacity or 0) > 1 or use.is_input_sized) and "upper" not in use.proofs:
        subjects = add_sources(set(use.operand.names), new)
        checked = {name for guard in use.guards if guard.origin and guard.kind == "<=" for name in guard.form.names}
        is_checked = (
            set(use.operand.names) <= checked
            if use.is_input_sized
            else not subjects.isdisjoint(add_sources(checked, new))
        )
        if subjects and not is_checked:
            is_length = use.is_input_sized or "bounded" not in use.proofs or any(map(_STRING_LENGTH.match, subjects))
            yield Loss("buffer-size", "missing", "direct" if is_length else "derived", use, None)
    if is_new and use.kind == "index" and not use.callee and (use.capacity or 0) > 1 and "upper" not in use.proofs:
        counters = {name for name in use.operand.names if new.sources.get(name) == set()}  # assigned only constants
        is_unbounded = counters and not any(
            counters.intersection(guard.form.names) for guard in use.guards if guard.origin and guard.is_relation
        )
        if is_unbounded and any(
            other.kind == "store" and other.base == f"{use.base}[{use.operand}]" for other in new.uses
        ):
            yield Loss("buffer-size", "missing", "direct", use, None)
    if use.kind == "format" and use.base == "vsprintf" and "vsnprintf" in old.calls - new.calls:
        yield Loss("size-limit", "changed", "direct", use, None)  # its model has no size, so it is no `write`
