import json

import pytest
from support import GUARDED, UNGUARDED, generate_functions, get_json_report
from synthetic import function

from vulnscan.inference.probe.metadata import open_probe
from vulnscan.rules.edits.facts import is_reported
from vulnscan.training.data.mined_file import read_mined
from vulnscan.training.mining.commit_messages import is_security_fix


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Check the length (CVE-2020-1234)", True),
        ("parser: fix heap-buffer-overflow", True),
        ("Handle short input\n\nFound by OSS-Fuzz.", True),
        ("Add a test for CVE-2020-1234", False),
        ('Revert "fix use-after-free"', False),
        ("Fix a memory leak", False),
    ],
)
def test_security_fixes_are_detected_from_commit_messages(message, expected):
    assert is_security_fix(message) == expected


@pytest.mark.parametrize("limits", [[], ["--fixes", 2, "--ordinary", 2]], ids=["in workers", "in one process"])
def test_mining_yields_labeled_edits(repo, run, limits):
    ordinary = repo.commit({"a.c": generate_functions("f")})
    introducing_commit = repo.commit({"a.c": generate_functions("f", 2) + UNGUARDED}, "Add names")
    fixed = {"a.c": generate_functions("f", 2) + GUARDED, "tests/t.c": generate_functions("t", 5)}
    fix = repo.commit(fixed, f"Fix a buffer overflow\n\nFixes: {introducing_commit[:12]}\nFixes: 0123456789ab")
    repo.commit({"README": "words"})
    run("mine", ".", "--split", "test", *limits)
    mined = read_mined(repo.path / "mined.jsonl")["test"]
    assert [(edit.kind, edit.commit, edit.before, edit.after, edit.cwes) for edit in mined.edits] == [
        ("fix", fix, UNGUARDED.strip(), GUARDED.strip(), (119,)),
        ("introducing", introducing_commit, "", UNGUARDED.strip(), (119,)),
        ("ordinary", ordinary, "", generate_functions("f").strip(), ()),
    ]
    assert len(mined.tree) == 8
    assert [is_reported(edit.evidence) for edit in mined.edits] == [True, True, False]


def test_without_a_trailer_blame_finds_the_commit_that_wrote_the_fixed_line(repo, run):
    introducing_commit = repo.commit({"a.c": UNGUARDED})
    repo.commit({"a.c": UNGUARDED.replace("    ", "\t").replace("return 0", "return 1")})
    repo.git("mv", "a.c", "b.c")
    repo.commit({})
    repo.commit({"b.c": GUARDED.replace("return 0", "return 1")}, "Fix a buffer overflow")
    repo.git("config", "blame.ignoreRevsFile", "missing")
    for most, expected in ((1, [introducing_commit]), (0, [])):
        run("mine", ".", "--split", "test", "--introducing", most)
        edits = read_mined(repo.path / "mined.jsonl")["test"].edits
        assert [edit.commit for edit in edits if edit.kind == "introducing"] == expected


def test_mine_then_train_tunes_and_calibrates_the_base_probe(repo, run):
    for number in range(16):
        repo.commit({f"{number}.c": function(number, 1)})
        repo.commit({f"{number}.c": function(number, 0)}, "Fix a buffer overflow")
    repo.commit({"kept.c": generate_functions("f", 3)})
    run("mine", ".", "--introducing", 0)
    records = [json.loads(line) for line in (repo.path / "mined.jsonl").read_text().splitlines()]
    # Commit names vary from run to run, and with them the deal; each function's edits must stay together.
    for record in records[1:]:
        if edit := record.get("edit"):
            number = next((n for n in range(16) if function(n, 0)[:15] == edit["after"][:15]), 0)
            record["split"] = "train" if number < 10 else "validation" if number < 14 else "test"
    (repo.path / "mined.jsonl").write_text("\n".join(map(json.dumps, records)))
    run("train", "--base", "default", "--dataset", "mined=mined.jsonl")
    tuned = open_probe("probe")
    assert tuned.metadata.edit_calibration.reference == "4 ordinary function edits (project)"
    assert tuned.weights.read_bytes() != open_probe().weights.read_bytes()
    assert get_json_report("scan", "kept.c", "--probe", "probe")["summary"]["functions"] == 3
    assert (
        "undone security fixes: probe" in run("evaluate", "--probe", "probe", "--dataset", "mined=mined.jsonl").stdout
    )
