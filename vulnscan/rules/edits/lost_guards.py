"""Guards that held at the earlier version of a use, and that nothing implies at its new version."""

from collections.abc import Iterator
from functools import cache

from vulnscan.diagnostics.spans import Span
from vulnscan.rules.edits.alignment import Match
from vulnscan.rules.edits.classification import LENGTH_NAME, classify_guard, find_status
from vulnscan.rules.edits.implication import is_implied
from vulnscan.rules.edits.losses import Link, Loss, LossKind
from vulnscan.rules.edits.lost_actions import find_lost_action
from vulnscan.rules.edits.profile import ACCESSES, Guard, Profile, Use, add_parts, add_sources, list_callees


class GuardComparison:
    def __init__(self, old: Profile, new: Profile) -> None:
        self._old, self._new = old, new
        self.implied: set[Span] = set()  # the checks that still hold at some use
        self.needless: set[Span] = set()  # those that some use is safe without
        self._newly_ignored = new.ignored - old.ignored
        self._is_implied = cache(lambda goal, premises: is_implied(goal, premises, new.ranges))

    def find_losses(self, match: Match) -> Iterator[Loss]:
        required = frozenset.intersection(*(earlier.guards for earlier in match.earlier))
        premises = _remove_weakened(match.use.guards, required)
        lost = sorted(required - premises, key=lambda guard: (guard.kind, guard.form, guard.detail))
        for guard in lost:
            # A callee that is still called has losses of its own.
            if not guard.origin or (guard.origin.callee in self._new.calls and not match.use.callee):
                continue
            if not guard.is_relation:
                yield from find_lost_action(self._old, self._new, guard, match)
                continue
            kind = classify_guard(self._old, self._new, guard)
            link = kind and self._find_link(guard, kind, match.use)
            if (
                kind
                and (link or match.use.kind == "exit")
                and self._is_implied(guard, premises | self._get_definitions(required))
            ):
                self.implied.add(guard.origin.span)
            elif kind and link:
                status = find_status(self._old, self._new, guard, match.use, required)
                was_proven = (
                    all("upper" in earlier.proofs for earlier in match.earlier) and "upper" not in match.use.proofs
                )
                yield Loss(kind, status, link, match.use, guard.origin, match.is_copy, was_proven)

    def _get_definitions(self, required: frozenset[Guard]) -> frozenset[Guard]:
        """The values of the variables that the edit removes."""
        return frozenset(
            guard
            for guard in required
            if not guard.origin
            and guard.kind == "=="
            and any(name in self._old.sources and name not in self._new.sources for name in guard.form.names)
        )

    def _find_link(self, guard: Guard, kind: LossKind, use: Use) -> Link | None:
        """None if `guard` has nothing to do with `use`, or if `use` is safe without it."""
        assert guard.origin
        names, operands = set(guard.form.names), set(use.operand.names)
        if kind == "null-check":
            if "non-null" in use.proofs or use.kind == "release":
                self.needless.update([guard.origin.span] if names & {use.base, *operands} else ())
                return None
            if use.kind == "dereference":
                return "direct" if use.base in names else None
            return "direct" if names & operands and use.kind in ("argument", "store", "exit") else None
        if _is_safe(use):
            self.needless.update([guard.origin.span] if names & operands else ())
            return None
        if guard.origin.role in ("enter", "case") and use.kind not in (*ACCESSES, "divisor"):
            return None
        if kind == "result-check" and use.kind in ACCESSES and list_callees(names, self._old) & self._newly_ignored:
            return "direct"
        operands |= {use.base} if use.kind in ACCESSES else set()
        if shared := names & add_parts(operands, self._new):
            is_lower_bound = all(coefficient < 0 for name, coefficient in guard.form.terms if name in shared)
            is_moot = guard.kind == "<=" and len(names) == 1 and ("lower" if is_lower_bound else "upper") in use.proofs
            return None if is_moot else "direct"
        if use.kind == "release":
            return None
        if use.kind == "exit" and use.base.startswith("-"):
            return None  # a failure, after which the caller relies on nothing
        if use.kind == "exit":
            return "derived" if any(_is_stored(name, self._new) for name in names) else "following"
        operands |= {use.base} if use.kind == "dereference" and kind == "result-check" else set()
        subjects = add_sources(names, self._old)
        if subjects & (add_sources(operands, self._new) | _list_limits(operands, use)):
            return "derived"
        is_length_check = guard.kind != "!=" and any(map(LENGTH_NAME.search, names))
        return "following" if use.kind in ACCESSES and is_length_check else None


def _remove_weakened(guards: frozenset[Guard], required: frozenset[Guard]) -> frozenset[Guard]:
    suspects = [
        guard for guard in guards if guard.wrapping_operator or (guard.origin and guard.origin.role == "assert")
    ]
    if not suspects:
        return guards
    earlier = {guard: guard for guard in required if guard.is_relation}
    return guards.difference(guard for guard in suspects if not _is_as_strong(guard, earlier.get(guard)))


def _is_as_strong(guard: Guard, earlier: Guard | None) -> bool:
    """A check is weaker than its relation says if it can wrap around, or if it has become an assertion."""
    roles = [origin and origin.role for origin in (guard.origin, earlier and earlier.origin)]
    if roles == ["assert", "reject"]:
        return False
    was_wrapping = earlier is not None and bool(earlier.wrapping_operator)
    # Moving a term to the other side is the usual repair of a sum that can wrap.
    return not guard.wrapping_operator or (
        was_wrapping and guard.wrapping_operator in ("-", earlier and earlier.wrapping_operator)
    )


def _is_safe(use: Use) -> bool:
    if use.kind in ACCESSES:
        return {"upper", "lower"} <= use.proofs
    if use.kind == "allocation":
        return {"small", "lower"} <= use.proofs
    return "nonzero" in use.proofs


def _list_limits(operands: set[str], use: Use) -> set[str]:
    """The names that `operands` are compared with, such as the limit of a loop counter."""
    comparisons = (guard.form.names for guard in use.guards if guard.kind == "<=")
    return {name for names in comparisons if operands.intersection(names) for name in names}


def _is_stored(name: str, profile: Profile) -> bool:
    """Whether the function leaves the value where its caller finds it."""
    return any(
        ("." in target or "[" in target) and (target == name or name in sources)
        for target, sources in profile.sources.items()
    )
