"""Real pushes through `hooks/pre-push`, with the flaw rules as a gate."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from support import DOUBLE_FREE, ROOT, generate_functions


@pytest.fixture(autouse=True)
def published_repository(repo, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    repo.commit({"old.c": DOUBLE_FREE, ".vulnscan.toml": 'probe = "none"\nfail-on = "flaw"\n'})
    repo.git("clone", "-q", "--bare", ".", "../origin")
    shutil.copy(ROOT / "hooks" / "pre-push", repo.path / ".git" / "hooks")


def test_push_to_a_url_scans_only_the_new_commits(repo):
    repo.commit({"new.c": generate_functions("f")})
    assert "0 findings in 1 function of 1 file" in repo.git("push", "../origin", "main")


def test_ref_with_spaces_is_scanned(repo):
    repo.commit({"new.c": DOUBLE_FREE.replace("release", "drop")}, "add a flaw")
    output = repo.git("push", "../origin", "HEAD^{/add a flaw}:refs/heads/main", check=False)
    assert "1 finding in 1 function" in output
    assert "failed to push" in output


@pytest.mark.parametrize("command", ["merge", "rebase"])
def test_upstream_commits_are_not_reported(repo, command):
    repo.git("checkout", "-qb", "theirs")
    repo.commit({"theirs.c": DOUBLE_FREE.replace("release", "theirs")})
    repo.git("clone", "-q", "--bare", ".", "../upstream")
    repo.git("remote", "add", "-f", "upstream", "../upstream")
    repo.git("remote", "add", "-f", "origin", "../origin")
    repo.git("checkout", "-q", "main")
    repo.commit({"ours.c": DOUBLE_FREE.replace("release", "ours")})
    repo.git(command, "upstream/theirs")
    output = repo.git("push", "origin", "main", check=False)
    assert "ours.c:4" in output
    assert "1 finding in 1 function" in output


def test_deleted_branch_is_not_scanned(repo):
    repo.git("push", "--no-verify", "../origin", "main:topic")
    assert "finding" not in repo.git("push", "../origin", ":topic")
