"""Scores tools on a DIRECTORY of flawed files and their fixed twins, in the format of tests/cases/flaws.

A flaw is found when a finding of any family is within one line of an entry of `lines` in expected.json.
"""

import json

import click

from benchmarks.flaws.sources import EXISTING_DIRECTORY, read_sources
from benchmarks.flaws.tools import add_tool_options, format_share, print_findings, run_tools
from vulnscan.training.evaluation.tables import format_markdown


@click.command(help=__doc__)
@click.argument("directory", type=EXISTING_DIRECTORY)
@add_tool_options
def main(directory, tools, cache_path, lists_errors):
    cases = json.loads((directory / "expected.json").read_text())
    twins = {f"{name}.bad.{case['ext']}": f"{name}.good.{case['ext']}" for name, case in cases.items()}
    flaw_lines = {bad: case["lines"] for bad, case in zip(twins, cases.values(), strict=True)}
    texts = read_sources((directory / name for pair in twins.items() for name in pair), directory)
    table = {}
    for tool, results in run_tools(tools, texts, {}, cache_path).items():
        found = {
            bad
            for bad, lines in flaw_lines.items()
            if any(abs(finding.line - line) <= 1 for finding in results[bad].findings for line in lines)
        }
        flagged = {bad for bad, good in twins.items() if results[good].findings}
        table[tool] = {
            "found, twin clear": format_share(len(found - flagged), len(twins)),
            "found": format_share(len(found), len(twins)),
            "twins flagged": format_share(len(flagged), len(twins)),
            "files not fully analyzed": sum(result.is_incomplete for result in results.values()),
        }
        if lists_errors and tool == "vulnscan":
            for bad, good in twins.items():
                if bad not in found:
                    print_findings(f"miss at lines {flaw_lines[bad]}", bad, results[bad].findings)
                if bad in flagged:
                    print_findings("false alarm", good, results[good].findings)
    print(format_markdown({f"{len(twins)} pairs": table}))


if __name__ == "__main__":
    main()
