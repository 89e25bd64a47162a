"""Activations on disk: extract once, fit often."""

import hashlib
import sqlite3
from collections.abc import Iterable
from dataclasses import asdict

import numpy as np
from filelock import FileLock

from vulnscan.errors import VulnscanError
from vulnscan.inference.model.extraction_config import EXTRACTOR_VERSION, ExtractionConfig
from vulnscan.inference.model.extractor import Activations
from vulnscan.storage import get_cache_directory, hash_text


class ActivationStore:
    """Every row is committed on its own, so a killed run resumes where it stopped."""

    def __init__(self, extraction_config: ExtractionConfig, precision: str) -> None:
        # The file name hashes this exact text, so a change to it orphans every stored activation.
        fields = ", ".join(f"{name}={value!r}" for name, value in asdict(extraction_config).items())
        key = f"(Reading({fields}), {precision!r}, {EXTRACTOR_VERSION})"
        name = hashlib.sha256(key.encode()).hexdigest()[:16]
        self.path = get_cache_directory() / "activations" / f"{name}.sqlite"
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(self.path, timeout=60, isolation_level=None)
            # SQLite ignores `timeout` when two connections switch a new file to WAL at once.
            with FileLock(self.path.with_suffix(".lock")):
                self._db.executescript(
                    "PRAGMA page_size = 32768; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                    "CREATE TABLE IF NOT EXISTS activations (key BLOB PRIMARY KEY, beyond_context INT, npy BLOB)"
                )
        except (OSError, sqlite3.Error) as error:
            raise self._make_store_error(error) from error

    def find_missing(self, texts: Iterable[str]) -> list[str]:
        query = "SELECT 1 FROM activations WHERE key = ?"
        return [text for text in dict.fromkeys(texts) if not self._db.execute(query, [hash_text(text)]).fetchone()]

    def put(self, key: bytes, activations: Activations) -> None:
        if not np.isfinite(activations.values).all():
            raise VulnscanError("the model gave activations that are not finite; try --device cpu")
        try:
            self._db.execute(
                "INSERT OR IGNORE INTO activations VALUES (?, ?, ?)",
                [key, activations.beyond_context, activations.to_npy()],
            )
        except sqlite3.Error as error:
            raise self._make_store_error(error) from error

    def get(self, text: str) -> Activations | None:
        row = self._db.execute(
            "SELECT npy, beyond_context FROM activations WHERE key = ?", [hash_text(text)]
        ).fetchone()
        return Activations.from_npy(*row) if row else None

    def _make_store_error(self, error: Exception) -> VulnscanError:
        return VulnscanError(
            f"cannot store activations in {self.path} ({error}); free some space or set VULNSCAN_CACHE_DIR"
        )
