"""The source providers for the work tree, the git index, a commit and a patched revision."""

import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Self

from vulnscan.diagnostics.skips import Skip
from vulnscan.sources.decoding import decode
from vulnscan.sources.discovery import SYMLINK_REASON, get_report_path, list_project_sources
from vulnscan.sources.git import Repository, TreeEntry
from vulnscan.sources.limits import MAX_FILE_BYTES
from vulnscan.sources.provider import SourceProvider
from vulnscan.sources.selection import Selection, is_source_name

SUBMODULE_REASON = "a submodule; scan its changes in its own repository"
_LFS_POINTER_PREFIX = b"version https://git-lfs.github.com/spec/"


class Revision(SourceProvider, ABC):
    """A picklable `SourceProvider` that can also say why it does not return a file."""

    _max_file_bytes = MAX_FILE_BYTES

    @abstractmethod
    def list_paths(self) -> Sequence[str]: ...

    @abstractmethod
    def has_file(self, path: str) -> bool: ...

    @abstractmethod
    def load_content(self, path: str, selection: Selection) -> bytes | Skip: ...

    def load_text(self, path: str, selection: Selection) -> str | Skip:
        content = self.load_content(path, selection)
        if isinstance(content, Skip):
            return content
        if content.startswith(_LFS_POINTER_PREFIX):
            return Skip(path, "a Git LFS pointer; run `git lfs pull` and scan the file")
        return decode(content)

    def raise_size_limit(self, max_file_bytes: int) -> Self:
        """Returns a copy whose `read_text` reads files of at least `max_file_bytes`."""
        revision = copy(self)
        revision._max_file_bytes = max(self._max_file_bytes, max_file_bytes)
        return revision

    def read_text(self, path: str) -> str | None:
        # Excludes do not apply: an excluded header still declares what the scanned files use.
        text = self.load_text(path, Selection(max_file_bytes=self._max_file_bytes))
        return text if isinstance(text, str) else None


class WorkTreeProvider(Revision):
    """`named_paths` are the files to scan, which the user may name outside `root` or in an ignored directory."""

    def __init__(self, root: Path, named_paths: Iterable[str] = ()) -> None:
        self._root, self._named_paths = root.resolve(), frozenset(named_paths)

    def list_paths(self) -> Sequence[str]:
        return self._paths

    def has_file(self, path: str) -> bool:
        return self._is_inside_project(path) and os.path.lexists(self._root / path)

    def load_content(self, path: str, selection: Selection) -> bytes | Skip:
        if path not in self._named_paths and not self._is_inside_project(path):
            return Skip(path, "outside the project")
        file = self._root / path
        try:
            status = file.lstat()
            if not stat.S_ISREG(status.st_mode):
                return Skip(path, SYMLINK_REASON if stat.S_ISLNK(status.st_mode) else "not a regular file")
            if reason := selection.get_skip_reason(path, status.st_size):
                return Skip(path, reason)
            return file.read_bytes()
        except OSError as error:
            return Skip(path, f"unreadable: {error.strerror}", is_failure=True)

    def _is_inside_project(self, path: str) -> bool:
        if "\0" in path or os.path.isabs(path) or {"..", ".git"} & set(PurePosixPath(path.lower()).parts):
            return False
        return Path(os.path.realpath((self._root / path).parent)).is_relative_to(self._root)

    @cached_property
    def _paths(self) -> list[str]:
        found = {get_report_path(path, self._root) for path in list_project_sources(self._root)}
        return sorted(found | self._named_paths)


class GitProvider(Revision):
    """The files of `tree` (a commit or tree id), or of the index if `tree` is None.

    `known_entries` come from a diff, so that reading the changed files does not list the whole tree.
    """

    def __init__(self, repository: Repository, tree: str | None, known_entries: Iterable[TreeEntry] = ()) -> None:
        self._repository, self._tree = repository, tree
        self._known_entries = {entry.path: entry for entry in known_entries}

    def list_paths(self) -> Sequence[str]:
        return self._paths

    def has_file(self, path: str) -> bool:
        return path in self._entries

    def find_content_id(self, path: str) -> str | None:
        entry = self._entries.get(path)
        return f"{entry.blob} {self._max_file_bytes}" if entry and entry.is_regular else None

    def load_content(self, path: str, selection: Selection) -> bytes | Skip:
        entry = self._known_entries.get(path) or self._entries.get(path)
        if entry is None or entry.blob is None:
            return Skip(path, "not in this revision")
        if not entry.is_regular:
            return Skip(path, SUBMODULE_REASON if entry.is_submodule else SYMLINK_REASON)
        if (size := self._repository.get_blob_size(entry.blob)) is None:
            return Skip(path, "git lacks its content; run `git fetch`", is_failure=True)
        if reason := selection.get_skip_reason(path, size):
            return Skip(path, reason)
        return self._repository.read_blob(entry.blob)

    @cached_property
    def _entries(self) -> dict[str, TreeEntry]:
        return {entry.path: entry for entry in self._repository.list_entries(self._tree)}

    @cached_property
    def _paths(self) -> list[str]:
        return [path for path, entry in self._entries.items() if entry.is_regular and is_source_name(path)]


class PatchedRevision(Revision):
    """`base` with some files replaced. A content of None is a deleted file, or one that is not regular."""

    def __init__(self, base: Revision, contents: Mapping[str, bytes | None]) -> None:
        self._base, self._contents = base, contents

    def list_paths(self) -> Sequence[str]:
        return self._paths

    def has_file(self, path: str) -> bool:
        return self._contents[path] is not None if path in self._contents else self._base.has_file(path)

    def find_content_id(self, path: str) -> str | None:
        return None if path in self._contents else self._base.find_content_id(path)

    def load_content(self, path: str, selection: Selection) -> bytes | Skip:
        if path not in self._contents:
            return self._base.load_content(path, selection)
        if (content := self._contents[path]) is None:
            return Skip(path, "not a regular file")
        reason = selection.get_skip_reason(path, len(content))
        return Skip(path, reason) if reason else content

    @cached_property
    def _paths(self) -> list[str]:
        paths = {*self._base.list_paths(), *filter(is_source_name, self._contents)}
        return sorted(path for path in paths if self._contents.get(path, b"") is not None)
