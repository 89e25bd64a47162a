"""Runs a scan in a child process, so that a crash which Python cannot catch gets the right exit code.

When memory is short, native libraries call `exit(1)`, the code for findings, or abort, or the kernel kills the process.
"""

import mmap
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

import click

INTERRUPTED_EXIT_CODE = 128 + signal.SIGINT
_IS_ADVISORY, _HAS_FINISHED, _EXIT_CODE = range(3)
_shared_state = mmap.mmap(-1, 3)  # anonymous, and shared across `fork`


def mark_advisory() -> None:
    """From now on, a crash is a warning with exit code 0."""
    _shared_state[_IS_ADVISORY] = True


def print_advisory_warning(cause: str) -> None:
    click.secho(f"vulnscan: WARNING: THIS COMMIT WAS NOT FULLY SCANNED: {cause}", err=True, fg="red", bold=True)


def run_supervised(command: Callable[[], object]) -> None:
    """`command` must end with `SystemExit`. If there is no `fork`, or it fails, `command` runs in this process."""
    if not hasattr(os, "fork"):
        command()
        return
    # Blocked until each process can handle it, and permanently in the child's second thread.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        read_end, write_end = os.pipe()
        child_id = os.fork()
    except OSError:
        _unblock_interrupts()
        command()
        return
    os.close(read_end if child_id else write_end)
    if child_id:
        sys.exit(_wait_for_exit_code(child_id))
    _run_child(command, read_end)


def _run_child(command: Callable[[], object], parent_pipe: int) -> None:
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, _raise_interrupt_once)
    with suppress(RuntimeError):  # no memory for a thread
        threading.Thread(target=_exit_with_parent, args=(parent_pipe,), daemon=True).start()
    _unblock_interrupts()
    try:
        command()
    except SystemExit as request:
        # OpenBLAS raises SIGINT when it cannot start a thread. The parent knows whether the user sent one.
        if isinstance(request.code, int) and request.code != INTERRUPTED_EXIT_CODE:
            _shared_state[_EXIT_CODE], _shared_state[_HAS_FINISHED] = request.code, True
        raise


def _unblock_interrupts() -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})


def _raise_interrupt_once(*_: object) -> NoReturn:
    """Ctrl-C arrives twice: from the terminal and from the parent."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    raise KeyboardInterrupt


def _exit_with_parent(parent_pipe: int) -> None:
    os.read(parent_pipe, 1)  # returns at end of file
    os.kill(os.getpid(), signal.SIGKILL)


def _wait_for_exit_code(child_id: int) -> int:
    try:
        _unblock_interrupts()
        status = os.waitstatus_to_exitcode(os.waitpid(child_id, 0)[1])
    except KeyboardInterrupt:
        with suppress(KeyboardInterrupt, OSError):
            os.kill(child_id, signal.SIGINT)
            os.waitpid(child_id, 0)
        return INTERRUPTED_EXIT_CODE
    if _shared_state[_HAS_FINISHED]:
        return _shared_state[_EXIT_CODE]
    ending = f"signal {-status}" if status < 0 else f"exit code {status}"
    cause = f"the scan crashed with {ending}; if memory is short, free some or pass --probe none"
    if _shared_state[_IS_ADVISORY]:
        print_advisory_warning(cause)
        return 0
    click.echo(f"vulnscan: error: {cause}", err=True)
    return 2
