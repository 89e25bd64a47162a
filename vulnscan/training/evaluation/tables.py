"""An evaluation's results: titled tables of named rows, and plots."""

from dataclasses import dataclass, field
from typing import Any

Table = dict[str, dict[str, Any]]  # a cell is a number, or {"value", "interval"}


@dataclass(slots=True)
class Report:
    tables: dict[str, Table] = field(default_factory=dict)
    plots: dict[str, bytes] = field(default_factory=dict)


def format_markdown(tables: dict[str, Table]) -> str:
    parts = []
    for title, table in tables.items():
        columns = list(dict.fromkeys(column for cells in table.values() for column in cells))
        lines = [["", *(column.replace("_", " ") for column in columns)], ["---"] * (len(columns) + 1)]
        lines += [[name, *(_format_cell(cells.get(column)) for column in columns)] for name, cells in table.items()]
        parts.append(f"## {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines))
    return "\n".join(parts)


def _format_cell(cell: Any) -> str:
    if isinstance(cell, dict):
        low, high = cell["interval"]
        return f"{cell['value']:.3f} ({low:.3f} to {high:.3f})"
    return "" if cell is None else f"{cell:.3f}" if isinstance(cell, float) else str(cell)
