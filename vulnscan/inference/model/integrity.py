"""Checks a snapshot in the hub's cache against the content hashes that name its blobs."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path

from vulnscan.errors import VulnscanError
from vulnscan.storage import compute_short_digest, get_cache_directory, write_atomically

_BLOB_NAME = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_SHA256_LENGTH = 64


def list_corrupt_files(snapshot: Path, patterns: list[str], *, use_cache: bool) -> list[Path]:
    """With `use_cache`, a file that has passed is not hashed again until its inode, size or timestamps change."""
    paths = sorted(path for pattern in patterns for path in snapshot.glob(pattern))
    return [path for path in paths if not _is_intact(path, use_cache=use_cache)]


def _is_intact(path: Path, *, use_cache: bool) -> bool:
    expected = path.readlink().name if path.is_symlink() else ""
    if not _BLOB_NAME.fullmatch(expected):  # a cache without symbolic links records no hash
        return True
    record_path = get_cache_directory() / "verified" / compute_short_digest(str(path))
    try:
        status = path.stat()
        record = f"{expected} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}".encode()
        with suppress(OSError):
            if use_cache and record_path.read_bytes() == record:
                return True
        # Git LFS hashes a large file with SHA-256. Any other blob is named by its git object id.
        digest = hashlib.sha256() if len(expected) == _SHA256_LENGTH else hashlib.sha1(b"blob %d\0" % status.st_size)
        with path.open("rb") as stream:
            is_intact = hashlib.file_digest(stream, lambda: digest).hexdigest() == expected
    except OSError:
        return False
    with suppress(OSError, VulnscanError):  # without the record, the next run hashes the file again
        get_cache_directory().mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(record_path, record if is_intact else b"")
    return is_intact
