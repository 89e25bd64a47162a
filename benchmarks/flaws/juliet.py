"""Scores tools on a seeded sample of single-file test cases from a CHECKOUT of NIST's Juliet C/C++ suite.

A test case is found when a bad function has a finding of the CWE's family, and is a false alarm when a good function
has one. testcasesupport/ is visible: vulnscan indexes all of it, and the other tools read its headers.
"""

import random
import re
from collections import Counter, defaultdict
from itertools import islice
from pathlib import Path

import click

from benchmarks.flaws.sources import EXISTING_DIRECTORY, read_sources
from benchmarks.flaws.tools import Finding, add_tool_options, format_share, print_findings, run_tools
from vulnscan.syntax.split import split_text
from vulnscan.training.evaluation.tables import format_markdown

# A CWE whose flaw is one step of a chain is in the family of each step. Juliet has no SQL injection for C or C++.
_CWES = {
    "bounds": (121, 122, 124, 126, 127, 194, 195, 467, 680),
    "integer": (190, 191, 194, 195, 680),
    "division": (369,),
    "allocation": (789,),
    "null": (476, 690),
    "uninitialized": (457,),
    "unchecked": (252, 253, 690),
    "lifetime": (415, 416, 562, 672),
    "invalid-free": (590, 761, 762),
    "leak": (401, 773, 775),
    "lock": (667, 832),
    "format": (134,),
    "command": (78,),
    "path": (23, 36),
    "race": (367,),
    "crypto": (327, 328),
    "credential": (259, 321),
    "recursion": (674,),
    "loop": (835,),
}
_SINGLE_FILE_NAME = re.compile(r"CWE\d+_\w+_\d+\.(c|cpp)")
_WINDOWS_BRANCH = re.compile(r"#ifdef _WIN32.*?#e(?:lse|ndif)", re.S)
_NARROW_API = re.compile(r"#define \w+ (?:getenv|system|[pf]?open|exec\w+|snprintf)\b|\b[io]fstream\b")


def is_windows_only(name: str, text: str) -> bool:
    portable_text = _WINDOWS_BRANCH.sub("", text)
    # Outside Windows, these test cases pass wide strings to functions that take narrow ones.
    needs_wide_api = "wchar_t" in name and _NARROW_API.search(portable_text)
    return bool("w32" in name or "<windows.h>" in portable_text or needs_wide_api)


def sample_cases(checkout: Path, cwe: int, count: int, seed: int) -> dict[str, str]:
    paths = sorted(
        path for path in checkout.glob(f"testcases/CWE{cwe}_*/**/*") if _SINGLE_FILE_NAME.fullmatch(path.name)
    )
    random.Random(f"{seed}:{cwe}").shuffle(paths)
    cases = (case for path in paths for case in read_sources([path], path.parent).items())
    return dict(islice((case for case in cases if not is_windows_only(*case)), count))


def label_lines(name: str, text: str) -> dict[int, str]:
    """The label, "good" or "bad", of each line of the functions that have one in their name."""
    return {
        line: labels[-1]
        for function in split_text(name, text).functions
        if (labels := re.findall("good|bad", function.name.lower()))
        for line in range(function.start_line, function.end_line + 1)
    }


def group_findings(findings: list[Finding], cwe: int, labels: dict[int, str]) -> dict[str | None, list[Finding]]:
    """The findings of the families of `cwe`, by the label of their line."""
    groups = defaultdict(list)
    for finding in findings:
        if any(cwe in _CWES.get(family, ()) for family in finding.families):
            groups[labels.get(finding.line)].append(finding)
    return groups


@click.command(help=__doc__)
@click.argument("checkout", type=EXISTING_DIRECTORY)
@click.option("--count", type=click.IntRange(1), default=15, show_default=True, help="Test cases for each CWE.")
@click.option("--seed", default=0, show_default=True)
@click.option("--cwe", "selected_cwes", type=int, multiple=True, help="Repeatable. Default: all that have a rule.")
@add_tool_options
def main(checkout, count, seed, selected_cwes, tools, cache_path, lists_errors):
    cwes = sorted(selected_cwes or {cwe for members in _CWES.values() for cwe in members})
    samples = {cwe: sample for cwe in cwes if (sample := sample_cases(checkout, cwe, count, seed))}
    texts = {name: text for sample in samples.values() for name, text in sample.items()}
    if not texts:
        raise click.UsageError(f"{checkout / 'testcases'} has no portable single-file test case of CWEs {cwes}")
    labels = {name: label_lines(name, text) for name, text in texts.items()}
    support = read_sources(checkout.glob("testcasesupport/*"), checkout / "testcasesupport")
    rows = {f"CWE-{cwe}": {"cases": len(sample)} for cwe, sample in samples.items()}
    totals = {}
    for tool, results in run_tools(tools, texts, support, cache_path).items():
        total = Counter()
        for cwe, sample in samples.items():
            counts = Counter()
            for name in sample:
                groups = group_findings(results[name].findings, cwe, labels[name])
                bad, good = groups["bad"], groups["good"]
                counts.update(found=bool(bad), false_alarms=bool(good), exact=bool(bad and not good))
                if lists_errors and tool == "vulnscan":
                    if not bad:
                        print_findings("miss", name, results[name].findings)
                    if good:
                        print_findings("false alarm", name, good)
            rows[f"CWE-{cwe}"][tool] = f"{counts['found']:d} / {counts['false_alarms']:d}"
            total += counts
        totals[tool] = {
            "found": format_share(total["found"], len(texts)),
            "false alarms": format_share(total["false_alarms"], len(texts)),
            "found, no false alarm": format_share(total["exact"], len(texts)),
            "not fully analyzed": sum(result.is_incomplete for result in results.values()),
        }
    print(format_markdown({"Found / false alarms": rows, f"Total of {len(texts)} test cases": totals}))


if __name__ == "__main__":
    main()
