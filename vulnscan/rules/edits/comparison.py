"""Finds the protections that the uses of one profile have lost since another."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import replace

from vulnscan.diagnostics.spans import Span
from vulnscan.rules.edits.alignment import Match, match_uses
from vulnscan.rules.edits.losses import Loss
from vulnscan.rules.edits.lost_actions import find_new_hazards, find_skipped_releases
from vulnscan.rules.edits.lost_guards import GuardComparison
from vulnscan.rules.edits.lost_proofs import find_dead_checks, find_lost_proofs
from vulnscan.rules.edits.new_uses import find_missing_protection
from vulnscan.rules.edits.profile import Origin, Profile
from vulnscan.rules.edits.vanished import find_vanished_guards

# The most harmful first.
_USE_ORDER = (
    "uninitialized", "write", "index", "read", "dereference", "divisor", "allocation", "format", "loop", "arithmetic",
    "store", "argument", "release", "exit",
)  # fmt: skip
_LINK_ORDER = ("direct", "derived", "following", "none")
_MAX_ADDED_CODE_COUNT = 4


def compare_profiles(old: Profile, new: Profile, old_lines: Mapping[int, int]) -> list[Loss]:
    """One loss for each guard, at its most harmful use. `old_lines` maps the unchanged lines of `new`."""
    if not (old.is_complete and new.is_complete):
        return []
    comparison = GuardComparison(old, new)
    all_matches = match_uses(old.uses, new.uses, old_lines)
    matches = [match for match in all_matches if match.earlier]
    found = [loss for match in matches for loss in comparison.find_losses(match)]
    found = [loss for loss in found if not _is_noise(loss, comparison.needless)]
    explained = {loss.use for loss in found if loss.is_certain}
    found += [
        loss for match in matches if match.use not in explained for loss in find_lost_proofs(old, new, match, old_lines)
    ]
    found += [*find_new_hazards(old, new), *find_dead_checks(old, new), *find_skipped_releases(old, new)]
    found += [
        loss for match in all_matches for loss in find_missing_protection(old, new, match.use, is_new=not match.earlier)
    ]
    lost_spans = {loss.origin.span for loss in found if loss.origin and loss.kind != "call"}
    explained_spans = comparison.implied | comparison.needless | lost_spans
    found += find_vanished_guards(old, new, matches, explained_spans)
    if _is_rewrite(old, new):
        found = [replace(loss, is_in_rewrite=loss.kind != "leak") for loss in found]
    losses: dict[object, Loss] = {}
    for loss in sorted(found, key=rank_loss):
        losses.setdefault((loss.kind, loss.origin.span if loss.origin else loss.use.base), loss)
    origins = _list_origins_of_deleted_uses(old, matches) if losses else ()
    return [replace(loss, keeps_guarded_code=loss.origin not in origins) for loss in losses.values()]


def _list_origins_of_deleted_uses(old: Profile, matches: Iterable[Match]) -> set[Origin | None]:
    """A return, a reset, a release or an unlock is often part of the protection itself."""
    kept = {use for match in matches if not match.is_copy for use in match.earlier}
    deleted = (use for use in old.uses if use not in kept and use.kind not in ("exit", "store", "release"))
    return {guard.origin for use in deleted if "unlock" not in use.base.lower() for guard in use.guards}


def _is_noise(loss: Loss, needless: Container[Span]) -> bool:
    """Merged or reordered returns change what precedes each of them."""
    is_reordered = loss.use.kind == "exit" and loss.status in ("bypassed", "moved")
    is_needless = loss.origin is not None and loss.origin.span in needless
    return (is_reordered and loss.link != "direct") or (is_needless and loss.link == "following")


def _is_rewrite(old: Profile, new: Profile) -> bool:
    """Many new checks and calls can protect the code in ways that the comparison does not recognize."""
    origins = (new.guards[guard].origin for guard in new.counts - old.counts if guard.kind != "assign")
    return bool(old.uses) and len({origin.span.line for origin in origins if origin}) > _MAX_ADDED_CODE_COUNT


def rank_loss(loss: Loss) -> tuple[bool, bool, int, int]:
    return not loss.is_certain, loss.is_copy, _LINK_ORDER.index(loss.link), _USE_ORDER.index(loss.use.kind)
