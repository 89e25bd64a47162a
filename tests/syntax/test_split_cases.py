import json
from pathlib import Path

import pytest

from vulnscan.syntax.split import split_content

CASES = Path(__file__).parents[1] / "cases" / "split"
EXPECTED = json.loads((CASES / "expected.json").read_bytes())


@pytest.mark.parametrize("name", EXPECTED)
def test_case_is_split_exactly(name):
    functions = split_content(name, (CASES / name).read_bytes()).functions
    found = [{"name": f.name, "start_line": f.start_line, "end_line": f.end_line} for f in functions]
    assert found == EXPECTED[name]
