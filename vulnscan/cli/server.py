import sys
from typing import Any

import click

from vulnscan.cli.model_options import device_option, probe_option
from vulnscan.inference.probe.metadata import open_probe
from vulnscan.inference.server.client import get_server_status, start_server, stop_server
from vulnscan.inference.server.protocol import DEFAULT_IDLE_MINUTES
from vulnscan.pipeline.settings import load_settings
from vulnscan.report.messages import escape_control_characters
from vulnscan.sources.discovery import find_project_root


@click.group()
def server() -> None:
    """Keep the model loaded between scans. Scans give the same results without it."""


@server.command()
@probe_option
@device_option
@click.option(
    "--idle-minutes",
    type=click.FloatRange(min=0, min_open=True),
    default=DEFAULT_IDLE_MINUTES,
    show_default=True,
    help="Exit after this long without work.",
)
def start(idle_minutes: float, **overrides: Any) -> None:
    """Start the server, and return once the model is loaded."""
    settings = load_settings(find_project_root(), **overrides)
    _print_status(start_server(open_probe(settings.probe), settings.device, idle_minutes))


@server.command()
def stop() -> None:
    """Stop the server."""
    click.echo("stopped" if stop_server() else "not running")


@server.command()
def status() -> None:
    """Say whether the server runs. The exit code is 1 if it does not."""
    if (running := get_server_status()) is None:
        click.echo("not running")
        sys.exit(1)
    _print_status(running)


def _print_status(running: dict[str, Any]) -> None:
    line = "running, pid {pid}: {model} in {precision}, probe {probe}; exits after {idle_minutes:g} idle minutes"
    click.echo(escape_control_characters(line.format_map(running)))
