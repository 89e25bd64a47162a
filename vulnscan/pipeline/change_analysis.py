"""What the analysis finds about a change: the flaws that it introduces, and the protections that it removes."""

from dataclasses import dataclass, replace
from functools import partial

from vulnscan.pipeline.affected_functions import FunctionUsers, add_dependent_names
from vulnscan.pipeline.changes import Changes
from vulnscan.pipeline.edit_evidence import ChangeEvidence, collect_evidence
from vulnscan.pipeline.exposed_flaws import drop_exposed_flaws
from vulnscan.pipeline.flaw_diff import find_introduced_flaws
from vulnscan.pipeline.flaw_runner import FlawRunner
from vulnscan.pipeline.flaws import FileFlaws
from vulnscan.pipeline.includers import add_includers
from vulnscan.pipeline.settings import NO_PROBE, Settings
from vulnscan.pipeline.site_diff import drop_existing_sites
from vulnscan.rules.edits.comparer import EditComparer
from vulnscan.rules.ranking import EDIT_RULE
from vulnscan.sources.diffs import Diffs
from vulnscan.sources.selection import is_header_name
from vulnscan.syntax.declaration_changes import EVERY_NAME

_MAX_CALLER_DISTANCE = 3


@dataclass(frozen=True, slots=True)
class ChangeAnalysis:
    changes: Changes  # with the includers of the changed headers
    flaws_by_path: dict[str, FileFlaws]
    evidence: ChangeEvidence


def analyze_changes(diffs: Diffs, changes: Changes, settings: Settings) -> ChangeAnalysis:
    if headers := sorted(filter(is_header_name, changes.altered_paths)):
        changed_paths = {file.path for file in changes.files}
        changed_paths |= {change.new.path for change in diffs[0].changes if change.new}
        changes = add_includers(changes, headers, diffs[0].new, settings, changed_paths)
    runner, users = FlawRunner(settings, is_shallow=True), FunctionUsers(changes)
    old, new = (runner.get_finder(revision).finder for revision in (diffs[0].old, diffs[0].new))
    comparer = EditComparer(old, new, changes.function_names)
    declared_names = add_dependent_names(changes.declared_names, (file.path for file in changes.files), new)
    names = _select_functions(changes, declared_names, users, comparer)
    find_flaws = partial(runner.find_flaws, function_names=None if EVERY_NAME in declared_names else names)
    flaws_by_path = find_introduced_flaws(diffs, changes, find_flaws)
    if settings.probe != NO_PROBE:
        flaws_by_path = drop_existing_sites(flaws_by_path, diffs, changes, find_flaws)
    evidence = ChangeEvidence()
    # A merge that drops a parent's change is an edit of that parent's version.
    for diff, origins in zip(diffs, changes.origins, strict=True) if EDIT_RULE in settings.rule_ids else ():
        comparer = EditComparer(runner.get_finder(diff.old).finder, new, changes.function_names)
        parent_changes = replace(changes, origins=[origins])
        evidence.merge(collect_evidence(parent_changes, declared_names if diff is diffs[0] else set(), users, comparer))
    return ChangeAnalysis(changes, drop_exposed_flaws(flaws_by_path, evidence), evidence)


def _select_functions(
    changes: Changes, declared_names: set[str], users: FunctionUsers, comparer: EditComparer
) -> frozenset[str]:
    """The unqualified names of the changed functions, the users of `declared_names`, and the callers that can tell."""
    origins = changes.origins[0]
    added = [*(after for _, after in changes.pairs), *users.find(declared_names)]
    names = {*changes.function_names, *(version.function.short_name for version in added)}
    for _ in range(_MAX_CALLER_DISTANCE):
        callees = {
            after.function.short_name
            for after in added
            if (before := origins.get(after.function))
            and any(
                caller.function.short_name not in names for caller in users.find_callers({after.function.short_name})
            )
            and comparer.can_affect_callers(before.function, after.function)
        }
        added = [caller for caller in users.find_callers(callees) if caller.function.short_name not in names]
        names.update(version.function.short_name for version in added)
    return frozenset(names)
