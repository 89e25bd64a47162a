"""Reads the benchmarks' inputs as a scan does."""

from collections.abc import Iterable
from pathlib import Path

import click

from vulnscan.sources.decoding import decode
from vulnscan.sources.selection import is_source_name

EXISTING_DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)


def read_sources(paths: Iterable[Path], root: Path) -> dict[str, str]:
    """The text of each C or C++ file among `paths`, by its path relative to `root`."""
    return {
        path.relative_to(root).as_posix(): decode(path.read_bytes())
        for path in sorted(paths)
        if is_source_name(path.name) and path.is_file()
    }
