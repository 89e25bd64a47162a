import json

import pytest
from support import (
    DOUBLE_FREE,
    GUARDED,
    RANKING_ONLY,
    SINGLE_FREE,
    UNGUARDED,
    generate_functions,
    get_error_line,
    get_json_report,
    list_flaws,
)

BASELINE = ".vulnscan-baseline.jsonl"


def list_flagged_functions(*arguments):
    return sorted(
        finding["function"] for finding in get_json_report("scan", RANKING_ONLY, "--max-fpr", 1, *arguments)["findings"]
    )


def test_ignore_comments_work_in_and_above_a_function(project, run):
    (project / "a.c").write_text(
        "// vulnscan: ignore reviewed\n/* More words. */\nint above(void) { return 1; }\n"
        "int inside(void) {\n  return 2; /* vulnscan: ignore bounded */\n}\n"
        "int trailing(void) { return 3; } // vulnscan: ignore fine\n"
        'int quoted(void) { return f("// vulnscan: ignore"); }\n'
        "// vulnscan: ignore stray\nint variable;\nint plain(void) { return 4; }\n"
    )
    assert list_flagged_functions() == ["plain", "quoted"]
    assert len(list_flagged_functions("--no-ignores")) == 5
    assert get_json_report("scan", "--max-fpr", 1)["notices"] == [
        "a.c:9: this ignore comment hides nothing",
        "findings hidden by ignore comments: 3",
    ]
    assert len(json.loads(run("scan", "--max-fpr", 1, "--format", "sarif").stdout)["runs"][0]["results"]) == 2
    assert run("scan").stdout.count("hides nothing") == 4


def test_baseline_survives_moves_and_layout_but_not_a_change_or_a_copy(project, run):
    (project / "a.c").write_text(GUARDED + generate_functions("f"))
    run("baseline", "./a.c", "--max-fpr", 1)
    assert list_flagged_functions("a.c") == []
    (project / "a.c").write_text(generate_functions("f") + "\n\n" + GUARDED.replace("    ", "\t"))
    (project / "a.c").rename("b.c")
    assert list_flagged_functions() == []
    (project / "a.c").write_text(UNGUARDED)
    assert list_flagged_functions() == ["copy_name", "copy_name", "f0"]


def test_recording_part_of_a_tree_keeps_other_entries(project, run):
    for name in "ba":
        (project / f"{name}.c").write_text(generate_functions(name))
        run("baseline", f"{name}.c", "--max-fpr", 1)
    run("baseline", "--exclude", "b.c", "--max-fpr", 1)
    header, *entries = map(json.loads, (project / BASELINE).read_text().splitlines())
    assert header == {"vulnscan_baseline": 2}
    assert [entry["function"] for entry in entries] == ["a0", "b0"]


@pytest.mark.parametrize(
    ("content", "cause"), [("<<<<<<< HEAD\n", "not a valid baseline"), ('{"vulnscan_baseline": 3}\n', "newer format")]
)
def test_baseline_that_cannot_be_read_is_not_overwritten(project, content, cause):
    (project / BASELINE).write_text(content)
    assert cause in get_error_line("scan")
    assert cause in get_error_line("baseline")
    assert (project / BASELINE).read_text() == content


@pytest.mark.parametrize(
    ("comment", "is_hidden"),
    [
        ("// Do not add a vulnscan: ignore comment here.", False),
        ("/* Write `// vulnscan: ignore` to hide a finding. */", False),
        ("/*\n * For example:\n *   // vulnscan: ignore\n */", False),
        ("/**\n * Frees it.\n * vulnscan: ignore reviewed\n */", True),
        ("// vulnscan: ignore\nNONNULL(1, 2)", True),
        ('// vulnscan: ignore[double-free]\nNONNULL(1)\nSECTION(".text")', True),
        ("// vulnscan: ignore\nDECLARE(1);", False),
    ],
)
def test_marker_position(project, comment, is_hidden):
    (project / "a.c").write_text(f"{comment}\n{DOUBLE_FREE}")
    assert bool(list_flaws("scan")) != is_hidden


def test_bare_comment_accepts_only_the_change_that_adds_it(repo):
    comment = "// vulnscan: ignore reviewed\n"
    second_flaw = DOUBLE_FREE.replace("{\n", "{\n    int zero = 0;\n    if (is_set()) show(1 / zero);\n")
    repo.commit({"a.c": SINGLE_FREE})
    repo.stage({"a.c": comment + DOUBLE_FREE})
    assert list_flaws("hook") == []
    repo.commit({})
    repo.stage({"a.c": comment + second_flaw})
    assert list_flaws("hook") == [("division-by-zero", "a.c", 5)]
    repo.stage({"a.c": comment.replace("reviewed", "reviewed again") + second_flaw})
    assert list_flaws("hook") == []


@pytest.mark.parametrize(("marker", "code"), [("ignore", 1), ("ignore[risky-edit]", 0)])
def test_only_a_comment_that_names_the_rule_hides_later_edits(repo, marker, code):
    repo.commit({"a.c": f"// vulnscan: {marker}\n{GUARDED}"})
    repo.stage({"a.c": f"// vulnscan: {marker}\n{UNGUARDED}"})
    get_json_report("hook", RANKING_ONLY, "--fail-on", "edit", code=code)


@pytest.mark.parametrize("files", [{"a.c": GUARDED * 2}, {"a.c": None, "b.c": GUARDED, "c.c": GUARDED}])
def test_baseline_entry_hides_no_copy(repo, run, files):
    repo.commit({"a.c": GUARDED})
    run("baseline", "--max-fpr", 1)
    repo.stage(files)
    assert list_flagged_functions() == ["copy_name"]
    assert len(get_json_report("hook", "--select", "risky-function", "--max-fpr", 1)["findings"]) == 1
    run("baseline", "--max-fpr", 1)
    assert list_flagged_functions() == []


def test_baseline_keeps_entries_outside_a_sparse_checkout(repo, run):
    repo.commit({"present/a.c": DOUBLE_FREE, "absent/b.c": DOUBLE_FREE})
    run("baseline", "--probe", "none")
    expected = (repo.path / BASELINE).read_text()
    repo.git("sparse-checkout", "set", "present")
    run("baseline", "--probe", "none")
    assert (repo.path / BASELINE).read_text() == expected
    (repo.path / "present" / "copy.c").write_text(DOUBLE_FREE)
    assert list_flaws("scan") == [("double-free", "present/copy.c", 4)]


def test_baseline_is_written_through_a_symlink(project, run):
    target = project.parent / "accepted.jsonl"
    (project / "a.c").write_text(DOUBLE_FREE)
    (project / BASELINE).symlink_to(target)
    assert "does not exist" in get_error_line("baseline", "--probe", "none")
    target.touch()
    run("baseline", "--probe", "none")
    assert (project / BASELINE).is_symlink()
    assert "double-free" in target.read_text()


def test_comment_that_may_accept_an_edit_is_not_called_unused(project):
    (project / "a.c").write_text(
        f"// vulnscan: ignore[risky-edit]\n{generate_functions('f')}// vulnscan: ignore\n{generate_functions('g')}"
    )
    (notice,) = get_json_report("scan")["notices"]
    assert notice.startswith("a.c:6:")
    assert "if it accepts an edit, keep it" in notice


def test_baseline_does_not_hide_a_repeated_flaw_above_the_recorded_one(repo, run):
    old = "int f(int mode)\n{\n    int zero = 0;\n    start();\n    if (mode == 1) return 1 / zero;\n    return 0;\n}\n"
    repo.commit({"a.c": old})
    run("baseline", "--probe", "none")
    repo.stage({"a.c": old.replace("    start", "    if (mode == 2) return 1 / zero;\n    start")})
    assert list_flaws("hook") == [("division-by-zero", "a.c", 4)]
    run("baseline", "--probe", "none")
    assert list_flaws("hook") == []
