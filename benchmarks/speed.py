"""Every speed figure, side by side in one run. Run it on an idle machine."""

from pathlib import Path

import click
import commands
import other_commands
from other_scanners import list_functions
from timing import describe_hardware

_PROJECT = click.Path(exists=True, path_type=Path, resolve_path=True)
_PARTS = ("hook", "scan", "large", "other", "forward")


@click.command()
@click.argument("project", type=_PROJECT)
@click.option("--large", type=_PROJECT, help="A project ten times as large, for peak memory and the cached scan.")
@click.option("--hook-project", type=_PROJECT, help="The project to time the hook in.  [default: PROJECT]")
@click.option("--history", type=_PROJECT, help="A clone with its history, to time the other commands.")
@click.option("--gguf", help="The bundled model as GGUF, to compare with llama-cpp-python.")
@click.option("--every", default=1, help="Time the slow scanners on every N-th function, and scale up.")
@click.option("--only", "parts", type=click.Choice(_PARTS), multiple=True, default=_PARTS, help="Repeatable.")
def main(project, large, hook_project, history, gguf, every, parts):
    print(f"{describe_hardware()}\n\n| what | measured |\n|---|---|")
    if "hook" in parts:
        commands.measure_hook(hook_project or project)
    if "scan" in parts:
        commands.measure_scans(project, gguf, every)
    if "large" in parts and large:
        commands.measure_large_scan(large)
    if "other" in parts and history:
        other_commands.measure(project, history)
    if "forward" in parts:
        import forward  # slow to import

        forward.measure([function.code for function in list_functions(project)])


if __name__ == "__main__":
    main()
