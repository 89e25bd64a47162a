"""The analysis's facts about each edit of a mined commit, as a hook would have them."""

from collections import defaultdict
from pathlib import Path

from vulnscan.diagnostics.registry import get_rule
from vulnscan.pipeline.change_analysis import analyze_changes
from vulnscan.pipeline.changes import find_changed_functions
from vulnscan.pipeline.settings import NO_PROBE, Settings
from vulnscan.rules.edits.facts import FLAW, TEST_CODE
from vulnscan.sources.diffs import Diffs
from vulnscan.sources.selection import Selection, is_in_test_directory
from vulnscan.syntax.units import Function


def collect_facts(diffs: Diffs, root: Path, selection: Selection) -> dict[Function | None, tuple[str, ...]]:
    """By the new version of each edited function. Those of all unedited functions are under None."""
    changes = find_changed_functions(diffs, selection)
    analysis = analyze_changes(diffs, changes, Settings(root, probe=NO_PROBE))
    edited = {after.function for _, after in changes.pairs}
    facts: defaultdict[Function | None, tuple[str, ...]] = defaultdict(tuple, {None: ()})
    for (_, function), evidence in analysis.evidence.by_pair.items():
        if not is_in_test_directory(function.path):
            facts[function if function in edited else None] += evidence.facts
        elif function in edited:
            facts[function] += (TEST_CODE,)
    for path, flaws in analysis.flaws_by_path.items():
        for function, found in flaws.by_function.items():
            rules = (get_rule(flaw.candidate.rule) for flaw in found)
            reported = (rule for rule in rules if rule.severity == "error" or not is_in_test_directory(path))
            facts[function if function in edited else None] += tuple(f"{FLAW} {rule.id}" for rule in reported)
    return facts
