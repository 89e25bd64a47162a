"""A process that dies outside Python's control must not look like a finding, nor like a clean scan."""

import signal
import subprocess
import sys

import pytest
from support import DOUBLE_FREE, VULNSCAN

# What OpenBLAS and the kernel do when memory is short.
CRASHES = ["os._exit(1)", "os.kill(os.getpid(), signal.SIGKILL)", "signal.raise_signal(signal.SIGINT)"]
PROGRAM = """
import os, signal, time
from vulnscan.cli import main
from vulnscan.pipeline.scanner import Scanner
signal.signal(signal.SIGINT, signal.default_int_handler)
Scanner.scan = lambda *_: {}
main()
"""


def start_scan(scan_expression, *arguments):
    command = [sys.executable, "-c", PROGRAM.format(scan_expression), *arguments, "--probe", "none"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize("crash", CRASHES)
def test_crash_does_not_block_an_advisory_hook(repo, crash):
    process = start_scan(crash, "hook")
    assert "NOT FULLY SCANNED: the scan crashed" in process.communicate()[1]
    assert process.returncode == 0


@pytest.mark.parametrize("arguments", [["scan"], ["hook", "--fail-on", "flaw"]])
def test_crash_is_an_error_elsewhere(repo, arguments):
    process = start_scan(CRASHES[0], *arguments)
    assert "error: the scan crashed with exit code 1" in process.communicate()[1]
    assert process.returncode == 2


@pytest.mark.parametrize(("number", "expected"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_signal_to_the_supervisor_ends_the_scan(repo, number, expected):
    process = start_scan("(print(flush=True), [time.sleep(0.1) for _ in range(1200)])", "hook")
    process.stdout.readline()
    process.send_signal(number)
    assert process.communicate(timeout=60) == ("", "")  # returns once the child has closed the pipes too
    assert process.returncode == expected


@pytest.mark.skipif(sys.platform != "linux", reason="needs an address space limit")
def test_advisory_hook_exits_0_under_a_memory_limit(repo):
    repo.stage({"a.c": DOUBLE_FREE})
    process = subprocess.run(["sh", "-c", 'ulimit -v 3500000; exec "$@" hook', "sh", *VULNSCAN], capture_output=True)
    assert process.returncode == 0, process.stderr
