import pytest

from vulnscan.syntax.macros import MAX_EXPANSION_DEPTH, Macro, MacroExpander, split_arguments
from vulnscan.syntax.preprocessor import split_definition

EXPANSIONS = {
    "object-like": (["SIZE 4"], "a[SIZE]", "a[4]"),
    "whole-names-only": (["SIZE 4"], "SIZE_MAX", "SIZE_MAX"),
    "literals-are-kept": (["A 4"], "\"A\" 'A'", "\"A\" 'A'"),
    "nested-invocation": (["TWICE(x) (x + x)"], "TWICE(TWICE(1))", "((1 + 1) + (1 + 1))"),
    "function-like-without-arguments": (["F(x) x"], "p = F;", "p = F;"),
    "no-parameters": (["F() 1"], "F()", "1"),
    "space-before-parenthesis": (["F (x)"], "F(1)", "(x)(1)"),
    "self-reference": (["A A + 1"], "A", "A + 1"),
    "mutual-recursion": (["A B", "B A"], "A", "A"),
    "alias-of-function-like": (["F(x) x + 1", "G F"], "G(2)", "2 + 1"),
    "stringification": (["NAME(x) #x", "A 1"], "NAME(A)", '"A"'),
    "pasted-name-is-rescanned": (["JOIN(a, b) a ## b", "A 1", "AB 2"], "JOIN(A, B)", "2"),
    "variadic": (["LOG(f, ...) printf(f, __VA_ARGS__)"], "LOG(a, b, c)", "printf(a, b, c)"),
    "named-variadic": (["LOG(rest...) printf(rest)"], "LOG(a, b)", "printf(a, b)"),
    "empty-variadic-drops-comma": (["LOG(f, ...) printf(f, ##__VA_ARGS__)"], "LOG(a)", "printf(a)"),
    "assertion-stays-call": (["ASSERT(x) ((void)0)"], "ASSERT(p)", "ASSERT(p)"),
    "noreturn-is-kept": (["__attribute__(x)"], "__attribute__((noreturn))", "__attribute__((noreturn))"),
    "unclosed-invocation": (["F(x) x"], "F(1", "F(1"),
}


def create_expander(definitions):
    return MacroExpander({fields[0]: Macro(*fields) for fields in map(split_definition, definitions)})


@pytest.mark.parametrize("name", EXPANSIONS)
def test_expansion(name):
    definitions, text, expected = EXPANSIONS[name]
    assert create_expander(definitions).expand(text).replace(" ", "") == expected.replace(" ", "")


def test_expansion_does_not_join_adjacent_tokens():
    assert create_expander(["NEGATIVE -1"]).expand("-NEGATIVE").split() == ["-", "-1"]


def test_replacement_covers_whole_invocation():
    (replacement,) = create_expander(["F(x) x"]).find_expansions("a + F(b) + c")
    assert (replacement.start, replacement.end, replacement.text.strip(), replacement.macro) == (4, 8, "b", "F")


@pytest.mark.parametrize(
    "definitions",
    [
        pytest.param([f"M{level} M{level + 1}" for level in range(MAX_EXPANSION_DEPTH + 2)], id="depth"),
        pytest.param([f"M{level} M{level + 1} M{level + 1}" for level in range(30)], id="size"),
    ],
)
def test_only_invocation_beyond_limit_stays_unexpanded(definitions):
    assert create_expander([*definitions, "SIZE 4"]).expand("M0 SIZE").split() == ["M0", "4"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param(" (a, g(b, c));", (["a", "g(b, c)"], 13), id="nested-call"),
        pytest.param("(\",)\", ',')", (['",)"', "','"], 11), id="delimiters-in-literals"),
        pytest.param("(,)", (["", ""], 3), id="empty-arguments"),
        pytest.param("(a, b", None, id="unclosed"),
        pytest.param("+ (a)", None, id="no-list"),
    ],
)
def test_split_arguments(text, expected):
    assert split_arguments(text, 0) == expected
