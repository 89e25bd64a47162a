"""The protections that a change takes away, in the functions that it edits and in those that it affects."""

import re
from dataclasses import dataclass, field, replace

from vulnscan.diagnostics.skips import Skip
from vulnscan.pipeline.affected_functions import FunctionUsers
from vulnscan.pipeline.changes import Changes
from vulnscan.rules.edits.alignment import IDENTIFIER
from vulnscan.rules.edits.change_size import MAX_SOLE_CHANGE_SIZE, count_added_statements, mark_in_large_change
from vulnscan.rules.edits.comparer import EditComparer
from vulnscan.rules.edits.comparison import rank_loss
from vulnscan.rules.edits.evidence import EditEvidence
from vulnscan.rules.edits.losses import Loss
from vulnscan.syntax.pairing import FunctionVersion
from vulnscan.syntax.units import Function

# These keep a hook within seconds.
_MAX_AFFECTED_COUNT = 60
_MAX_CALLER_COUNT = 6
_MIN_DISTINCTIVE_LENGTH = 5
_COMPARISON_START = re.compile(r"(?:\w|->|\.)++[<>]=?")
_LIMIT_REASON = "uses a changed declaration, but is over the limit on such functions; only the flaw rules check it"

type VersionPair = tuple[FunctionVersion, FunctionVersion]


@dataclass(frozen=True, slots=True)
class ChangeEvidence:
    by_pair: dict[tuple[Function | None, Function], EditEvidence] = field(default_factory=dict)
    affected: list[VersionPair] = field(default_factory=list)  # unedited functions that lose a protection
    skipped: list[Skip] = field(default_factory=list)

    def merge(self, other: "ChangeEvidence") -> None:
        self.by_pair.update(other.by_pair)
        self.affected.extend(other.affected)
        self.skipped.extend(other.skipped)


def collect_evidence(
    changes: Changes, declared_names: set[str], users: FunctionUsers, comparer: EditComparer
) -> ChangeEvidence:
    """Every version in `changes.origins[0]` must be of the revision that `comparer` takes as the old one."""
    evidence, collector = ChangeEvidence(), _Collector(changes, users, comparer)
    for before, after in collector.edited:
        evidence.by_pair[before.function, after.function] = collector.compare(before, after)
    for after in (after for before, after in changes.pairs if before is None):
        evidence.by_pair[None, after.function] = comparer.compare(None, after.function)
    names = declared_names | {
        after.function.short_name
        for before, after in collector.edited
        if comparer.starts_returning_null(before.function, after.function)
    }
    affected = [
        pair for pair in collector.find_users(names) if (pair[0].function, pair[1].function) not in evidence.by_pair
    ]
    for before, after in affected[:_MAX_AFFECTED_COUNT]:
        found = collector.compare(before, after)
        if found.is_certain:
            evidence.by_pair[before.function, after.function] = found
            evidence.affected.append((before, after))
    for _, after in affected[_MAX_AFFECTED_COUNT:]:
        evidence.skipped.append(
            Skip(after.file.path, _LIMIT_REASON, after.function.start_line, after.function.end_line)
        )
    return evidence


class _Collector:
    def __init__(self, changes: Changes, users: FunctionUsers, comparer: EditComparer) -> None:
        self._changes, self._users, self._comparer = changes, users, comparer
        self._origins = changes.origins[0]
        self._change_size = sum(count_added_statements(*pair) for pair in changes.pairs)
        self.edited = [
            (before, after) for before, after in changes.pairs if before and self._origins.get(after.function) is before
        ]

    def compare(self, before: FunctionVersion, after: FunctionVersion) -> EditEvidence:
        evidence = self._comparer.compare(before.function, after.function)
        losses = sorted(
            (self._mark_relocated(loss, after) for loss in evidence.losses if not self._is_obsolete(loss, after)),
            key=rank_loss,
        )
        needs_review = any(loss.is_certain and loss.is_avoidable_by_callers for loss in losses)
        is_sole_change = self._change_size <= MAX_SOLE_CHANGE_SIZE and not any(
            gain.is_harmful for gain in evidence.gains
        )
        callers = self._list_callers(after) if needs_review or (losses and is_sole_change) else []
        if needs_review and callers:
            losses = self._comparer.review_in_callers(losses, callers)
        if is_sole_change:
            # The review cannot tell whether the callers make a check that no operation is known to need.
            losses = [replace(loss, is_sole_change=not (callers and loss.is_avoidable_by_callers)) for loss in losses]
        edit_size = count_added_statements(before, after)
        losses = [mark_in_large_change(loss, edit_size, self._change_size) for loss in losses]
        return replace(evidence, losses=tuple(sorted(losses, key=rank_loss)))

    def find_users(self, names: set[str]) -> list[VersionPair]:
        """Only those that have an earlier version."""
        return [(before, after) for after in self._users.find(names) if (before := self._origins.get(after.function))]

    def _list_callers(self, callee: FunctionVersion) -> list[tuple[Function, Function]]:
        """Empty unless they can be taken for all of its callers: it is static, or the change edits them."""
        name = callee.function.short_name
        callers = [pair for pair in self.find_users({name}) if pair[1].function != callee.function]
        has_new_caller = any(
            not before and name in self._users.get_identifiers(after.function) for before, after in self._changes.pairs
        )
        are_edited = all(before.text != after.text for before, after in callers)
        if (
            has_new_caller
            or len(callers) > _MAX_CALLER_COUNT
            or not (are_edited or self._comparer.is_static(callee.function))
        ):
            return []
        return [(before.function, after.function) for before, after in callers]

    def _is_obsolete(self, loss: Loss, version: FunctionVersion) -> bool:
        """It protected a field or a global that the change redeclares, and that the function no longer uses."""
        names = IDENTIFIER.findall(loss.origin.subject)[-1:] if loss.origin else []
        return not self._changes.declared_names.isdisjoint(set(names) - self._users.get_identifiers(version.function))

    def _mark_relocated(self, loss: Loss, version: FunctionVersion) -> Loss:
        """The change adds the same code to another function."""
        code = "".join(loss.origin.text.strip("`").split()) if loss.origin else ""
        if loss.use.kind == "exit" and (comparison := _COMPARISON_START.match(code)):
            code = comparison[0]  # only later code needs the check, and it may spell the limit in another way
        if loss.status != "removed" or len(code) < _MIN_DISTINCTIVE_LENGTH:
            return loss
        is_relocated = any(
            after.function != version.function
            and _count(code, after) > (_count(code, before) if before else 0)
            and (before or self._is_connected(after, version))
            for before, after in self._changes.pairs
        )
        return replace(loss, status="relocated") if is_relocated else loss

    def _is_connected(self, added: FunctionVersion, edited: FunctionVersion) -> bool:
        """A new function that nothing uses, and that does not use `edited`, cannot protect it."""
        users = self._users.find({added.function.short_name})
        is_used = any(user.function != added.function for user in users)
        return is_used or edited.function.short_name in self._users.get_identifiers(added.function)


def _count(code: str, version: FunctionVersion) -> int:
    return version.text.replace(" ", "").count(code)
