import json
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

import pytest
from support import GUARDED, RANKING_ONLY, VULNSCAN, generate_functions, get_json_report, list_imported_modules

from vulnscan.cache import Cache

# The command, with its first scores after one small batch.
SMALL_BATCHES_PROGRAM = """
from vulnscan.cli import main
from vulnscan.inference.model import extractor
from vulnscan.inference.probe import query_activations
extractor._CPU_BATCH_TOKENS, extractor._BATCHES_PER_ROUND, query_activations._ROWS_PER_BATCH = 128, 1, 1
main()
"""


def list_scores(scan):
    return [entry["score"] for entry in scan["functions"]]


@pytest.fixture
def first(project):
    (project / "a.c").write_text(GUARDED + generate_functions("f", 2))
    return get_json_report("scan", "--all")


def test_second_scan_is_cached_and_never_imports_torch(first):
    again = get_json_report("scan", "--all")
    assert (first["summary"]["cached"], again["summary"]["cached"]) == (0, 3)
    assert list_scores(again) == list_scores(first)
    assert "torch" not in list_imported_modules("scan", "--format", "sarif", "--output", "a.html")
    assert get_json_report("scan", "--no-cache")["summary"]["cached"] == 0


@pytest.mark.parametrize("arguments", [["--help"], ["functions"], ["hook"]])
def test_commands_without_a_model_never_import_torch(repo, arguments):
    repo.commit({"a.c": GUARDED})
    repo.stage({"README": "words"})
    assert "torch" not in list_imported_modules(*arguments)


def test_another_precision_does_not_share_scores(first, monkeypatch):
    from vulnscan.inference.model.device import choose_device, choose_dtype

    is_fp32_anyway = (device := choose_device("auto")).type == "cpu" and choose_dtype(device).itemsize == 4
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    scan = json.loads(subprocess.check_output([*VULNSCAN, "scan", "--all", "--format", "json", "--device", "cpu"]))
    assert scan["summary"]["cached"] == (3 if is_fp32_anyway else 0)
    assert list_scores(scan) == pytest.approx(list_scores(first), abs=0.02)


def test_corrupt_cache_is_rebuilt(first, private_cache):
    (private_cache / "scores.sqlite").write_bytes(b"garbage" * 1000)
    damaged = get_json_report("scan", "--all")
    assert list_scores(damaged) == list_scores(first)
    assert "not usable" in damaged["notices"][0]
    assert [get_json_report("scan")["summary"]["cached"] for _ in range(2)] == [0, 3]


def test_damaged_value_is_computed_again(first, private_cache):
    with closing(sqlite3.connect(private_cache / "scores.sqlite")) as db, db:
        db.execute("UPDATE entries SET value = replace(value, '[0.', '[0.9')")
    assert list_scores(get_json_report("scan", "--all")) == list_scores(first)


def test_unwritable_cache_does_not_change_scores(first, project, monkeypatch):
    monkeypatch.setenv("VULNSCAN_CACHE_DIR", str(project / "a.c" / "cache"))
    assert list_scores(get_json_report("scan", "--all")) == list_scores(first)


def test_eight_processes_share_the_cache(private_cache):
    script = (
        "import sys; from vulnscan.cache import Cache; cache = Cache(enabled=True)\n"
        "for n in range(100):\n"
        "    key = f'{sys.argv[1]} {n}'.encode(); cache.put(key, 'v'); cache.flush(); assert cache.get([key])\n"
        "assert cache.warning is None"
    )
    writers = [subprocess.Popen([sys.executable, "-c", script, str(number)]) for number in range(8)]
    assert [writer.wait() for writer in writers] == [0] * 8
    assert count_entries(private_cache) == 800


def test_oldest_entries_are_evicted():
    with closing(Cache(enabled=True, max_entries=2)) as cache:
        for key in (b"a", b"b", b"c"):
            cache.put(key, "v")
        cache.flush()
        assert list(cache.get([b"a", b"b", b"c"])) == [b"b", b"c"]


def count_entries(directory):
    with suppress(sqlite3.Error), closing(sqlite3.connect(directory / "scores.sqlite")) as db:
        return db.execute("SELECT count(*) FROM entries").fetchone()[0]
    return 0


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_stopped_scan_keeps_its_scores_and_the_old_report(project, private_cache, stop, code):
    (project / "a.c").write_text(generate_functions("f", 3000))
    (project / "out.json").write_text("earlier")
    scan = subprocess.Popen(
        [sys.executable, "-c", SMALL_BATCHES_PROGRAM, "scan", RANKING_ONLY, "--all", "--output", "out.json"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it ignored
    )
    while count_entries(private_cache) < 2 and scan.poll() is None:
        time.sleep(0.1)
    scan.send_signal(stop)
    assert (scan.stderr.read(), scan.wait()) == (b"", code)
    assert (project / "out.json").read_text() == "earlier"
    (project / "a.c").write_text(generate_functions("f"))
    assert get_json_report("scan")["summary"]["cached"] == 1
