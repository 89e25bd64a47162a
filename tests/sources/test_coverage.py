"""Code is scanned or listed as skipped, and every mode selects the same files."""

import os
import shutil

import pytest
from support import DOUBLE_FREE, SINGLE_FREE, GitRepo, get_error_line, get_json_report, list_flaws

from vulnscan.sources.limits import MAX_FILE_BYTES

MODES = [("scan",), ("scan", "--staged"), ("scan", "--diff", "HEAD")]
EMBEDDING_NAMES = ["a.inc", "a.h.in", "a.def", "a.m", "a.mm", "a.y"]


def get_skips(*arguments):
    return {skip["path"]: skip["reason"] for skip in get_json_report(*arguments, "--probe", "none")["skipped"]}


def list_flawed_paths(*arguments):
    return sorted(path for _, path, _ in list_flaws(*arguments))


@pytest.fixture(autouse=True)
def first_commit(repo):
    repo.commit({"README": "text\n"})


@pytest.fixture
def submodule(repo):
    library = GitRepo.init(repo.path.parent / "library")
    library.commit({"a.c": SINGLE_FREE})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library.path, "lib")
    repo.commit({})
    return GitRepo(repo.path / "lib")


def test_submodule_pointer_change_is_listed(repo, submodule):
    submodule.commit({"a.c": DOUBLE_FREE})
    assert "a submodule" in get_skips("scan", "--diff", "HEAD")["lib/"]
    repo.stage({})
    assert "a submodule" in get_skips("hook")["lib/"]
    repo.commit({})
    assert "a submodule" in get_skips("scan", "--diff", "HEAD~1..HEAD")["lib/"]


def test_submodule_that_is_not_checked_out_is_listed(repo, submodule):
    repo.git("submodule", "deinit", "-f", "lib")
    (repo.path / "empty").mkdir()
    for arguments in (["scan"], ["scan", "lib"]):
        ((path, reason),) = get_skips(*arguments).items()
        assert path == "lib/"
        assert "not checked out" in reason


def test_committed_file_of_a_submodule_is_scanned_despite_gitignore(repo, submodule):
    submodule.commit({"a.c": DOUBLE_FREE})
    submodule.commit({".gitignore": "a.c\n"})
    assert list_flawed_paths("scan") == ["lib/a.c"]


@pytest.mark.parametrize("mode", MODES)
def test_lfs_pointers_and_embedding_files_are_listed(repo, mode):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"
    repo.stage({"large.c": pointer, **dict.fromkeys(EMBEDDING_NAMES, DOUBLE_FREE)})
    skips = get_skips(*mode)
    assert "Git LFS pointer" in skips.pop("large.c")
    assert skips.keys() == set(EMBEDDING_NAMES)


def test_embedding_file_is_scanned_if_the_user_names_it(repo, monkeypatch):
    repo.commit({"a.inc": DOUBLE_FREE})
    assert list_flawed_paths("scan", ".", "a.inc") == ["a.inc"]
    assert get_skips("scan", ".", "a.inc") == {}
    monkeypatch.setenv("PRE_COMMIT", "1")
    assert get_skips("hook", "a.inc").keys() == get_skips("hook", "--whole-files", "a.inc").keys() == {"a.inc"}


@pytest.mark.parametrize("name", ["fix.patch", "compile_commands.json"])
def test_unsupported_input_is_an_error_alone_and_listed_beside_sources(repo, name):
    repo.stage({name: "[]\n", "a.c": SINGLE_FREE})
    assert "not a source file" in get_error_line("scan", "--probe", "none", name)
    assert get_skips("scan", name, "a.c", "README").keys() == {name, "README"}


@pytest.mark.parametrize("obstacle", ["owner", "corrupt index"])
def test_committed_file_is_scanned_when_git_refuses_the_repository(repo, monkeypatch, obstacle):
    repo.commit({"gen.c": DOUBLE_FREE})
    repo.commit({".gitignore": "gen*.c\n"})
    shutil.copy("gen.c", "gen_untracked.c")
    if obstacle == "owner":
        monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
        assert "dubious ownership" in repo.git("status", check=False)
        assert list_flawed_paths("scan") == ["gen.c"]
    else:
        (repo.path / ".git" / "index").write_text("corrupt")
        assert list_flawed_paths("scan") == ["gen.c", "gen_untracked.c"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("negation", ["!vendor/x/ours.c", "!ours.c", "!**/x/our*", "!./vendor/x/ours.c"])
def test_negated_exclude_selects_the_same_files_in_every_mode(repo, mode, negation):
    repo.stage(dict.fromkeys(["vendor/x/ours.c", "vendor/x/theirs.c", "vendor/y/theirs.c"], DOUBLE_FREE))
    assert list_flawed_paths(*mode, "--exclude", "vendor/", "--exclude", negation) == ["vendor/x/ours.c"]


def test_info_exclude_applies_in_every_work_tree(repo, monkeypatch):
    (repo.path / ".git" / "info" / "exclude").write_text("local*.c\n")
    repo.commit({".gitignore": "!local_kept.c\n"})
    repo.git("worktree", "add", "-q", "../linked")
    for directory in (repo.path, repo.path.parent / "linked"):
        monkeypatch.chdir(directory)
        for name in ("local.c", "local_kept.c"):
            (directory / name).write_text(DOUBLE_FREE)
        assert list_flawed_paths("scan") == list_flawed_paths("scan", "--diff", "HEAD") == ["local_kept.c"]
        assert get_skips("scan") == {"local.c": "ignored by .git/info/exclude"}


@pytest.mark.parametrize("key", ["filter.a.b.clean", "filter.a.b.process", "core.fsmonitor", "core.hooksPath"])
def test_work_tree_diff_runs_no_program_from_the_git_config(repo, tmp_path, key):
    repo.commit({"a.c": SINGLE_FREE, "b.c": SINGLE_FREE, ".gitattributes": "*.c filter=a.b\n"})
    program = tmp_path / "post-index-change"
    program.write_text(f"#!/bin/sh\ntouch {tmp_path}/executed\n")
    program.chmod(0o755)
    repo.git("config", key, tmp_path if key == "core.hooksPath" else program)
    repo.git("config", "filter.a.b.required", "true")
    (repo.path / "a.c").write_text(DOUBLE_FREE)
    os.utime("b.c", (1, 1))  # git must read the file to compare it, and then updates the index
    assert list_flawed_paths("scan", "--diff", "HEAD") == ["a.c"]
    assert not (tmp_path / "executed").exists()


@pytest.mark.parametrize("mode", MODES[:2])
def test_raised_size_limit_applies_to_the_flaw_analysis(repo, mode):
    repo.stage({"large.c": f"/* {'x' * MAX_FILE_BYTES} */\n{DOUBLE_FREE}"})
    assert list_flawed_paths(*mode, "--max-file-mb", 40) == ["large.c"]
