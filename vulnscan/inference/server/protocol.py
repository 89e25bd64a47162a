"""The server's socket path and message format.

Each message is one line of JSON. The server first sends its status. The client sends `{"queries": [...]}`, each
from `Query.to_fields`, and gets a prediction for each, or sends `{"stop": true}`. With `"prefetch": true` the
server only keeps the activations for the next request, and then closes the connection. A client cancels a
request by disconnecting. An empty line from the server is a heartbeat: the request is making progress. A server
that is busy with another request closes the connection.
"""

import json
import os
import socket
import stat
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vulnscan.errors import VulnscanError
from vulnscan.inference.model.environment import compute_environment_key
from vulnscan.inference.model.extraction_config import EXTRACTOR_VERSION
from vulnscan.inference.probe.metadata import Probe
from vulnscan.inference.probe.prediction import Query
from vulnscan.storage import get_cache_directory, hash_text
from vulnscan.version import VERSION

DEFAULT_IDLE_MINUTES = 30.0
_PROTOCOL_VERSION = 5
HEARTBEAT = b"\n"
_MAX_SOCKET_PATH_BYTES = 103  # `sun_path` on macOS, less its terminator; Linux allows 107


def get_socket_path() -> Path:
    """One for each user and cache directory. Not inside that directory: a socket's path holds about 100 bytes."""
    if not hasattr(socket, "AF_UNIX"):
        raise VulnscanError("the warm server needs Unix sockets, which this system lacks; scan without it")
    relative_path = Path(f"vulnscan-{os.getuid()}", f"{hash_text(str(get_cache_directory())).hex()[:12]}.sock")
    path = tempfile.gettempdir() / relative_path
    if len(os.fsencode(path)) > _MAX_SOCKET_PATH_BYTES:
        path = "/tmp" / relative_path
    directory = path.parent
    try:
        directory.mkdir(mode=0o700, exist_ok=True)
        status = directory.lstat()
    except OSError as error:
        raise VulnscanError(f"cannot create {directory} ({error.strerror}); set TMPDIR") from error
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise VulnscanError(f"{directory} is not a directory that only you can open; remove it, or set TMPDIR")
    return path


def compute_identity(probe: Probe, device: str) -> str:
    """A server with another identity could give other scores, so it is not used."""
    return hash_text(
        json.dumps([VERSION, _PROTOCOL_VERSION, EXTRACTOR_VERSION, probe.content_hash, compute_environment_key(device)])
    ).hex()


def encode_queries(queries: Sequence[Query], *, prefetch: bool = False) -> bytes:
    return encode({"queries": [query.to_fields() for query in queries], "prefetch": prefetch})


def decode_queries(request: dict[str, Any]) -> list[Query]:
    return [Query.from_fields(fields) for fields in request["queries"]]


def encode(message: object) -> bytes:
    return json.dumps(message).encode() + b"\n"
