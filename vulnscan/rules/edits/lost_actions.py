"""Protections that are not conditions: locks, releases, references, initializations and terminators."""

import re
from collections.abc import Iterator

from vulnscan.rules.edits.alignment import Match
from vulnscan.rules.edits.guard_tracker import DANGLING
from vulnscan.rules.edits.losses import Link, Loss, Status
from vulnscan.rules.edits.profile import Form, Guard, Profile, Use, list_callees

_STRING_CONSTRUCTOR = re.compile(r"(?i)strn?dup|printf")
_UNTERMINATED_WRITERS = frozenset({"strncpy", "wcsncpy", "memcpy", "memmove", "read", "recv", "fread", "readlink"})


def find_lost_action(old: Profile, new: Profile, guard: Guard, match: Match) -> Iterator[Loss]:
    """`guard` preceded the earlier versions of the use, and does not precede this one."""
    use, name = match.use, guard.form.names[0]
    if match.is_copy or not (link := _find_link(new, guard, name, use)):
        return
    if guard.kind == "release" and _is_released_unless_null(name, new, use):
        return
    status: Status = "removed"
    earlier = frozenset.union(*(use.guards for use in match.earlier))
    added = [other for other in use.guards - earlier if other.origin and not other.is_relation]
    if guard.kind == "terminate":
        added = [other for other in added if other.detail not in _UNTERMINATED_WRITERS]
    if guard.kind == "terminate" and any(map(_STRING_CONSTRUCTOR.search, list_callees([name], new))):
        status = "implied"
    elif any(_overlaps(name, other.form.names[0]) for other in added):
        status = "replaced"
    elif (kept := new.guards.get(guard)) and kept.origin and old.counts[guard] <= new.counts[guard]:
        status = "moved" if kept.origin.span.line > use.span.line else "bypassed"
    yield Loss(guard.kind, status, link, use, guard.origin)  # type: ignore[arg-type]


def _is_released_unless_null(name: str, profile: Profile, use: Use) -> bool:
    """Whether `if (name) free(name);` precedes `use`."""
    null_check = Guard("!=", Form.from_name(name))
    return any(
        {guard for guard in other.guards - use.guards if guard.is_relation and guard.origin} == {null_check}
        for other in profile.uses
        if other.kind == "release" and other.base == name and other.span.line <= use.span.line
    )


def _find_link(new: Profile, guard: Guard, name: str, use: Use) -> Link | None:
    is_operand = name in use.operand.names
    is_used = is_operand or use.base == name
    match guard.kind:
        case "lock" if use.kind in ("store", "index", "read", "write"):
            is_global = use.kind == "store" and use.base.isidentifier() and name.isidentifier()
            return "direct" if is_global or _get_root(use.base) == _get_root(name) else "following"
        case "release" if use.kind == "exit" and _is_mentioned(_get_root(name), new):
            return "direct" if _is_owner_released(name, use) or _is_acquired(name, use) else "following"
        case "release" if use.kind == "release" and name.startswith(f"{use.base}."):
            return "direct"
        case "release" if use.kind == "store" and use.base == name:
            return "direct"
        case "retain" if is_operand and use.kind in ("store", "exit", "argument"):
            return "direct"
        case "zero" if (
            is_operand and use.kind != "release" and not name.startswith("&") and "initialized" not in use.proofs
        ):
            return "direct" if name in new.fresh else "derived"
        case "terminate" if is_used and use.kind in ("argument", "store", "exit") and not _is_zeroed(name, use):
            return "direct"
        case "terminate" if use.kind == "exit" and _is_mentioned(name, new) and not _is_zeroed(name, use):
            return "derived"
        case "assign" if not _is_zeroed(name, use):
            return _find_assignment_link(new, name, use)
        case "call" if is_used and use.kind not in ("dereference", "release"):
            return "derived"
    return None


def _find_assignment_link(new: Profile, name: str, use: Use) -> Link | None:
    root = _get_root(name)
    if root == name:
        return "derived" if f"&{name}" in use.operand.names else None
    if (
        use.kind in ("exit", "argument", "store")
        and root in use.operand.names
        and root in new.fresh
        and not ("[" in name and _is_array_assigned(name, new))
    ):
        return None if "initialized" in use.proofs else "direct"
    return "following" if use.kind == "exit" and _is_mentioned(root, new) else None


def find_new_hazards(old: Profile, new: Profile) -> Iterator[Loss]:
    """A pointer that is left dangling, or a lock that is left held, at an exit."""
    for (hazard, name), use in new.hazards.items():
        action = "reset" if hazard == DANGLING else "unlock"
        is_local = _get_root(name) == name and not any(use.kind == "store" and use.base == name for use in old.uses)
        if (hazard, name) in old.hazards or (action == "reset" and is_local):
            continue
        if guard := old.guards.get(Guard(action, Form.from_name(name))):  # type: ignore[arg-type]
            is_kept = old.counts[guard] <= new.counts[guard]
            yield Loss(action, "bypassed" if is_kept else "removed", "direct", use, guard.origin)  # type: ignore[arg-type]
        elif (
            action == "reset"
            and (guard := old.guards.get(Guard("assign", Form.from_name(name))))
            and guard not in new.guards
        ):
            yield Loss("reset", "removed", "direct", use, guard.origin)
        elif _is_mentioned(_get_root(name), old):
            yield Loss(action, "changed", "derived", use, None)  # type: ignore[arg-type]


def find_skipped_releases(old: Profile, new: Profile) -> Iterator[Loss]:
    """An exit that keeps a local resource which every earlier exit released."""
    for guard in old.guards.values():
        if guard.kind != "release" or not guard.form.names[0].isidentifier() or guard not in new.guards:
            continue
        old_exits, new_exits = (_list_owning_exits(guard.form, profile) for profile in (old, new))
        old_callees, new_callees = (list_callees(guard.form.names, profile) for profile in (old, new))
        if old_exits and new_callees <= old_callees and all(guard in use.guards for use in old_exits):
            leaks = (use for use in new_exits if guard not in use.guards and guard.form != use.operand)
            yield from (Loss("leak", "missing", "direct", use, None) for use in leaks)


def _list_owning_exits(resource: Form, profile: Profile) -> list[Use]:
    """The exits at which the variable has been assigned and tested."""
    tests = [Guard("!=", resource), Guard("<=", resource.scale(-1))]
    exits = (use for use in profile.uses if use.kind == "exit" and Guard("assign", resource) in use.guards)
    return [use for use in exits if not use.guards.isdisjoint(tests)]


def _get_root(name: str) -> str:
    return name.partition(".")[0].partition("[")[0]


def _overlaps(first: str, second: str) -> bool:
    """Whether the names are equal, or one is part of the other."""
    shorter, longer = sorted((first, second), key=len)
    return longer == shorter or longer.startswith((f"{shorter}.", f"{shorter}["))


def _is_mentioned(name: str, profile: Profile) -> bool:
    return any(_overlaps(name, guard.form.names[0]) for guard in profile.guards)


def _is_array_assigned(element: str, profile: Profile) -> bool:
    array = element.partition("[")[0]
    return any(guard.form.names[0].partition("[")[0] == array for guard in profile.guards)


def _is_zeroed(name: str, use: Use) -> bool:
    return any(guard.kind == "zero" and _overlaps(name, guard.form.names[0]) for guard in use.guards)


def _is_owner_released(name: str, use: Use) -> bool:
    return any(guard.kind == "release" and name.startswith(f"{guard.form.names[0]}.") for guard in use.guards)


def _is_acquired(name: str, use: Use) -> bool:
    return any(Guard(kind, Form.from_name(name)) in use.guards for kind in ("assign", "retain"))
