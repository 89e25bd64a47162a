"""A harmful change alerts however it is made, and a harmless refactoring does not."""

import pytest
from support import (
    CHECK,
    DOUBLE_FREE,
    GUARDED,
    RANKING_ONLY,
    SINGLE_FREE,
    UNGUARDED,
    get_json_report,
    list_flaws,
    list_scored_names,
)

from vulnscan.pipeline.includers import MAX_INCLUDER_COUNT

SHORT_CHECK = "    if (length > sizeof(name) || length > available_size)\n        return -1;\n"
SHORT = f"int set(char *data, int length)\n{{\n{SHORT_CHECK}    memcpy(name, data, length);\n}}\n"
HEADER = "#define CHECK_INDEX(index) if ((index) >= 8) return\n"
INCLUDER = """\
#include "check.h"
void fill(void)
{
    char buffer[8];
    int index = 8;
    CHECK_INDEX(index);
    buffer[index] = 0;
}
"""


def list_removed_lines(*arguments):
    findings = get_json_report("hook", "--select", "risky-edit", *arguments)["findings"]
    return [line for finding in findings for line in finding["removed"]]


def list_skips():
    return [
        (skip["path"], skip["start_line"], skip["end_line"])
        for skip in get_json_report("hook", "--probe", "none")["skipped"]
    ]


def strip_lines(text):
    return [line.strip() for line in text.splitlines()]


@pytest.mark.parametrize(("code", "check", "name"), [(GUARDED, CHECK, "copy_name"), (SHORT, SHORT_CHECK, "set")])
def test_check_is_deleted_during_a_rename(repo, code, check, name):
    repo.commit({"a.c": code})
    repo.stage({"a.c": code.replace(check, "").replace(name, f"{name}_v2")})
    assert strip_lines(check)[0] in list_removed_lines()


def test_check_is_deleted_while_the_function_and_its_parameters_are_renamed(repo):
    repo.commit({"a.c": SHORT})
    repo.stage({"a.c": "int store(char *source, int count)\n{\n    memcpy(name, source, count);\n}\n"})
    assert strip_lines(SHORT_CHECK)[0] in list_removed_lines()


def test_rename_alone_is_silent(repo):
    repo.commit({"a.c": UNGUARDED})
    repo.stage({"a.c": UNGUARDED.replace("copy_name", "copy_name_v2")})
    assert get_json_report("hook", "--max-fpr", 0.5)["findings"] == []
    assert len(get_json_report("hook", "--top", 1)["findings"]) == 1


def test_code_that_leaves_an_excluded_directory_is_scanned(repo):
    repo.commit({"vendor/a.c": GUARDED, "vendor/b.c": DOUBLE_FREE})
    repo.stage({"vendor/a.c": None, "vendor/b.c": None, "src/a.c": UNGUARDED, "src/b.c": DOUBLE_FREE})
    assert ("double-free", "src/b.c", 4) in list_flaws("hook", "--exclude", "vendor/")
    assert strip_lines(CHECK)[0] in list_removed_lines("--exclude", "vendor/")


@pytest.mark.parametrize("directive", ["#if 0", "#ifdef DEBUG", "#ifndef NDEBUG"])
def test_disabling_a_check_alerts_and_enabling_it_does_not(repo, directive):
    repo.commit({"a.c": GUARDED})
    repo.stage({"a.c": GUARDED.replace(CHECK, f"{directive}\n{CHECK}#endif\n")})
    assert list_removed_lines() == strip_lines(CHECK)
    repo.commit({})
    repo.stage({"a.c": GUARDED})
    assert get_json_report("hook", RANKING_ONLY)["findings"] == []


@pytest.mark.parametrize(("fixed_branch", "other_branch"), [("main", "side"), ("side", "main")])
def test_merge_that_drops_a_fix_alerts(repo, fixed_branch, other_branch):
    repo.commit({"a.c": UNGUARDED, "b.c": DOUBLE_FREE})
    repo.git("branch", "side")
    repo.git("checkout", "-q", fixed_branch)
    repo.commit({"a.c": GUARDED, "b.c": SINGLE_FREE})
    repo.git("checkout", "-q", other_branch)
    repo.commit({"a.c": UNGUARDED.replace("return 0", "return 1")})
    repo.git("checkout", "-q", "main")
    repo.git("merge", "--no-commit", "side")
    assert (list_flaws("hook"), list_scored_names("hook", "--probe", "none")) == ([], [])
    repo.git("checkout", other_branch, "--", "a.c", "b.c")
    assert ("double-free", "b.c", 4) in list_flaws("hook")
    assert strip_lines(CHECK)[0] in list_removed_lines()
    repo.commit({})
    (commit,) = get_json_report("replay", "--probe", "none")["commits"]
    assert "double-free" in [finding["rule"] for finding in commit["findings"]]


@pytest.mark.parametrize("body", [GUARDED, DOUBLE_FREE])
def test_moving_a_body_behind_a_wrapper_is_silent(repo, body):
    signature = body.partition("\n")[0]
    name = signature.split()[1].partition("(")[0]
    call = "return copy_name_impl(record, data, size)" if body == GUARDED else "release_impl(buffer)"
    repo.commit({"a.c": body})
    repo.stage({"a.c": f"static {body.replace(name, f'{name}_impl')}{signature}\n{{\n    {call};\n}}\n"})
    assert get_json_report("hook")["findings"] == []


def test_changed_lines_outside_functions_are_listed(repo):
    old = f"#define LIMIT 8\n{SINGLE_FREE}int table[] = {{1, 2}};\n"
    repo.commit({"a.c": old})
    repo.stage({"a.c": f"#include <stdio.h>\n// comment\nint get_size(void);\n{old.replace('free', 'drop')}"})
    assert list_skips() == []
    repo.stage({"a.c": old.replace("8", "9").replace("2}", "3}")})
    assert list_skips() == [("a.c", 1, 1), ("a.c", 6, 6)]


def test_emptied_macro_is_reported_in_the_files_that_include_its_header(repo):
    includers = {f"src/{index:02}.c": INCLUDER for index in range(MAX_INCLUDER_COUNT + 1)}
    others = {"lib/check.h": HEADER, "lib/a.c": INCLUDER, "src/00.c": INCLUDER + DOUBLE_FREE}
    repo.commit({"src/check.h": HEADER, **includers, **others})
    repo.stage({"src/check.h": "#define CHECK_INDEX(index)\n"})
    *analyzed, skipped = includers
    assert list_flaws("hook", "src/check.h") == [("buffer-overflow", path, 7) for path in analyzed]
    assert list_skips() == [("src/check.h", 1, 1), (skipped, None, None)]
