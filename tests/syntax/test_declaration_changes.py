import pytest

from vulnscan.syntax.declaration_changes import find_redeclared_names
from vulnscan.syntax.split import split_text


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("enum kind { A, B, COUNT };", "enum kind { A, B, C, COUNT };", {"COUNT"}),
        ("enum kind { A, B };", "enum kind { A, B, C };", set()),
        ("enum kind { A = 1, B };", "enum kind { A = 2, B };", {"A", "B"}),
        ("struct row rows[] = { { NULL, A }, { NULL, B } };", "struct row rows[] = { { NULL, A } };", {"rows"}),
        ("int *cursor = NULL;", "char *cursor = NULL;", {"cursor"}),
    ],
)
def test_only_names_that_can_change_their_meaning_are_redeclared(before, after, expected):
    assert find_redeclared_names(split_text("a.h", before), split_text("a.h", after)) == expected
