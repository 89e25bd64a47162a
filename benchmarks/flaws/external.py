"""Runs cppcheck, gcc, clang and flawfinder, and parses their output."""

import csv
import io
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

Diagnostic = tuple[int, str, str]  # line, check id, message

INCOMPLETE = "incomplete"  # the check id of a compile error, a parse error or a timeout
_TIMEOUT_SECONDS = 30  # for each file
_CPPCHECK_TEMPLATE = "--template={file}:{line}:{column}: warning: {message} [{id}]"
_CPPCHECK_FAILURE = re.compile(r"syntaxError|unknownMacro|internal\w+|preprocessor\w+|cppcheckError")
_COMPILER_WARNINGS = ["-Wformat", "-Wformat-security", "-Winfinite-recursion"]
_DIAGNOSTIC = re.compile(r"^([^:\n]+):(\d+):\d+: (warning|(?:fatal )?error): (.*?)(?: \[(?:-W)?([^\s\]]+)\])?$", re.M)

COMMANDS = {
    "cppcheck": ["cppcheck", "-q", "--enable=warning", "--library=posix", "--max-configs=1", _CPPCHECK_TEMPLATE],
    "gcc": ["gcc", "-fanalyzer", *_COMPILER_WARNINGS, "-fdiagnostics-plain-output", "-c", "-o", "output.o"],
    "clang": ["clang", "--analyze", *_COMPILER_WARNINGS, "-fno-caret-diagnostics", "-o", "output.plist"],
    "flawfinder": ["flawfinder", "--csv", "--minlevel=2"],
}


def get_version(tool: str) -> str:
    return subprocess.run([tool, "--version"], capture_output=True, text=True, check=True).stdout.partition("\n")[0]


def run_external(tool: str, texts: Mapping[str, str], support: Mapping[str, str]) -> dict[str, list[Diagnostic]]:
    """Analyzes each file of `texts`. The files of `support` are on the include path."""
    diagnostics: dict[str, list[Diagnostic]] = {name: [] for name in texts}
    # cppcheck and flawfinder take longer to start than to analyze a small file.
    batches = [[name] for name in texts] if tool in ("gcc", "clang") else [list(texts)]
    with tempfile.TemporaryDirectory() as directory:
        for name, text in {**support, **texts}.items():
            Path(directory, name).write_text(text, errors="replace")
        for batch in batches:
            for name, diagnostic in _run_batch(tool, batch, directory):
                if name in diagnostics:
                    diagnostics[name].append(diagnostic)
    return diagnostics


def _run_batch(tool: str, names: list[str], directory: str) -> Iterator[tuple[str, Diagnostic]]:
    # clang 14 defaults to C++14, which lacks std::string_view.
    options = ["-std=gnu++17"] if tool == "clang" and not names[0].endswith(".c") else []
    try:
        process = subprocess.run(
            [*COMMANDS[tool], *options, *names],
            cwd=directory,
            capture_output=True,
            errors="replace",
            timeout=_TIMEOUT_SECONDS * len(names),
        )
    except subprocess.TimeoutExpired:
        yield from ((name, (1, INCOMPLETE, "timeout")) for name in names)
        return
    if process.returncode:
        yield from ((name, (1, INCOMPLETE, f"exit status {process.returncode}")) for name in names)
    if tool == "flawfinder":
        for row in csv.DictReader(io.StringIO(process.stdout)):
            yield row["File"], (int(row["Line"]), row["CWEs"], row["Name"])
        return
    for name, line, severity, message, check in _DIAGNOSTIC.findall(process.stderr):
        if severity == "warning":
            yield name, (int(line), INCOMPLETE if _CPPCHECK_FAILURE.fullmatch(check) else check, message)
