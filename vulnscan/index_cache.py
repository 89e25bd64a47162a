"""Memoizes what is computed from file contents, in memory and on disk, for all revisions and later scans."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

from vulnscan.cache import Cache
from vulnscan.storage import hash_text

INDEX_CACHE_FILE = "index.sqlite"
_MAX_ENTRIES = 200_000
_MAX_CHARACTERS_IN_MEMORY = 4_000_000  # as JSON
_ANALYSIS_PACKAGES = ("sources", "syntax", "analysis", "index", "rules")
_SOURCE_SUFFIXES = (".py", ".toml", ".h", ".hpp")

_active: ContextVar["IndexCache | None"] = ContextVar("index_cache", default=None)


class IndexCache:
    def __init__(self, *, uses_disk: bool) -> None:
        self.disk = Cache(INDEX_CACHE_FILE, enabled=uses_disk, max_entries=_MAX_ENTRIES)
        self._values: dict[bytes, Any] = {}
        self._character_count = 0

    @contextmanager
    def activate(self) -> Iterator[None]:
        """`memoize` uses this cache inside the block."""
        token = _active.set(self)
        try:
            yield
        finally:
            _active.reset(token)
            self.disk.flush()

    def get_or_compute(self, key: bytes, compute: Callable[[], Any]) -> Any:
        if key in self._values:
            return self._values[key]
        if entry := self.disk.get([key]).get(key):
            value = json.loads(entry)
        elif (value := compute()) is None:
            return None
        else:
            self.disk.put(key, entry := json.dumps(value))
        self._character_count += len(entry)
        if self._character_count > _MAX_CHARACTERS_IN_MEMORY:
            self._values, self._character_count = {}, len(entry)
        self._values[key] = value
        return value


def memoize(kind: str, inputs: str, compute: Callable[[], Any]) -> Any:
    """`inputs` must determine the result of `compute`, a JSON value whose tuples may come back as lists.

    None is not stored. Without an active cache, this only calls `compute`.
    """
    if (index_cache := _active.get()) is None:
        return compute()
    return index_cache.get_or_compute(hash_text(f"{compute_code_digest()}\n{kind}\n{inputs}"), compute)


@cache
def compute_code_digest() -> str:
    """Of the analyzer's source, so that no entry outlives the code that computed it."""
    files = (
        directory / name
        for package in _ANALYSIS_PACKAGES
        for directory, _, names in Path(__file__).with_name(package).walk()
        for name in names
        if name.endswith(_SOURCE_SUFFIXES)
    )
    return hash_text("\0".join(sorted(file.read_text("utf-8") for file in files))).hex()
