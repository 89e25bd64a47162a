"""Scores tools on real fixes: a Parquet file of PAIRS with columns func_before, func_after and file_name, as in SVEN.

Each function is analyzed alone, without its project's headers, so gcc and clang can compile few of them.
A function is flagged when it has a finding of any family, on any line.
"""

from pathlib import Path

import click
import pyarrow.parquet

from benchmarks.flaws.tools import add_tool_options, format_share, print_findings, run_tools
from vulnscan.syntax.lexer import TOKEN
from vulnscan.training.evaluation.tables import format_markdown


def list_tokens(code: str) -> list[str]:
    return [match[0] for match in TOKEN.finditer(code) if match.lastgroup not in ("comment", "newline", "splice")]


@click.command(help=__doc__)
@click.argument("pairs_path", metavar="PAIRS", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@add_tool_options
def main(pairs_path, tools, cache_path, lists_errors):
    texts, pairs = {}, []
    for index, row in enumerate(pyarrow.parquet.read_table(pairs_path).to_pylist()):
        if list_tokens(row["func_before"]) != list_tokens(row["func_after"]):
            suffix = "c" if row["file_name"].endswith(".c") else "cpp"
            before, after = f"{index}.before.{suffix}", f"{index}.after.{suffix}"
            texts |= {before: row["func_before"] + "\n", after: row["func_after"] + "\n"}
            pairs.append((before, after))
    table = {}
    for tool, results in run_tools(tools, texts, {}, cache_path).items():
        flags = [(bool(results[before].findings), bool(results[after].findings)) for before, after in pairs]
        table[tool] = {
            "flagged before, clear after": format_share(flags.count((True, False)), len(pairs)),
            "flagged before": format_share(sum(before for before, _ in flags), len(pairs)),
            "flagged after": format_share(sum(after for _, after in flags), len(pairs)),
            "functions not fully analyzed": sum(result.is_incomplete for result in results.values()),
        }
        if lists_errors and tool == "vulnscan":
            for before, after in pairs:
                if not results[before].findings:
                    print_findings("miss", before, [])
                if results[after].findings:
                    print_findings("flagged after", after, results[after].findings)
    print(format_markdown({f"{len(pairs)} fixes": table}))


if __name__ == "__main__":
    main()
