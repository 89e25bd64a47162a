"""The cache directory, content hashes and atomic writes."""

import hashlib
import os
import shutil
from pathlib import Path

from platformdirs import user_cache_path

from vulnscan.errors import VulnscanError


def get_cache_directory() -> Path:
    return Path(os.environ.get("VULNSCAN_CACHE_DIR") or user_cache_path("vulnscan")).absolute()


def hash_text(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()


def compute_short_digest(*parts: str) -> str:
    """Stored in baselines and SARIF fingerprints, so it must not change."""
    return hash_text("\n".join(parts)).hex()[:16]


def write_atomically(path: Path, content: bytes) -> None:
    """Replaces `path` in one step, so a reader or a crash sees the old file or the new one."""
    temporary_path = path.with_name(f".{os.urandom(8).hex()}.tmp")  # `path.name` may have the maximum length
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with temporary_path.open("xb") as stream:
            stream.write(content)
        if path.is_file():
            shutil.copymode(path, temporary_path)
        temporary_path.replace(path)
    except OSError as error:
        raise VulnscanError(f"cannot write {path}: {error.strerror}; choose a writable path") from error
    finally:
        if os.path.lexists(temporary_path):
            temporary_path.unlink()
