import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def show_progress_bar(description: str, total: float, *, shown: bool = True) -> Iterator[Callable[[float], None]]:
    """Yields a function that advances the bar. pre-commit fakes a terminal, but shows nothing until the end."""
    if not (shown and total and sys.stderr.isatty()) or "PRE_COMMIT" in os.environ:
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(description, total=total)
        yield lambda amount: progress.advance(task, amount)
