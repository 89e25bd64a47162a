from pathlib import Path
from typing import Any

import click

from vulnscan.cli import scan_options as options
from vulnscan.diagnostics.skips import Skip
from vulnscan.pipeline.settings import load_settings
from vulnscan.report import json
from vulnscan.report.messages import escape_control_characters, escape_workflow_commands, format_skip
from vulnscan.report.text import get_display_path
from vulnscan.sources.discovery import find_project_root, find_sources, get_report_path
from vulnscan.sources.revisions import WorkTreeProvider
from vulnscan.syntax.split import read_source


@click.command()
@options.paths_argument
@options.format_option(["text", "json"])
@options.selection_options
def functions(paths: tuple[Path, ...], format_name: str, **overrides: Any) -> None:
    """List the functions in PATHS (default: the working directory), and what a scan would skip."""
    settings = load_settings(find_project_root(paths), **overrides)
    root, selection = settings.root, settings.selection
    records: list[dict[str, Any]] = []
    skipped: list[Skip] = []
    for found in find_sources(paths or [Path()], root, selection):
        if isinstance(found, Skip):
            skipped.append(found)
            continue
        report_path = get_report_path(found, root)
        file = read_source(WorkTreeProvider(root, [report_path]), report_path, selection)
        skipped += file.skipped
        if format_name == "json":
            records += [
                {"path": f.path, "function": f.name, "start_line": f.start_line, "end_line": f.end_line}
                for f in file.functions
            ]
        elif file.functions:
            path = get_display_path(file.path, root)
            lines = (escape_control_characters(f"{path}:{f.start_line}-{f.end_line}: {f.name}") for f in file.functions)
            click.echo(escape_workflow_commands("\n".join(lines)))
    if format_name == "json":
        document = {
            "version": json.FORMAT_VERSION,
            "functions": records,
            "skipped": json.get_skip_records(skipped),
        }
        click.echo(json.dumps(document), nl=False)
    else:
        for skip in skipped:
            click.echo(escape_workflow_commands(format_skip(skip, get_display_path(skip.path, root))))
    options.require_complete(skipped)
