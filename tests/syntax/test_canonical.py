import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import PARSER, ROOT

from vulnscan.syntax.canonical import canonicalize
from vulnscan.syntax.edits import Hunk, compute_hunks


def test_text_has_one_statement_to_a_line_and_maps_back():
    mapped = canonicalize('int f( char*p )\n{ // why\n  if(p&&\n     *p) return g("a  /* b */");\n  x=-1;y++;\n}')
    assert mapped.text.split("\n") == [
        "int f(char *p) {",
        "if (p && *p)",
        'return g("a  /* b */");',
        "x = -1;",
        "y++;",
        "}",
    ]
    assert mapped.spans == ((0, 1), (2, 3), (3, 3), (4, 4), (4, 4), (5, 5))


def test_directives_keep_their_own_lines():
    assert canonicalize("a(\n# ifdef X\n1,\n#endif\n2);").text == "a(\n#ifdef X\n1,\n#endif\n2);"


def test_adjacent_strings_are_merged_unless_an_escape_would_change():
    assert canonicalize('f("a " \n "b");').text == 'f("a b");'
    assert canonicalize(r'f("\x1" "a");').text == r'f("\x1" "a");'


TEMPLATES = f'void f(std::map<int, std::vector<int>> &m) {{ g([&](int a) {{ return a; }}, "{"long text " * 12}"); }}'


@pytest.mark.skipif(not shutil.which("clang-format"), reason="needs clang-format")
@pytest.mark.parametrize("code", [PARSER, (ROOT / "examples" / "ring.cpp").read_text(), TEMPLATES], ids=range(3))
def test_clang_format_styles_give_the_same_text(code):
    llvm, gnu = (
        subprocess.run(["clang-format", f"--style={style}"], input=code, text=True, capture_output=True).stdout
        for style in ("LLVM", "GNU")
    )
    assert llvm != gnu
    assert canonicalize(llvm).text == canonicalize(gnu).text == canonicalize(code).text


TOKENS = ["a", "if", "else", "case", "int", "1", '"s"', "'c'", *"{}()[];,*&-+=<>:?!", "->", "++", "::", "&&"]
GAPS = [" ", "\n", "\t", "\r\n", " /* } */ ", " // {\n", " \\\n"]


@given(st.lists(st.tuples(st.sampled_from(TOKENS), st.sampled_from(GAPS)), max_size=30))
@settings(derandomize=True, max_examples=500, deadline=None)
def test_no_layout_or_comment_changes_the_text(pairs):
    spaced = canonicalize("".join(token + gap for token, gap in pairs))
    assert spaced.text == canonicalize(" ".join(token for token, _ in pairs)).text
    assert len(spaced.spans) == (spaced.text.count("\n") + 1 if pairs else 0)


def test_hunks_locate_removals_and_additions():
    assert compute_hunks("a\nb\nc\nd", "a\nc\nd\ne") == [Hunk(range(1, 2), range(1, 1)), Hunk(range(4, 4), range(3, 4))]
    assert compute_hunks("", "a\nb") == [Hunk(range(0), range(2))]
