from difflib import SequenceMatcher

from hypothesis import given, settings
from hypothesis import strategies as st

from vulnscan.syntax.edits import Hunk, compute_hunks

LINES = st.lists(st.sampled_from("abcdef"), max_size=30)


@given(LINES, LINES)
@settings(derandomize=True, max_examples=200, deadline=None)
def test_ordinary_edits_have_the_hunks_of_difflib(old, new):
    old, new = ["old", *old, "old"], ["new", *new, "new"]
    opcodes = SequenceMatcher(None, old, new).get_opcodes()
    expected = [Hunk(range(*opcode[1:3]), range(*opcode[3:])) for opcode in opcodes if opcode[0] != "equal"]
    assert compute_hunks("\n".join(old), "\n".join(new)) == expected


def test_a_long_repetitive_function_has_one_hunk_for_each_edited_line():
    old = [f"total += values[{index % 200}];" for index in range(8000)]
    new = [line if index % 3 else "reset();" for index, line in enumerate(old)]
    expected = [Hunk(range(index, index + 1), range(index, index + 1)) for index in range(0, 8000, 3)]
    assert compute_hunks("\n".join(old), "\n".join(new)) == expected
