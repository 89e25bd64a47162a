"""Git's ignore rules, and the index entries that override them."""

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from vulnscan.errors import VulnscanError
from vulnscan.sources.git import TreeEntry, read_index
from vulnscan.sources.selection import compile_globs

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


class Checkout:
    """The index of the repository at `root`, read on first use."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def may_be_tracked(self, path: Path) -> bool:
        """True if git cannot read the index, so that a committed file is never left out."""
        return self._entries is None or path.relative_to(self._root).as_posix() in self._tracked_paths

    def is_submodule(self, path: Path) -> bool:
        entry = (self._entries or {}).get(path.relative_to(self._root).as_posix())
        return entry is not None and entry.is_submodule

    @cached_property
    def _entries(self) -> dict[str, TreeEntry] | None:
        try:
            return {entry.path: entry for entry in read_index(self._root)}
        except VulnscanError:
            return None

    @cached_property
    def _tracked_paths(self) -> set[str]:
        paths: set[str] = set()
        for path in self._entries or ():
            while path and path not in paths:
                paths.add(path)
                path = path.rpartition("/")[0]
        return paths


class IgnoreRules:
    """The rules that apply inside one directory."""

    def __init__(
        self, checkout: Checkout | None = None, specs: tuple[tuple[Path, str, "GitIgnoreSpec"], ...] = ()
    ) -> None:
        self.checkout = checkout
        self._specs = specs  # the base directory, the file's name and its patterns; lowest precedence first

    def enter_directory(self, directory: Path) -> "IgnoreRules":
        rules = self
        if os.path.lexists(directory / ".git"):  # as in git, outer rules stop at a repository's root
            exclude_file = _find_common_directory(directory) / "info" / "exclude"
            rules = IgnoreRules(Checkout(directory))._add_file(directory, ".git/info/exclude", exclude_file)
        gitignore = directory / ".gitignore"
        return rules if os.path.islink(gitignore) else rules._add_file(directory, gitignore.name, gitignore)

    def find_ignoring_file(self, path: Path, slash: str) -> str | None:
        """The name of the file whose pattern ignores `path`. `slash` is "/" for a directory."""
        for directory, name, spec in reversed(self._specs):
            if (is_match := spec.check_file(path.relative_to(directory).as_posix() + slash).include) is not None:
                return name if is_match else None
        return None

    def _add_file(self, directory: Path, name: str, file: Path) -> "IgnoreRules":
        globs = [line for line in _read_text(file).splitlines() if not line.startswith("#") and _is_valid_glob(line)]
        return IgnoreRules(self.checkout, (*self._specs, (directory, name, compile_globs(globs)))) if globs else self


def _find_common_directory(root: Path) -> Path:
    """In a submodule or a linked work tree, `.git` is a file that names the git directory."""
    git_directory = root / (_read_text(root / ".git").removeprefix("gitdir:").strip() or ".git")
    return git_directory / _read_text(git_directory / "commondir").strip()


def _read_text(file: Path) -> str:
    is_readable = os.path.isfile(file) and os.access(file, os.R_OK)
    return file.read_text("utf-8-sig", errors="surrogateescape") if is_readable else ""


def _is_valid_glob(line: str) -> bool:
    """Git skips a malformed line."""
    try:
        compile_globs([line])
    except VulnscanError:
        return False
    return True
