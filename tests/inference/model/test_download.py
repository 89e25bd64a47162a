import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import GUARDED, VULNSCAN

from vulnscan.inference.model.extraction_config import DEFAULT_MODEL, DEFAULT_REVISION

FILES = {
    "config.json": b"{}",
    "tokenizer.json": b"{ }",
    "tokenizer_config.json": b"{  }",
    "model.safetensors": b"weights" * 100,
}


def compute_blob_name(name):
    content = FILES[name]
    if name.endswith(".safetensors"):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.is_responsive.wait()
        name = self.path.partition("?")[0].rpartition("/")[2]
        tree = [
            {"type": "file", "path": path, "size": len(content), "oid": compute_blob_name(path)}
            for path, content in FILES.items()
        ]
        body = FILES.get(name) or json.dumps(tree).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-Repo-Commit", DEFAULT_REVISION)
        if name in FILES:
            self.send_header("ETag", compute_blob_name(name))
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_arguments):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.is_responsive = threading.Event()
        server.is_responsive.set()
        for name in [name for name in os.environ if name.startswith("HF_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_download_accepts_a_timeout_that_overflows_epoll(hub, project, monkeypatch):
    monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", str(10**9))
    monkeypatch.setenv("HF_ENDPOINT", f"http://localhost:{hub.server_port}")
    monkeypatch.setenv("no_proxy", "localhost")
    assert run_command("download").returncode == 0


@pytest.fixture
def snapshot(hub, project, tmp_path):
    assert run_command("download").returncode == 0
    return tmp_path / "hf" / "hub" / f"models--{DEFAULT_MODEL.replace('/', '--')}" / "snapshots" / DEFAULT_REVISION


def run_command(*arguments):
    """In a subprocess, because the hub client reads its environment on import."""
    return subprocess.run([*VULNSCAN, *arguments], capture_output=True, text=True, timeout=300)


def test_download_fails_when_the_hub_stalls(hub, project, monkeypatch):
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "1")
    hub.is_responsive.clear()
    # The hub client sleeps for 23 s in all between its retries.
    script = "import time; time.sleep = lambda _seconds: None; from vulnscan.cli import main; main()"
    result = subprocess.run([sys.executable, "-c", script, "download"], capture_output=True, text=True, timeout=300)
    assert result.returncode == 2
    assert "timed out" in result.stderr.splitlines()[-1]


def test_download_repairs_truncated_and_altered_files(snapshot):
    (snapshot / "model.safetensors").write_bytes(b"weights")
    (snapshot / "config.json").write_bytes(b"[]")
    assert run_command("download").returncode == 0
    assert {path.name: path.read_bytes() for path in snapshot.iterdir()} == FILES


def test_scan_rejects_weights_that_changed_after_they_were_verified(snapshot, project):
    (project / "a.c").write_text(GUARDED)
    (snapshot / "model.safetensors").write_bytes(FILES["model.safetensors"][:-1] + b"S")
    result = run_command("scan")
    assert result.returncode == 2
    assert "model.safetensors is corrupt" in result.stderr


def test_a_partial_snapshot_is_not_a_local_model(snapshot):
    assert "not here" not in run_command("info").stdout
    (snapshot / "tokenizer_config.json").unlink()
    assert "not here" in run_command("info").stdout
