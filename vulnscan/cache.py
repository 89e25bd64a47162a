"""A key-value cache in SQLite. A cache error sets `warning` and counts as a miss."""

import sqlite3
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from vulnscan.storage import get_cache_directory

SCORE_CACHE_FILE = "scores.sqlite"
_FLUSH_INTERVAL_SECONDS = 0.5
_LOCK_TIMEOUT_SECONDS = 10
_MAX_ENTRIES = 2_000_000
_CORRUPTION_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def get_cache_path(file_name: str = SCORE_CACHE_FILE) -> Path:
    return get_cache_directory() / file_name


class Cache:
    """Text values under binary keys. Thread-safe. Writes are batched, so the file lock is held only briefly."""

    def __init__(self, file_name: str = SCORE_CACHE_FILE, *, enabled: bool, max_entries: int = _MAX_ENTRIES) -> None:
        self.warning: str | None = None
        self._path = get_cache_path(file_name)
        self._enabled, self._max_entries = enabled, max_entries
        self._connections: dict[int, sqlite3.Connection] = {}  # by thread id
        self._pending: dict[bytes, str] = {}
        self._pending_lock = threading.Lock()
        self._flushed_at = time.monotonic()

    def get(self, keys: list[bytes]) -> dict[bytes, str]:
        entries: dict[bytes, str] = {}
        if self._enabled:
            with self._handle_cache_errors(), self._get_connection() as connection:
                connection.execute("BEGIN")  # one lock for all lookups
                for key in keys:
                    entries.update(connection.execute("SELECT key, value FROM entries WHERE key = ?", [key]))
        return {
            key: entry[8:]
            for key, entry in entries.items()
            if isinstance(entry, str) and _add_checksum(entry[8:]) == entry
        }

    def put(self, key: bytes, value: str) -> None:
        with self._pending_lock:
            self._pending[key] = _add_checksum(value)
        if time.monotonic() - self._flushed_at > _FLUSH_INTERVAL_SECONDS:
            self.flush()

    def flush(self) -> None:
        with self._pending_lock:
            pending, self._pending = self._pending, {}
        if self._enabled and pending:
            with self._handle_cache_errors(), self._get_connection() as connection:
                connection.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", pending.items())
                eviction = "DELETE FROM entries WHERE rowid <= (SELECT max(rowid) FROM entries) - ?"
                connection.execute(eviction, [self._max_entries])
        self._flushed_at = time.monotonic()

    def close(self) -> None:
        """Closes the connections of all threads, so call it after they have finished."""
        self.flush()
        while self._connections:
            self._connections.popitem()[1].close()

    def _get_connection(self) -> sqlite3.Connection:
        thread_id = threading.get_ident()
        if thread_id not in self._connections:
            self._path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            # `close` may run on another thread.
            connection = sqlite3.connect(self._path, timeout=_LOCK_TIMEOUT_SECONDS, check_same_thread=False)
            self._connections[thread_id] = connection
            connection.execute("PRAGMA synchronous = OFF")  # a file corrupted by a power failure is rebuilt
            connection.execute("CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, value TEXT)")
        return self._connections[thread_id]

    @contextmanager
    def _handle_cache_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            self.warning = f"the cache {self._path} is not usable ({error}), so the scan was slower"
            code = getattr(error, "sqlite_errorcode", None)
            if code in (*_CORRUPTION_CODES, sqlite3.SQLITE_BUSY):  # otherwise every write would wait for the timeout
                self._enabled = False
            if code in _CORRUPTION_CODES:
                with suppress(OSError):
                    self._path.unlink()


def _add_checksum(text: str) -> str:
    """SQLite does not detect a corrupt value, and a changed digit would still parse."""
    return f"{zlib.crc32(text.encode()):08x}{text}"
