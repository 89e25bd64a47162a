"""The command group and its one error boundary."""

import atexit
import gc
import io
import os
import sys
from importlib import import_module
from typing import Any

import click

from vulnscan.cli.supervisor import INTERRUPTED_EXIT_CODE, run_supervised
from vulnscan.errors import VulnscanError
from vulnscan.version import VERSION

# Each lives in the module of its name, imported only when it runs, so that start-up stays quick.
COMMANDS = {
    "scan": "Scan files, directories or the functions that a change touches.",
    "hook": "Scan a commit; the entry for pre-commit and git hooks.",
    "replay": "Show what the hook would have reported on past commits.",
    "lsp": "Run the language server for an editor.",
    "functions": "List the functions found, without a model.",
    "rules": "List the rules, or explain one.",
    "baseline": "Record today's findings, so that only new ones show.",
    "score": "Score each row of a JSONL, CSV or parquet file.",
    "train": "Train a probe.",
    "evaluate": "Measure a probe beside baselines.",
    "mine": "Turn a git history into training pairs.",
    "download": "Fetch the probe's model ahead of time.",
    "info": "Show the probe's metadata, the device and the caches.",
    "server": "Start, stop or query the warm server.",
}
_EXTRA_OF_MODULE = {
    "sklearn": "train",
    "scipy": "train",
    "matplotlib": "train",
    "datasets": "train",
    "ray": "ray",
}
_GATE_COMMANDS = {"scan", "hook", "replay"}  # their exit code 1 means findings
_ALLOCATIONS_BETWEEN_COLLECTIONS = 200_000


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"vulnscan.cli.{cmd_name}"), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.exceptions.Exit, click.exceptions.NoArgsIsHelpError):
            raise
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED_EXIT_CODE)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the final flush raises again
            sys.exit(141)
        except Exception as error:  # exit 1 means findings, so no failure may end that way
            click.echo(f"vulnscan: error: {_format_error(error)}", err=True)
            sys.exit(2)


def _format_error(error: Exception) -> str:
    import traceback

    from vulnscan.report.messages import escape_control_characters

    if isinstance(error, click.UsageError):
        return escape_control_characters(f"{' '.join(error.format_message().split())} (see --help)")
    if isinstance(error, VulnscanError | OSError):
        return escape_control_characters(str(error))
    if isinstance(error, ModuleNotFoundError) and (extra := _EXTRA_OF_MODULE.get(str(error.name).split(".")[0])):
        return f'this needs {error.name}; in a clone of vulnscan, run: pip install ".[{extra}]"'
    return f"this is a bug in vulnscan; please report it\n{traceback.format_exc()}"


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="vulnscan")
def cli() -> None:
    """Find flaws in C and C++, and rank functions and edits for security review."""


def main() -> None:
    # Importing torch makes a million objects, and collecting among them takes a third of its time.
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    atexit.register(_skip_final_collections)
    if _GATE_COMMANDS.intersection(sys.argv[1:2]):
        run_supervised(lambda: cli(prog_name="vulnscan"))
    else:
        cli(prog_name="vulnscan")


def _skip_final_collections() -> None:
    if "torch" not in sys.modules:  # it can load triton, which prints every object that is left at exit
        gc.freeze()
