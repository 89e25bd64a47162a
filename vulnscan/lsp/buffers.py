"""A project's files as the editor sees them: open buffers, and the work tree for the rest."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from vulnscan.sources.provider import SourceProvider
from vulnscan.sources.revisions import WorkTreeProvider

type FileStamp = tuple[int, int, int] | None


def read_stamp(path: Path) -> FileStamp:
    """A value that changes when the file does. None if there is no file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


class BufferProvider(SourceProvider):
    """Its files change only in `update`."""

    def __init__(self, root: Path, max_file_bytes: int) -> None:
        self._root = root
        self._work_tree = WorkTreeProvider(root).raise_size_limit(max_file_bytes)
        self._buffers: Mapping[str, str] = {}
        self._disk_paths: Sequence[str] | None = None
        self._paths: Sequence[str] = ()
        self._texts: dict[str, str | None] = {}  # what `read_text` has returned
        self._stamps: dict[str, FileStamp] = {}

    def list_paths(self) -> Sequence[str]:
        return self._paths

    def read_text(self, path: str) -> str | None:
        if path not in self._texts:
            self._stamps[path] = read_stamp(self._root / path)
            self._texts[path] = self._buffers[path] if path in self._buffers else self._work_tree.read_text(path)
        return self._texts[path]

    def update(self, buffers: Mapping[str, str], *, lists_directories: bool) -> set[str] | None:
        """Returns the paths whose text has changed since it was read, or None if a file was added or removed."""
        suspects = {path for path, stamp in self._stamps.items() if read_stamp(self._root / path) != stamp}
        suspects |= self._texts.keys() & {*buffers, *self._buffers}
        old_paths, old_texts = self._paths, {path: self._texts.pop(path) for path in suspects}
        if lists_directories or self._disk_paths is None:
            self._disk_paths = WorkTreeProvider(self._root).list_paths()
        if lists_directories or buffers.keys() != self._buffers.keys():
            self._paths = sorted({*self._disk_paths, *buffers})
        self._buffers = buffers
        changed = {path for path, text in old_texts.items() if self.read_text(path) != text}
        has_same_files = all(None not in (old_texts[path], self._texts[path]) for path in changed)
        return changed if has_same_files and self._paths == old_paths else None
