"""Whole commands, as a user runs them."""

import itertools
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

from other_scanners import list_functions
from timing import VULNSCAN, measure_median, print_row, time_command

from vulnscan.sources.selection import is_test_path

# `os._exit` leaves out the interpreter's shutdown.
_IMPORT_TORCH = "import os, torch; os._exit(0)"
_IMPORT_MODEL_CLASS = "import os; from transformers import LlamaModel; os._exit(0)"
_CALL_LINE = re.compile(rb"\s+(?!return)[^;(]*\w\([^;]*\);\s*$")
_INCLUDED_NAME = re.compile(rb'#\s*include\s*"(?:[^"]*/)?([^"/]+)"')


def measure_scans(project, gguf, every):
    seconds = {}
    for name, options in {"first scan": [], "first scan with `--all`": ["--all"]}.items():
        with tempfile.TemporaryDirectory() as cache:
            seconds[name] = _measure_first_scan(name, project, cache, *options)
    for name, way in {"the paper's way": "paper", "llama.cpp": gguf}.items():
        if way:
            other = time_command([sys.executable, Path(__file__).with_name("other_scanners.py"), way, project, every])
            sample_seconds, share = map(float, other.output.split())
            total = other.seconds - sample_seconds + sample_seconds / share
            sampled = f" (from {share:.0%} of the text)" if every > 1 else ""
            ratios = ", ".join(f"{total / ours:.1f}x the {scan}" for scan, ours in seconds.items())
            print_row(name, f"{total:.0f} s{sampled}; {ratios}")


def measure_large_scan(project):
    with tempfile.TemporaryDirectory() as cache:
        _measure_first_scan("first scan", project, cache)
        command = [*VULNSCAN, "scan", project]
        seconds = measure_median(3, lambda: time_command(command, VULNSCAN_CACHE_DIR=cache).seconds)
        print_row("the same, cached", f"{seconds:.2f} s")


def _measure_first_scan(name, project, cache, *options):
    run = time_command([*VULNSCAN, "scan", project, *options], samples_memory=True, VULNSCAN_CACHE_DIR=cache)
    size = re.findall(r"[\d,]+ functions? of [\d,]+ files?", run.output)[-1]
    print_row(f"{name} of {project.name}: {size}", f"{run.seconds:.1f} s, {run.megabytes:,.0f} MB in all processes")
    return run.seconds


def measure_hook(project):
    """In a copy of `project`. Every run has a new edit, so only what is known about unedited files is cached."""
    with tempfile.TemporaryDirectory() as directory:
        root = shutil.copytree(project, Path(directory, "project"), symlinks=True, ignore=lambda *_: [".git"])

        def run_git(*arguments):
            identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid", "-c", "gc.auto=0"]
            subprocess.run(["git", *identity, *arguments], cwd=root, check=True, capture_output=True)

        def measure(*command, count=3):
            cache = f"{directory}/cache"
            return measure_median(count, lambda: time_command(command, root, VULNSCAN_CACHE_DIR=cache).seconds)

        def measure_hook_once(header, *options):
            run_git("checkout", "HEAD", "--", *edited_paths)
            number = next(edit_numbers)
            _edit_functions(root, functions, number)
            if header:
                header.write_bytes(header.read_bytes() + b"\n#define BENCHMARK_LIMIT %d\n" % number)
            run_git("add", "-u")
            return measure(*VULNSCAN, "hook", *options, count=1)

        def measure_staged(name, header=None):
            for variant, options in {"warm server": [], "`--probe none`": ["--probe", "none"]}.items():
                seconds = measure_median(5, partial(measure_hook_once, header, *options))
                print_row(f"{name}, {variant}", f"{seconds:.2f} s")

        functions, headers, edit_numbers = _select_functions(root), _select_headers(root), itertools.count()
        edited_paths = [*(function.path for function in functions), *(header for header, _ in headers)]
        run_git("init")
        run_git("add", "-A")
        run_git("commit", "-m", "start")
        print_row("`--help`", f"{measure(*VULNSCAN, '--help'):.2f} s")
        print_row(f"hook in {project.name}, no C changes", f"{measure(*VULNSCAN, 'hook'):.2f} s")
        print_row(
            "hook, three functions, `--probe none`, empty cache", f"{measure_hook_once(None, '--probe', 'none'):.2f} s"
        )
        hook = measure_median(3, partial(measure_hook_once, None))
        torch, model_class = (measure(sys.executable, "-c", code) for code in (_IMPORT_TORCH, _IMPORT_MODEL_CLASS))
        print_row(
            "hook, three functions, no server",
            f"{hook:.2f} s; `import torch` takes {torch:.2f} s, importing `LlamaModel` {model_class:.2f} s",
        )
        measure(*VULNSCAN, "server", "start", count=1)
        try:
            measure_staged("hook, three functions")
            for header, includer_count in headers:
                measure_staged(f"hook, three functions and {header.name}, which {includer_count} files include", header)
        finally:
            measure(*VULNSCAN, "server", "stop", count=1)


def _select_functions(root):
    """The three outside tests that are nearest the upper quartile of length."""
    functions = [
        function
        for function in list_functions(root)
        if not is_test_path(function.path) and any(map(_CALL_LINE.match, function.code.encode().split(b"\n")[1:]))
    ]
    functions.sort(key=lambda function: len(function.code))
    return functions[len(functions) * 3 // 4 :][:3]


def _edit_functions(root, functions, number):
    """Adds a call after the statement that is nearest the middle of each."""
    for function in functions:
        path = root / function.path
        lines = path.read_bytes().splitlines(keepends=True)
        indices = [index for index in range(function.start_line, function.end_line) if _CALL_LINE.match(lines[index])]
        index = indices[len(indices) // 2]
        lines[index] = lines[index].replace(b");", b"); trace(%d);" % number, 1)
        path.write_bytes(b"".join(lines))


def _select_headers(root):
    """The headers with the median and the highest number of includers."""
    sources = [path for path in root.rglob("*") if path.suffix in (".c", ".cc", ".cpp") and path.is_file()]
    counts = Counter(name.decode() for path in sources for name in _INCLUDED_NAME.findall(path.read_bytes()))
    headers = sorted((counts[path.name], path) for path in root.rglob("*.h") if counts[path.name])
    return [(path, count) for count, path in headers[len(headers) // 2 :][:1] + headers[-1:]]
