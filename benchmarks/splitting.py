"""Compares the splitter with Universal Ctags: python benchmarks/splitting.py [--misses] PROJECT..."""

import json
import subprocess
import time
from collections import defaultdict
from pathlib import Path

import click

from vulnscan.syntax.split import split_content

SUFFIXES = {".c", ".h", ".cc", ".cpp", ".cxx", ".hpp", ".hh"}


def list_ctags_functions(files):
    command = ["ctags-universal", "--output-format=json", "--fields=+ne", "--kinds-C=f", "--kinds-C++=f"]
    listing = subprocess.run(
        [*command, "--extras=-{anonymous}", "-L", "-"],
        input="\n".join(map(str, files)).encode(),
        capture_output=True,
        check=True,
    )
    by_file = defaultdict(list)
    for line in listing.stdout.decode(errors="replace").splitlines():
        tag = json.loads(line)
        by_file[tag["path"]].append(tag)
    return by_file


@click.command()
@click.option("--misses", is_flag=True, help="Print each function that is missed or named differently.")
@click.argument("projects", nargs=-1, type=Path)
def main(misses, projects):
    print("| project | ctags functions | covered | same name and end | MB/s |\n|---|---|---|---|---|")
    for project in projects:
        files = [path for path in sorted(project.rglob("*")) if path.suffix in SUFFIXES and path.is_file()]
        tags = list_ctags_functions(files)
        total = covered = same = size = seconds = 0
        for path in files:
            content = path.read_bytes()
            started = time.process_time()
            functions = split_content(str(path), content).functions
            seconds += time.process_time() - started
            size += len(content)
            for tag in tags[str(path)]:
                around = [f for f in functions if f.start_line <= tag["line"] <= f.end_line]
                name = tag["name"].replace(" ", "")
                agrees = any(name in f.name.replace(" ", "") and f.end_line == tag.get("end") for f in around)
                total, covered, same = total + 1, covered + bool(around), same + agrees
                if misses and not agrees:
                    print(
                        f"{path}:{tag['line']}-{tag.get('end')} {name}",
                        [(f.name, f.end_line) for f in around],
                    )
        rates = f"{covered / total:.2%} | {same / total:.2%} | {size / seconds / 1e6:.1f}"
        print(f"| {project.name} | {total:,} | {rates} |")


if __name__ == "__main__":
    main()
