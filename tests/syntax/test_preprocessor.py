import pytest

from vulnscan.syntax.constants import apply_operator, decode_escapes, evaluate_condition, parse_integer
from vulnscan.syntax.macros import Macro
from vulnscan.syntax.preprocessor import PreprocessedFile, split_definition

MACROS = {fields[0]: Macro(*fields) for fields in map(split_definition, ["LEVEL 2", "AT_LEAST(n) (LEVEL >= n)"])}
BLANKED_TEXTS = {
    "comments": ("a /* b\nc */ d // e\nf", ["a", "d", "f"]),
    "comment-delimiter-in-string": ('a "//" b', ["a", '"//"', "b"]),
    "continued-directive": ("a\n  # define B \\\n c\nd", ["a", "d"]),
    "byte-order-mark": ("\ufeff#define A\nb", ["b"]),
    "non-ascii-name": ("caf\xe9", ["caf$"]),
}
CONFIGURATIONS = {
    "ifdef": ("#ifdef LEVEL\na\n#else\nb\n#endif", ["a"]),
    "ifndef": ("#ifndef LEVEL\na\n#else\nb\n#endif", ["b"]),
    "first-true-branch": ("#if LEVEL > 2\na\n#elif LEVEL > 1\nb\n#elif 1\nc\n#else\nd\n#endif\ne", ["b", "e"]),
    "elifdef": ("#if 0\na\n#elifdef LEVEL\nb\n#endif", ["b"]),
    "defined": ("#if defined LEVEL && !defined(OTHER)\na\n#endif", ["a"]),
    "function-like-macro": ("#if AT_LEAST(3)\na\n#else\nb\n#endif", ["b"]),
    "group-inside-inactive-branch": ("#if 0\n#if 0\na\n#else\nb\n#endif\nc\n#endif\nd", ["d"]),
    "feature-switches": ("#if HAVE_POLL && defined(CONFIG_NET)\na\n#endif", ["a"]),
    "group-opened-before-range": ("a\n#else\nb\n#endif\nc", ["a", "c"]),
    "unmatched-endif": ("a\n#endif\nb", ["a", "b"]),
}


@pytest.mark.parametrize("name", BLANKED_TEXTS)
def test_comments_and_directives_are_blanked_with_offsets_kept(name):
    text, expected = BLANKED_TEXTS[name]
    blanked = PreprocessedFile(text).text
    assert (blanked.split(), len(blanked)) == (expected, len(text))


@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_inactive_branches_are_blanked_with_offsets_kept(name):
    text, expected = CONFIGURATIONS[name]
    selected = PreprocessedFile(text).select_configuration(0, len(text), MACROS)
    assert (selected.split(), len(selected)) == (expected, len(text))


def test_directive_excludes_comments_and_splices():
    (directive,) = PreprocessedFile("/*\n#if 0\n*/\n#define A \\\n 1 // one\n").directives
    assert (directive.name, directive.operand.split(), directive.start) == ("define", ["A", "1"], 12)


def test_iteration_sees_macros_that_caller_adds():
    macros = {}
    text = "#define A\n#ifdef A\n#define B\n#else\n#define C\n#endif"
    for directive, is_active in PreprocessedFile(text).iterate_directives(macros):
        if is_active and directive.name == "define":
            macros[directive.operand] = Macro(*split_definition(directive.operand))
    assert list(macros) == ["A", "B"]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("1 + 2 * 3 == 7", True),
        ("(1 + 2) * 3 == 7", False),
        ("8 - 4 - 2 == 2", True),
        ("1 || 0 && 0", True),
        ("~0 == -1", True),
        ("UNKNOWN", False),
        ("!__has_feature(modules)", True),
        ("1 / 0", False),
        ("", False),
    ],
)
def test_evaluate_condition(condition, expected):
    assert evaluate_condition(condition) is expected


@pytest.mark.parametrize(
    ("literal", "expected"),
    [("0x1FUL", (31, "ul")), ("017", (15, "")), ("0b101", (5, "")), ("1'000", (1000, "")), ("1.5", None)],
)
def test_parse_integer(literal, expected):
    assert parse_integer(literal) == expected


@pytest.mark.parametrize(
    ("left", "name", "right", "expected"), [(-7, "/", 2, -3), (-7, "%", 2, -1), (1, "%", 0, None), (1, "<<", -1, None)]
)
def test_operator_has_c_semantics(left, name, right, expected):
    assert apply_operator(name, left, right) == expected


def test_decode_escapes():
    assert decode_escapes(r"\x41\101\n\0\\\"") == 'AA\n\0\\"'
