"""The files of one revision of a project."""

from collections.abc import Mapping, Sequence
from typing import Protocol


class SourceProvider(Protocol):
    def list_paths(self) -> Sequence[str]:
        """The C and C++ files, relative to the project's root."""

    def read_text(self, path: str) -> str | None:
        """None if the revision has no readable file at `path`."""

    def find_content_id(self, path: str) -> str | None:
        """A value that determines the file's text, if there is one that is cheaper to get than the text."""
        return None


class OverlayProvider(SourceProvider):
    """Texts in memory, such as standard input or editor buffers, which hide the files of `base`."""

    def __init__(self, texts: Mapping[str, str], base: SourceProvider | None = None) -> None:
        self._texts, self._base = texts, base

    def list_paths(self) -> Sequence[str]:
        return list(dict.fromkeys([*(self._base.list_paths() if self._base else ()), *self._texts]))

    def read_text(self, path: str) -> str | None:
        if path in self._texts:
            return self._texts[path]
        return self._base.read_text(path) if self._base else None
