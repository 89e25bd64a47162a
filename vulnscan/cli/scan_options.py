"""Options that the scanning commands share, and how a result becomes an exit code."""

import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from vulnscan.cli.model_options import device_option, no_cache_option, probe_option
from vulnscan.diagnostics.findings import Finding
from vulnscan.diagnostics.skips import Skip
from vulnscan.errors import VulnscanError
from vulnscan.pipeline.results import ScanResult
from vulnscan.pipeline.settings import DEFAULT_BASELINE, GATES
from vulnscan.report.output import FORMATS, validate_output

Decorator = Callable[[Any], Any]
_GATE_PREDICATES: dict[str, Callable[[Finding], bool]] = {
    "never": lambda _finding: False,
    "flaw": lambda finding: finding.is_flaw,
    "edit": lambda finding: finding.is_introduced,
    "any": lambda _finding: True,
}


def option_group(*options: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def format_option(formats: Sequence[str]) -> Decorator:
    return click.option(
        "--format",
        "format_name",
        type=click.Choice(formats),
        default="text",
        help="What goes to standard output.",
    )


def _parse_shard(_context: click.Context, _option: click.Parameter, value: str | None) -> tuple[int, int] | None:
    if value is None:
        return None
    match = re.fullmatch(r"(\d+)/(\d+)", value)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter(f"{value!r} is not I/N with I from 1 to N, such as 2/8")
    return int(match[1]), int(match[2])


def _parse_max_fpr(_context: click.Context, _option: click.Parameter, value: str | None) -> float | str | None:
    """`load_settings` parses a percentage, and rejects any other text."""
    try:
        return None if value is None else float(value)
    except ValueError:
        return value


def _validate_outputs(_context: click.Context, _option: click.Parameter, paths: Sequence[Path]) -> Sequence[Path]:
    for path in paths:
        validate_output(path)
    return paths


def _parse_rule_ids(_context: click.Context, _option: click.Parameter, values: Sequence[str]) -> list[str] | None:
    return [rule_id.strip() for value in values for rule_id in value.split(",")] or None


def _build_rule_option(name: str, action: str) -> Decorator:
    description = f"{action} these rules (comma-separated or repeated; see `vulnscan rules`)."
    return click.option(name, multiple=True, metavar="RULE", callback=_parse_rule_ids, help=description)


paths_argument = click.argument("paths", nargs=-1, type=click.Path(path_type=Path, allow_dash=True, readable=False))
selection_options = option_group(
    click.option("--exclude", multiple=True, metavar="GLOB", help="Skip these paths (as in .gitignore; repeatable)."),
    click.option("--max-file-mb", type=float, help="Skip and list larger files.  [default: 32]"),
)
scoring_options = option_group(
    _build_rule_option("--select", "Run only"),
    _build_rule_option("--ignore", "Do not run"),
    probe_option,
    device_option,
    click.option(
        "--max-fpr",
        callback=_parse_max_fpr,
        metavar="RATE",
        help="The highest false-positive rate to report, such as 0.01 or 1%.  [default: 1%; for edits, the probe's]",
    ),
    click.option(
        "--baseline",
        type=click.Path(path_type=Path),
        help=f"Accepted findings.  [default: {DEFAULT_BASELINE}]",
    ),
    click.option(
        "--compile-commands",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="Take include paths, macros and the default files from this compilation database.",
    ),
    click.option(
        "--no-ignores",
        is_flag=True,
        default=None,
        help="Disregard `vulnscan: ignore` comments, and report warnings in changed tests.",
    ),
    no_cache_option,
    selection_options,
)
finding_options = option_group(
    click.option("--top", type=click.IntRange(min=1), metavar="N", help="Report the N highest, whatever their rate."),
    click.option("--all", "all_functions", is_flag=True, help="Also list every function's score."),
    click.option("--fail-on", type=click.Choice(GATES), help="Which findings make the exit code 1.  [default: never]"),
)
report_options = option_group(
    format_option(FORMATS),
    click.option(
        "--output",
        "outputs",
        multiple=True,
        type=click.Path(path_type=Path),
        callback=_validate_outputs,
        help="Also write a .sarif, .json, .html or .txt report (repeatable).",
    ),
)
shard_option = click.option("--shard", metavar="I/N", callback=_parse_shard, help="Scan only the I-th of N parts.")


def require_complete(skipped: Sequence[Skip]) -> None:
    if failed := [skip for skip in skipped if skip.is_failure]:
        raise VulnscanError(f"{failed[0].path} was not scanned ({failed[0].reason}); make it readable or --exclude it")


def exit_by_gate(results: Sequence[ScanResult], fail_on: str) -> None:
    for result in results:
        result.raise_model_error()
        require_complete(result.skipped)
    if any(_GATE_PREDICATES[fail_on](finding) for result in results for finding in result.gate_findings):
        sys.exit(1)
