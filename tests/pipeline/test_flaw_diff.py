"""A scan of changes reports the flaws that the new revision has and the old one does not."""

import pytest
from support import DOUBLE_FREE, SINGLE_FREE, generate_functions, get_json_report, list_flaws

FILL = "void fill(void)\n{\n    char buffer[SIZE];\n    buffer[7] = 0;\n}\n"
LONG_DOUBLE_FREE = DOUBLE_FREE.replace("{\n", '{\n    log_message(LEVEL_DEBUG, "releasing the current allocation");\n')


def test_introduced_flaw_fails_the_edit_gate_in_every_mode(repo):
    repo.commit({"a.c": SINGLE_FREE})
    repo.stage({"a.c": DOUBLE_FREE})
    expected = [("double-free", "a.c", 4)]
    for arguments in (["hook"], ["scan", "--staged"], ["scan", "--diff", "HEAD"]):
        assert list_flaws(*arguments, "--fail-on", "edit", code=1) == expected
    repo.commit({})
    assert list_flaws("scan", "--diff", "HEAD~1..HEAD") == expected
    assert len(get_json_report("replay", "--probe", "none")["commits"][0]["findings"]) == 1
    assert get_json_report("replay", "--revert", "--probe", "none")["commits"][0]["findings"] == []


@pytest.mark.parametrize(
    "files",
    [
        {"a.c": "\n\n" + LONG_DOUBLE_FREE.replace("{\n", "{\n    start();\n") + generate_functions("f", 9)},
        {"a.c": LONG_DOUBLE_FREE.replace("release", "dispose") + generate_functions("f", 9)},
        {"a.c": LONG_DOUBLE_FREE.replace("buffer", "block") + generate_functions("f", 9)},
        {"a.c": None, "b.c": LONG_DOUBLE_FREE + generate_functions("f", 10)},
        {"a.c": generate_functions("f", 9), "b.c": LONG_DOUBLE_FREE},
    ],
    ids=["edited", "renamed function", "renamed variable", "renamed file", "moved function"],
)
def test_existing_flaw_is_not_reported(repo, files):
    repo.commit({"a.c": LONG_DOUBLE_FREE + generate_functions("f", 9)})
    repo.stage(files)
    assert list_flaws("scan")
    assert list_flaws("scan", "--staged") == []


def test_second_flaw_with_the_same_sink_is_reported_on_its_own_line(repo):
    old = "int f(int mode)\n{\n    int zero = 0;\n    start();\n    if (mode == 1) return 1 / zero;\n    return 0;\n}\n"
    repo.commit({"a.c": old})
    repo.stage({"a.c": old.replace("    start", "    if (mode == 2) return 1 / zero;\n    start")})
    assert list_flaws("scan", "--staged") == [("division-by-zero", "a.c", 4)]


def test_flaw_in_an_unchanged_function_is_reported_with_its_score(repo):
    repo.commit({"a.c": "#define SIZE 8\n" + FILL})
    repo.stage({"a.c": "#define SIZE 4\n" + FILL})
    (finding,) = get_json_report("scan", "--staged", "--max-fpr", 1)["findings"]
    assert (finding["rule"], finding["line"]) == ("buffer-overflow", 5)
    assert finding["score"] > 0


def test_staged_scan_reads_staged_headers(repo):
    source = '#include "size.h"\n' + FILL
    repo.commit({"include/size.h": "#define SIZE 8\n", "a.c": source})
    repo.stage({"include/size.h": "#define SIZE 4\n", "a.c": source + "// changed\n"})
    (repo.path / "include" / "size.h").write_text("#define SIZE 8\n")
    assert list_flaws("scan", "--staged") == [("buffer-overflow", "a.c", 5)]
    assert list_flaws("scan") == []


def test_merge_reports_only_flaws_that_neither_parent_has(repo):
    repo.commit({"a.c": SINGLE_FREE})
    repo.git("checkout", "-qb", "side")
    repo.commit({"side.c": DOUBLE_FREE})
    repo.git("checkout", "-q", "main")
    repo.commit({"main.c": generate_functions("f")})
    repo.git("merge", "--no-commit", "side")
    assert list_flaws("hook") == []
    repo.stage({"a.c": DOUBLE_FREE})
    assert list_flaws("hook") == [("double-free", "a.c", 4)]


def test_edit_gate_passes_a_flaw_in_a_file_that_is_scanned_whole(repo):
    repo.commit({"old.c": DOUBLE_FREE})
    repo.stage({"new.c": generate_functions("f")})
    assert list_flaws("hook", "old.c", "new.c", "--fail-on", "edit") == [("double-free", "old.c", 4)]


def test_replay_prints_one_line_for_commits_without_a_finding(repo, run):
    commits = [repo.commit({"a.c": text}) for text in (SINGLE_FREE, DOUBLE_FREE, f"int count;\n{SINGLE_FREE}")]
    output = run("replay", "-n", 3, "--probe", "none").stdout
    assert [commit in output for commit in commits] == [False, True, False]
    assert "2 commits without a finding, with 2 changed functions (skipped: 1;" in output


@pytest.mark.parametrize(
    ("path", "is_hidden"),
    [
        ("tests/a.c", True),
        ("src/Unit-Tests/io/a.c", True),
        ("test.c", False),
        ("latest/a.c", False),
        ("examples/a.c", False),
    ],
)
def test_scan_of_changes_reports_only_errors_in_test_directories(repo, path, is_hidden):
    repo.commit({"README": ""})
    repo.stage({path: DOUBLE_FREE + "void leak(void) { char *p = malloc(1); }\n"})
    everything = {("double-free", path, 4), ("memory-leak", path, 6)}
    assert set(list_flaws("scan", "--staged")) == ({("double-free", path, 4)} if is_hidden else everything)
    notices = get_json_report("scan", "--staged", "--probe", "none")["notices"]
    assert notices == ["findings hidden by the limit to errors in test directories: 1"] * is_hidden
    assert set(list_flaws("scan", "--staged", "--no-ignores")) == set(list_flaws("scan")) == everything
