"""The rule registry, loaded on first use from `rules/*.toml`. Each file holds one family of rules."""

import difflib
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from vulnscan.errors import VulnscanError

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")
_RULE_DIRECTORY = Path(__file__).with_name("rules")
_RANKING_FAMILY = "ranking"


@dataclass(frozen=True, slots=True)
class Rule:
    id: str
    title: str
    description: str
    cwes: tuple[int, ...]
    severity: Severity
    flawed_example: str = ""
    fixed_example: str = ""
    example_language: str = "c"
    family: str = ""
    security_severity: float | None = None  # overrides the SARIF value that `severity` implies

    @property
    def is_flaw(self) -> bool:
        """A flaw rule reports what the analysis found; a ranking rule reports a probe's score."""
        return self.family != _RANKING_FAMILY


def list_rules() -> list[Rule]:
    """The flaw rules by family, then the ranking rules."""
    return list(_load_rules().values())


def get_rule(rule_id: str) -> Rule:
    rules = _load_rules()
    if rule_id not in rules:
        guesses = difflib.get_close_matches(rule_id, rules, n=1)
        advice = f"did you mean {guesses[0]!r}?" if guesses else "`vulnscan rules` lists the rule ids"
        raise VulnscanError(f"unknown rule {rule_id!r}; {advice}")
    return rules[rule_id]


@cache
def _load_rules() -> dict[str, Rule]:
    rules = [
        Rule(**{**table, "cwes": tuple(table["cwes"])}, family=path.stem)
        for path in sorted(_RULE_DIRECTORY.glob("*.toml"))
        for table in tomllib.loads(path.read_text("utf-8"))["rules"]
    ]
    return {rule.id: rule for rule in sorted(rules, key=lambda rule: not rule.is_flaw)}
