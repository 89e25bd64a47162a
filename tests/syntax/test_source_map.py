import pytest

from vulnscan.syntax.parser import get_text, parse_source
from vulnscan.syntax.source_map import MappedSource, Replacement

BASE_OFFSET = 100
TEXT = "left = MAX + right;"
EXPANDED = MappedSource(TEXT, BASE_OFFSET).rewrite([Replacement(7, 10, "(4096 * 2)", "MAX")])
SHORTENED = EXPANDED.rewrite([Replacement(0, 7, "")])


def find_range(source, fragment):
    start = source.text.index(fragment)
    return start, start + len(fragment)


@pytest.mark.parametrize(
    ("source", "fragment", "expected_text", "expected_macro"),
    [
        pytest.param(MappedSource(TEXT, BASE_OFFSET), "MAX", "MAX", None, id="not-rewritten"),
        pytest.param(EXPANDED, "left", "left", None, id="before-expansion"),
        pytest.param(EXPANDED, "4096", "MAX", "MAX", id="inside-expansion"),
        pytest.param(EXPANDED, "right", "right", None, id="after-expansion"),
        pytest.param(EXPANDED, "2) + right", "MAX + right", None, id="across-end-of-expansion"),
        pytest.param(SHORTENED, "4096", "MAX", "MAX", id="inside-expansion-after-two-rewrites"),
        pytest.param(SHORTENED, "right", "right", None, id="after-two-rewrites"),
    ],
)
def test_range_maps_to_file(source, fragment, expected_text, expected_macro):
    start, end = source.get_file_range(*find_range(source, fragment))
    assert TEXT[start - BASE_OFFSET : end - BASE_OFFSET] == expected_text
    assert source.find_macro(*find_range(source, fragment)) == expected_macro


def test_overlapping_replacement_is_dropped():
    replacements = [Replacement(0, 2, "x"), Replacement(1, 3, "y"), Replacement(2, 3, "z")]
    assert MappedSource("abcd").rewrite(replacements).text == "xzd"


@pytest.mark.parametrize(
    "statement",
    [
        pytest.param("step();", id="standard"),
        pytest.param("for_each(item, list) { step(item); }", id="statement-macro"),
        pytest.param("next = va_arg(arguments, struct item *);", id="type-argument"),
        pytest.param("char __user *bytes = get_bytes();", id="annotation"),
    ],
)
def test_parsed_node_maps_to_file_after_repairs(statement):
    text = f"int run(void) {{ {statement} return 7; }}"
    root, source = parse_source(MappedSource(text), is_cpp=False, is_type_name=lambda _name: False)
    assert not root.has_error
    node = root.children[0].child_by_field_name("body").named_children[-1]
    assert get_text(node) == text[slice(*source.get_file_range(node.start_byte, node.end_byte))] == "return 7;"
