"""flawfinder and cppcheck on the functions and commits that `vulnscan evaluate` measures the probe on.

Both get each function alone, in a file of its own, as the probe does. That handicaps cppcheck, which does
better with a project's headers.
"""

import csv
import io
import subprocess
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import click
import numpy as np

from vulnscan.training.data.corpus import load_corpus
from vulnscan.training.data.sampling import sample_rows
from vulnscan.training.data.schemas import Schema
from vulnscan.training.evaluation.commits import measure_commits
from vulnscan.training.evaluation.functions import compute_metrics_with_intervals
from vulnscan.training.evaluation.tables import format_markdown


def flawfinder(directory):
    output = subprocess.run(["flawfinder", "--csv", "--minlevel=2", directory], capture_output=True, check=True).stdout
    for hit in csv.DictReader(io.StringIO(output.decode(errors="replace"))):
        yield hit["File"], hit["Name"], int(hit["Level"])


def cppcheck(directory):
    options = ["-q", "-j2", "--enable=warning", "--max-configs=1", "--template={file}|{id}|{severity}"]
    output = subprocess.run(["cppcheck", *options, directory], capture_output=True, text=True, errors="replace").stderr
    for path, name, severity in (line.split("|") for line in output.splitlines() if line.count("|") == 2):
        is_parse_error = name in ("syntaxError", "unknownMacro") or name.startswith(("internal", "preprocessor"))
        if severity in ("warning", "error") and not is_parse_error:
            yield path, name, 1 + (severity == "error")


def count_hits(tool, codes):
    hits = defaultdict(Counter)
    with tempfile.TemporaryDirectory() as directory:
        for number, code in enumerate(codes):
            Path(directory, f"{number}.{'cpp' if '::' in code else 'c'}").write_text(code + "\n")
        for path, name, level in tool(directory):
            hits[codes[int(Path(path).stem)]][name, level] += 1
    return hits


@click.command()
@click.option("--dataset", "datasets", multiple=True, required=True, metavar="NAME[=PATH]")
@click.option("--rows", type=int, help="Take a weighted sample of this many test rows.")
def main(datasets, rows):
    test = load_corpus(datasets, Schema())["test"]
    test.rows, test.tree = sample_rows(test.rows, rows, favor_long=True), []
    test.edits = [edit for edit in test.edits if edit.commit]
    functions, alerters = {}, {}
    for tool in (flawfinder, cppcheck):
        hits = count_hits(tool, list(dict.fromkeys(test.codes())))
        levels = np.array([max((level for _, level in hits[row.code]), default=0) for row in test.rows], float)
        functions[tool.__name__] = compute_metrics_with_intervals(test.rows, levels, 0)
        alerters[tool.__name__] = lambda edits, hits=hits: [bool(hits[e.after] - hits[e.before]) for e in edits]
    print(format_markdown({"functions": functions, "commits with a new hit": measure_commits(alerters, test.edits)}))


if __name__ == "__main__":
    main()
