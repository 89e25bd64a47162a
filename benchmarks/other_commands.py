"""The commands other than `scan` and `hook`, and the Python API. Each starts with an empty cache."""

import json
import sys
import tempfile
from pathlib import Path

from other_scanners import list_functions
from timing import VULNSCAN, print_row, time_command

COMMIT_COUNT = 30
ROW_COUNT = 200
_SCORE_CODE = "import vulnscan; vulnscan.score_code('int get(int *p) { return *p; }')"
_SCAN = "import sys, vulnscan; vulnscan.scan(sys.argv[1])"


def measure(project, repository):
    """`repository` is a clone with its history."""
    functions = list_functions(project)
    first_file = project / functions[0].path
    with tempfile.TemporaryDirectory() as directory:
        rows = Path(directory, "rows.jsonl")
        rows.write_text("".join(json.dumps({"func": function.code}) + "\n" for function in functions[:ROW_COUNT]))
        replay, baseline = [*VULNSCAN, "replay", "-n"], [*VULNSCAN, "baseline", "--baseline", f"{directory}/baseline"]
        mine = [*VULNSCAN, "mine", repository, "--out", f"{directory}/mined.jsonl", "--sites", 0]
        amounts = ["--fixes", COMMIT_COUNT, "--ordinary", COMMIT_COUNT, "--introducing", 10]
        for name, command, working_directory in (
            (f"`replay` of 1 commit of {repository.name}", [*replay, 1], repository),
            (f"`replay` of {COMMIT_COUNT}", [*replay, COMMIT_COUNT], repository),
            ("the same with `--probe none`", [*replay, COMMIT_COUNT, "--probe", "none"], repository),
            (f"`mine` {' '.join(map(str, amounts))} --sites 0", [*mine, *amounts], repository),
            (f"`baseline` of {project.name}", baseline, project),
            (f"`score` of its first {ROW_COUNT} functions", [*VULNSCAN, "score", rows], project),
            (f"`scan` of {first_file.name}", [*VULNSCAN, "scan", first_file], project),
            ("the same through the API", [sys.executable, "-c", _SCAN, first_file], project),
            ("`score_code` of one line", [sys.executable, "-c", _SCORE_CODE], project),
        ):
            with tempfile.TemporaryDirectory() as cache:
                print_row(name, f"{time_command(command, working_directory, VULNSCAN_CACHE_DIR=cache).seconds:.1f} s")
