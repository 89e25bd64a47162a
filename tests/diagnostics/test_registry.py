import pytest
from support import ROOT, get_error_line, get_json_report

from vulnscan.diagnostics.registry import SEVERITIES, list_rules

FLAW_RULES = [rule for rule in list_rules() if rule.is_flaw]


def test_every_rule_is_complete():
    assert all(rule.title and rule.description and rule.severity in SEVERITIES for rule in list_rules())
    assert all(rule.cwes and rule.flawed_example != rule.fixed_example for rule in FLAW_RULES)


@pytest.mark.parametrize("rule", FLAW_RULES, ids=lambda rule: rule.id)
def test_flawed_example_is_reported_and_fixed_example_is_not(project, rule):
    def scan(code):
        arguments = ("scan", "-", "--stdin-filename", f"example.{rule.example_language}", "--probe", "none")
        return get_json_report(*arguments, stdin=code)["findings"]

    cwes = {finding["cwe"] for finding in scan(rule.flawed_example) if finding["rule"] == rule.id}
    assert cwes
    assert cwes <= {f"CWE-{cwe}" for cwe in rule.cwes}
    assert scan(rule.fixed_example) == []


def test_rules_command_lists_and_explains(run):
    assert [line.split()[0] for line in run("rules").stdout.splitlines()] == [rule.id for rule in list_rules()]
    assert all(part in run("rules", "double-free").stdout for part in ("CWE-415", "Fixed:", "ignore[double-free]"))
    assert "did you mean 'double-free'" in get_error_line("rules", "doublefree")


def test_rules_page_is_current(run):
    advice = "run `vulnscan rules --markdown > docs/rules.md`"
    assert (ROOT / "docs" / "rules.md").read_text() == run("rules", "--markdown").stdout, advice
