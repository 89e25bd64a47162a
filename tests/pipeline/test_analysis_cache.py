import pytest

from vulnscan.pipeline.analysis_cache import CachingFlawFinder
from vulnscan.rules.flaws import FlawFinder
from vulnscan.sources.provider import OverlayProvider

FILES = {
    "src/main.c": '#include "api.h"\nvoid run(char *p) { char name[SIZE]; name[7] = 0; drop(p); free(p); }\n',
    "src/api.h": '#include "config.h"\nvoid drop(char *p);\n',
    "include/config.h": "#define SIZE 8\n",
    "src/drop.c": "void drop(char *p) { (void)p; }\n",
    "src/other.c": "int other(void) { return 0; }\n",
}


def find_rules(files, models=()):
    analysis = CachingFlawFinder(OverlayProvider(files), models, use_cache=True).find_flaws("src/main.c")
    return [candidate.rule for function in analysis.functions for candidate in function.candidates]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"include/config.h": "#define SIZE 4\n"}, "buffer-overflow"),
        ({"src/config.h": "#define SIZE 4\n"}, "buffer-overflow"),
        ({"src/drop.c": "void drop(char *p) { free(p); }\n"}, "double-free"),
        ({"src/drop.c": "", "src/other.c": "void drop(char *p) { free(p); }\n"}, "double-free"),
    ],
    ids=["indirect header", "nearer header", "callee", "moved callee"],
)
def test_changed_dependency_invalidates_entry(changes, expected):
    assert find_rules(FILES) == []
    assert find_rules(FILES | changes) == [expected]


def test_new_definition_of_unknown_callee_invalidates_entry():
    assert find_rules(FILES | {"src/drop.c": ""}) == []
    assert find_rules(FILES | {"src/drop.c": "void drop(char *p) { free(p); }\n"}) == ["double-free"]


def test_user_models_are_part_of_the_key():
    assert find_rules(FILES) == []
    assert find_rules(FILES, [{"names": ["drop"], "parameters": ["p"], "releases": {"p": "malloc"}}]) == ["double-free"]


def test_hit_equals_analysis_and_ignores_unrelated_change(monkeypatch):
    files = FILES | {"include/config.h": "#define SIZE 4\n"}
    expected = CachingFlawFinder(OverlayProvider(files), (), use_cache=True).find_flaws("src/main.c")
    monkeypatch.delattr(FlawFinder, "find_flaws")
    provider = OverlayProvider(files | {"src/other.c": "int other(void) { return 1; }\n"})
    assert CachingFlawFinder(provider, (), use_cache=True).find_flaws("src/main.c") == expected
    assert expected.functions[0].candidates
