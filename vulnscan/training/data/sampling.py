"""Repeatable samples whose weights keep the population's rates."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from vulnscan.storage import hash_text
from vulnscan.training.data.examples import Edit, Row, Split


def hash_to_unit_interval(text: str) -> float:
    """A uniform number in (0, 1] determined by `text`, so a larger sample holds every smaller one."""
    return (int.from_bytes(hash_text(text)[:6]) + 1) / 2**48


def get_split_limit(limit: int | None, split: Split) -> int | None:
    """A limit on a data set's rows is spent half on training, and a quarter on each other split."""
    return limit and max(limit // (2 if split == "train" else 4), 2)


def sample_rows(rows: Sequence[Row], limit: int | None, *, favor_long: bool = False) -> list[Row]:
    """At most `limit` rows of each data set, half of them vulnerable if there are that many, shuffled.

    With `favor_long`, benign rows are drawn by the root of their length. False positives are mostly long
    functions, and a uniform sample holds few.
    """
    sample: list[Row] = []
    for source in dict.fromkeys(row.source for row in rows):
        vulnerable, benign = ([r for r in rows if r.source == source and r.label == label] for label in (1, 0))
        size = limit or len(rows)
        vulnerable = sample_by_length(vulnerable, max(size // 2, size - len(benign)), power=0)
        sample += vulnerable + sample_by_length(benign, size - len(vulnerable), power=0.5 if favor_long else 0)
    return sorted(sample, key=lambda row: hash_text(row.code)[::-1])


def sample_tree(rows: Sequence[Row], limit: int | None) -> list[Row]:
    return sorted(rows, key=lambda row: hash_to_unit_interval(row.code + row.source))[:limit]


def sample_edits(edits: Sequence[Edit], limit: int | None) -> list[Edit]:
    """Up to `limit` commits or pairs of each kind. A commit's edits stay together."""
    groups: defaultdict[str, defaultdict[str, list[Edit]]] = defaultdict(lambda: defaultdict(list))
    for edit in edits:
        groups[edit.kind][edit.commit or edit.before].append(edit)
    return [
        edit
        for kind in groups.values()
        for key in sorted(kind, key=hash_to_unit_interval)[:limit]
        for edit in kind[key]
    ]


def sample_by_length(rows: list[Row], size: int, power: float) -> list[Row]:
    """Duffield, Lund and Thorup's priority sampling: weighted sums over the sample are unbiased."""
    if len(rows) <= size:
        return rows

    def importance(row: Row) -> float:
        return math.pow(len(row.code) + 1, power)

    ranked = sorted(rows, key=lambda row: hash_to_unit_interval(row.code) / importance(row))
    cutoff = hash_to_unit_interval(ranked[size].code) / importance(ranked[size])
    return [replace(row, weight=row.weight / min(1, cutoff * importance(row))) for row in ranked[:size]]
