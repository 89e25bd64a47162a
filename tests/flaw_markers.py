"""Compares findings with the `// flaw: RULE` comments that mark the lines of a test program."""

import re

from flaw_cases import list_findings

from vulnscan.rules.flaws import FlawFinder
from vulnscan.sources.provider import OverlayProvider

_MARKER = re.compile(r"// flaw: ([\w-]+)")


def assert_marked_findings(files, user_models=()):
    """The first of `files` is fully analyzed, and has a finding on each marked line and no other."""
    path, text = next(iter(files.items()))
    functions = FlawFinder(OverlayProvider(files), user_models).find_flaws(path).functions
    expected = [(number, rule) for number, line in enumerate(text.split("\n"), 1) for rule in _MARKER.findall(line)]
    actual = [(finding.span.line, finding.rule) for finding in list_findings(functions)]
    reasons = {function.incomplete_reason for function in functions}
    assert reasons == {None}, f"expected a complete analysis of {path}, got incomplete_reason in {reasons}"
    assert actual == expected, f"expected the findings {expected}, got {actual}"
