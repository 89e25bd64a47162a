import os
from pathlib import Path

import pytest
from support import generate_functions, get_error_line, get_json_report


def list_files(*arguments, **options):
    found = get_json_report("functions", *arguments, **options)
    return sorted({entry["path"] for entry in found["functions"]}), {s["path"]: s["reason"] for s in found["skipped"]}


def write_sources(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(generate_functions("f"))


def test_gitignore_is_honoured_and_what_it_hides_is_listed(project):
    write_sources(project, "a.C", "build/b.c", "src/gen.c", "src/keep_gen.c", "notes.txt")
    (project / ".gitignore").write_text("build/\n*gen.c\n!\n")
    (project / "src" / ".gitignore").write_text("!keep_gen.c\n")
    ignored = dict.fromkeys(["build/", "src/gen.c"], "ignored by .gitignore")
    assert list_files() == (["a.C", "src/keep_gen.c"], ignored)
    assert list_files("src")[0] == ["src/keep_gen.c"]
    assert list_files("build", "src/gen.c")[0] == ["build/b.c", "src/gen.c"]


def test_tracked_file_is_scanned_despite_gitignore(repo):
    repo.commit({"lib/core.c": generate_functions("f")})
    repo.commit({".gitignore": "lib\n"})
    write_sources(repo.path, "lib/made.c")
    assert list_files() == (["lib/core.c"], {"lib/made.c": "ignored by .gitignore"})


def test_every_spelling_of_a_path_has_the_same_report_path(repo, monkeypatch):
    write_sources(repo.path, "src/a.c")
    monkeypatch.chdir("src")
    found = get_json_report("functions", "a.c", "./a.c", "../src", repo.path / "src" / "a.c")["functions"]
    assert [entry["path"] for entry in found] == ["src/a.c"]


def test_links_and_pipes_neither_hang_nor_escape(project):
    write_sources(project.parent, "outside/secret.c")
    (project / "loop").symlink_to(".")
    (project / "out").symlink_to("../outside")
    (project / "link.c").symlink_to("../outside/secret.c")
    (project / "self.c").symlink_to("self.c")
    os.mkfifo(project / "pipe.c")
    scanned, skipped = list_files()
    assert not scanned
    assert skipped.keys() == {"loop/", "out/", "link.c", "self.c", "pipe.c"}


def test_excludes_and_the_size_limit_apply_to_named_files(project):
    write_sources(project, "vendor/a.c", "b.c")
    assert list_files("vendor/a.c", "b.c", "--exclude", "vendor/") == (["b.c"], {"vendor/a.c": "excluded"})
    assert "--max-file-mb" in list_files("b.c", "--max-file-mb", 0.00001)[1]["b.c"]


def test_missing_path_is_an_error(project):
    assert "nowhere does not exist" in get_error_line("scan", "nowhere")


@pytest.mark.skipif(not Path("/proc/self/mem").exists(), reason="needs a file that even root cannot read")
def test_unreadable_file_is_listed_and_fails_the_run(project):
    assert "unreadable" in next(iter(list_files("/proc/self/mem", code=2)[1].values()))
