"""Protective code that an edit deletes although no single operation is known to depend on it."""

from collections.abc import Container, Iterator, Mapping, Sequence

from vulnscan.rules.edits.alignment import Match
from vulnscan.rules.edits.classification import classify_guard
from vulnscan.rules.edits.losses import Loss
from vulnscan.rules.edits.profile import Guard, Profile, Use, add_parts, list_callees

_ACTIONS = ("lock", "unlock", "release", "retain", "zero", "terminate", "reset")


def find_vanished_guards(
    old: Profile, new: Profile, matches: Sequence[Match], explained: Container[object]
) -> Iterator[Loss]:
    """`explained` holds the spans of the guards that are already known to be lost, or to be still implied."""
    later = {earlier: match.use for match in matches for earlier in match.earlier}
    for guard in old.counts - new.counts:
        origin = old.guards[guard].origin
        assert origin
        if origin.span in explained or origin.callee or origin.role in ("enter", "case", "loop", "assert"):
            continue
        kind = (
            classify_guard(old, new, old.guards[guard])
            if guard.is_relation
            else guard.kind
            if guard.kind in _ACTIONS
            else None
        )
        names = add_parts({name.removeprefix("&") for name in guard.form.names}, old)
        use = next((use for use in new.uses if names & add_parts({use.base, *use.operand.names}, new)), None)
        use = use or (_find_surviving_use(guard, old, later) if guard.is_relation else None)
        if kind == "release" and (owner := _find_owner_release(guard.form.names[0], old, new)):
            yield Loss(kind, "removed", "direct", owner, origin)
        elif kind == "zero" and (store := _find_uninitialized_field(guard.form.names[0], new)):
            yield Loss(kind, "removed", "direct", store, origin)
        elif kind == "result-check" and use and list_callees(guard.form.names, old) & (new.ignored - old.ignored):
            yield Loss(kind, "removed", "direct", use, origin)
        elif kind and use:
            subjects = (add_parts(set(other.form.names), new) for other in new.counts - old.counts)
            is_replaced = any(names & other for other in subjects)
            yield Loss(kind, "replaced" if is_replaced else "removed", "none", use, origin)  # type: ignore[arg-type]


def _find_owner_release(name: str, old: Profile, new: Profile) -> Use | None:
    """The record that holds `name` is still released, and no new call can have released the field."""
    uses = (use for use in new.uses if use.kind == "release" and name.startswith(f"{use.base}."))
    return None if new.calls - old.calls else next(uses, None)


def _find_surviving_use(guard: Guard, old: Profile, later: Mapping[Use, Use]) -> Use | None:
    """The first operation after `guard`, unless the edit also deletes some of the code that it guarded."""
    guarded = [use for use in old.uses if guard in use.guards]
    return later[guarded[0]] if guarded and all(use in later for use in guarded) else None


def _find_uninitialized_field(name: str, profile: Profile) -> Use | None:
    """The store of a new block in the field `name`, if the function cannot write to that block."""
    uses = [use for use in profile.uses if use.kind in ("store", "write") and use.base.startswith(name)]
    is_unwritten = len(uses) == 1 and uses[0].kind == "store" and uses[0].base == name
    has_alias = any(name in source for sources in profile.sources.values() for source in sources)
    return uses[0] if is_unwritten and not has_alias and "." in name and name in profile.fresh else None
