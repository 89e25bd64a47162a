import sqlite3
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

from filelock import FileLock

from vulnscan.inference.probe.metadata import open_probe
from vulnscan.training.activations.store import ActivationStore


def test_a_first_open_waits_for_a_concurrent_first_open(tmp_path, monkeypatch):
    config = open_probe().metadata.extraction_config
    path = tmp_path / "activations" / ActivationStore(config, "float32").path.name
    path.parent.mkdir()
    monkeypatch.setenv("VULNSCAN_CACHE_DIR", str(tmp_path))
    with ThreadPoolExecutor(1) as pool:
        # The locks that another process holds while it switches the new file to WAL.
        with FileLock(path.with_suffix(".lock")), closing(sqlite3.connect(path)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            missing = pool.submit(lambda: ActivationStore(config, "float32").find_missing(["a"]))
            wait([missing], timeout=1)
        assert missing.result() == ["a"]
