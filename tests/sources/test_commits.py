"""Which functions a change passes to the model, on real repositories."""

import pytest
from support import GUARDED, UNGUARDED, GitRepo, generate_functions, get_error_line, get_json_report, list_scored_names

from vulnscan.pipeline.changes import find_changed_functions
from vulnscan.sources.diffs import get_staged_diffs
from vulnscan.sources.git import Repository
from vulnscan.sources.selection import Selection


def list_staged_pairs(repo):
    repository = Repository(repo.path)
    pairs = find_changed_functions(get_staged_diffs(repository), Selection()).pairs
    return [(before and before.text.partition(" {")[0], after.text.partition(" {")[0]) for before, after in pairs]


def test_first_commit_is_all_new(repo):
    repo.stage({"a.c": generate_functions("f", 2)})
    assert list_scored_names("scan", "--staged") == ["f0", "f1"]


def test_staged_blob_is_scanned_and_not_the_file(repo):
    repo.commit({"a.c": generate_functions("f") + GUARDED})
    repo.stage({"a.c": generate_functions("f") + UNGUARDED})
    (repo.path / "a.c").write_text(generate_functions("other") + GUARDED)
    assert list_scored_names("scan", "--staged") == ["copy_name"]


def test_comments_layout_and_moves_are_not_changes(repo):
    repo.commit({"a.c": GUARDED + generate_functions("f", 2), "b.c": generate_functions("g", 9)})
    reformatted = GUARDED.replace("\n{", " { /* why */").replace("    ", "\t")
    repo.stage(
        {
            "a.c": generate_functions("f", 2),
            "moved.c": reformatted,
            "b.c": None,
            "renamed.c": generate_functions("g", 9),
        }
    )
    assert list_staged_pairs(repo) == []


def test_copy_is_new_code(repo):
    repo.commit({"a.c": generate_functions("f")})
    repo.stage({"b.c": generate_functions("f")})
    assert list_staged_pairs(repo) == [(None, "int f0(int value)")]


def test_edit_is_paired_across_a_rename_and_a_move(repo):
    repo.commit({"a.c": GUARDED + generate_functions("f", 9)})
    repo.stage({"a.c": generate_functions("f", 9), "b.c": GUARDED.replace("copy_name", "take_name")})
    ((before, after),) = list_staged_pairs(repo)
    assert "copy_name" in before
    assert "take_name" in after


def test_overloads_are_paired_by_signature(repo):
    repo.commit({"a.cpp": "void put(int a) { one(a); }\nvoid put(char *a) { two(a); }\n"})
    repo.stage(
        {"a.cpp": "void put(char *a) { four(a); }\nvoid put(long a) { five(a); }\nvoid put(int a) { six(a); }\n"}
    )
    assert list_staged_pairs(repo) == [("void put(char *a)",) * 2, (None, "void put(long a)"), ("void put(int a)",) * 2]


@pytest.fixture
def diverged(repo):
    repo.commit({"a.c": GUARDED})
    repo.git("checkout", "-qb", "side")
    repo.commit({"a.c": GUARDED.replace("return 0", "return 1"), "side.c": generate_functions("side")})
    repo.git("checkout", "-q", "main")
    repo.commit({"a.c": GUARDED.replace("data[0]", "data[1]"), "main.c": generate_functions("main")})
    return repo


def test_merge_is_scanned_only_for_lines_that_no_parent_has(diverged):
    diverged.git("merge", "--no-commit", "side")
    assert list_scored_names("scan", "--staged") == []
    diverged.stage({"side.c": generate_functions("side").replace("value * 0", "evil()")})
    assert list_scored_names("scan", "--staged") == ["side0"]
    diverged.git("commit", "-qm", "merge")
    (commit,) = get_json_report("replay", "--all")["commits"]
    assert [entry["function"] for entry in commit["functions"]] == ["side0"]


def test_ranges_read_blobs_of_commits_that_are_not_checked_out(diverged):
    assert list_scored_names("scan", "--diff", "main...side") == ["copy_name", "side0"]
    assert list_scored_names("scan", "--diff", "main..side", "side.c") == ["side0"]
    assert list_scored_names("scan", "--diff", "side...") == ["copy_name", "main0"]


def test_work_tree_diff_includes_untracked_files(repo):
    repo.commit({"a.c": GUARDED})
    (repo.path / "a.c").write_text(UNGUARDED)
    (repo.path / "new.c").write_text(generate_functions("f"))
    assert list_scored_names("scan", "--diff", "HEAD") == ["copy_name", "f0"]


@pytest.mark.parametrize("name", ["with space.c", "café.c", "-dash.c", "a[1].c", 'quo"te\t.c'])
def test_any_file_name(repo, name):
    repo.stage({name: GUARDED, "other.c": generate_functions("f")})
    assert [entry["path"] for entry in get_json_report("hook", name, "--all")["functions"]] == [name]


@pytest.mark.parametrize("init", [(), ("--object-format=sha256",)])
def test_index_v4_and_sha256(project, init):
    repo = GitRepo.init(project, *init)
    repo.commit({"a.c": GUARDED})
    repo.git("update-index", "--index-version", "4")
    repo.stage({"a.c": UNGUARDED})
    assert list_scored_names("scan", "--staged") == ["copy_name"]


def test_linked_worktree_has_its_own_index(repo, monkeypatch):
    repo.commit({"a.c": GUARDED})
    repo.git("worktree", "add", "-q", "../linked")
    GitRepo(repo.path.parent / "linked").stage({"a.c": UNGUARDED})
    assert list_scored_names("scan", "--staged") == []
    monkeypatch.chdir("../linked")
    assert list_scored_names("scan", "--staged") == ["copy_name"]


def test_submodule_is_scanned_in_its_own_repository(repo, monkeypatch):
    library = GitRepo.init(repo.path.parent / "library")
    library.commit({"a.c": GUARDED})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library.path, "lib.c")
    GitRepo(repo.path / "lib.c").stage({"a.c": UNGUARDED})
    assert list_scored_names("scan", "--staged") == []
    monkeypatch.chdir("lib.c")
    assert list_scored_names("scan", "--staged") == ["copy_name"]


def test_shallow_clone_error_names_the_fetch_command(diverged, monkeypatch):
    diverged.git("clone", "-q", "--depth=1", "--no-single-branch", diverged.path.as_uri(), "../shallow")
    monkeypatch.chdir("../shallow")
    for arguments in (["scan", "--diff", "origin/side...HEAD"], ["scan", "--diff", "HEAD~1"], ["replay"]):
        assert "git fetch --unshallow" in get_error_line(*arguments)


def test_revision_is_never_an_option(repo):
    repo.commit({"a.c": GUARDED})
    assert "no commit" in get_error_line("scan", "--diff=--output=written")
    assert not (repo.path / "written").exists()


def test_changes_need_a_repository(project):
    assert "git repository" in get_error_line("scan", "--staged")


def test_only_skips_that_the_change_makes_are_listed(repo):
    old_lambda = "auto old = [] { return 1; };\n"
    repo.commit({"a.cpp": old_lambda})
    repo.stage({"a.cpp": old_lambda + "auto fresh = [] { return 2; };\n", "b.c": "\0"})
    assert [(s["path"], s["start_line"]) for s in get_json_report("scan", "--staged")["skipped"]] == [
        ("a.cpp", 2),
        ("b.c", None),
    ]
