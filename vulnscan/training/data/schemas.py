"""The columns of each benchmark, and how a record becomes a row or a pair."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from vulnscan.errors import VulnscanError
from vulnscan.tables import Record
from vulnscan.training.data.examples import Edit, Row

_LABELS = {"1": 1, "1.0": 1, "true": 1, "yes": 1, "0": 0, "0.0": 0, "false": 0, "no": 0}
_CWE = re.compile(r"CWE-(\d+)")
_REPORTED_PAIRS = "official_v0.1"


@dataclass(frozen=True, slots=True)
class Schema:
    text: str = "func"
    label: str = "target"
    weight: str | None = None
    positive: str | None = None  # the label that counts as 1, where labels are words
    fixed: str | None = None  # the column that holds a vulnerable row's fix
    hub_id: str | None = None

    @property
    def required(self) -> list[str]:
        return [self.text, self.label, *filter(None, [self.weight])]

    def parse_row(self, record: Record, source: str) -> Row:
        label = str(record[self.label]).strip().lower()
        if self.positive is None and label not in _LABELS:
            raise VulnscanError(
                f"{source} has the label {record[self.label]!r}; use 0 and 1, or name one with --positive-label"
            )
        value = _LABELS[label] if self.positive is None else int(label == self.positive.lower())
        return Row(record[self.text], value, self._parse_weight(record, source), parse_cwes(record), source)

    def _parse_weight(self, record: Record, source: str) -> float:
        try:
            weight = float(record[self.weight]) if self.weight else 1.0
        except (TypeError, ValueError):
            weight = math.nan
        if not 0 < weight < math.inf:
            raise VulnscanError(
                f"{source} has the weight {record[self.weight or '']!r}; use a positive number such as 1.5"
            )
        return weight


BENCHMARKS = {
    "devign": Schema(hub_id="DetectVul/devign"),
    "bigvul": Schema("func_before", "vul", fixed="func_after", hub_id="bstee615/bigvul"),
    "draper": Schema("functionSource", "combine", hub_id="claudios/Draper"),
    "primevul": Schema(hub_id="colin/PrimeVul"),
}


def parse_cwes(record: Record) -> tuple[int, ...]:
    """From a `cwe` or `CWE ID` column of text or lists, or from Draper's flags."""
    flags = [name for name, value in record.items() if name.startswith("CWE-") and value in (True, "True", "1")]
    return tuple(map(int, _CWE.findall(str([record.get("cwe"), record.get("CWE ID"), flags]))))


def parse_adjacent_pairs(records: Iterable[Record], source: str) -> Iterator[Edit]:
    """PrimeVul's paired files: a vulnerable row, then its fix."""
    stream = iter(records)
    for first, second in zip(stream, stream, strict=False):
        if {int(first["target"]), int(second["target"])} != {0, 1}:
            raise VulnscanError(f"the paired file of {source} does not alternate vulnerable and fixed rows")
        vulnerable, fixed = (first, second) if int(first["target"]) else (second, first)
        is_reported = vulnerable.get("pair_source", _REPORTED_PAIRS) == _REPORTED_PAIRS
        yield Edit(vulnerable["func"], fixed["func"], "fix", source, parse_cwes(vulnerable), is_reported=is_reported)
