import pytest
from flaw_cases import CASES, analyze_functions, list_findings, read_case


@pytest.mark.parametrize("name", CASES)
def test_flaw_is_found_on_its_line(name):
    lines = [finding.span.line for finding in list_findings(analyze_functions(*read_case(name, "bad")))]
    assert any(abs(line - expected) <= 1 for line in lines for expected in CASES[name]["lines"]), lines


@pytest.mark.parametrize("name", CASES)
def test_fixed_twin_is_fully_analyzed_and_clear(name):
    functions = analyze_functions(*read_case(name, "good"))
    assert {function.incomplete_reason for function in functions} == {None}
    assert list_findings(functions) == []
