"""Rewritten text that maps each of its offsets back to the file."""

from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple


class Replacement(NamedTuple):
    start: int
    end: int
    text: str
    macro: str | None = None  # the macro whose expansion `text` is


class MappedSource:
    __slots__ = ("_base", "_parent", "_replacements", "_starts", "text")

    def __init__(self, text: str, base: int = 0) -> None:
        """`base` is the offset of `text` in its file."""
        self.text = text
        self._base = base
        self._parent: MappedSource | None = None
        self._replacements: list[Replacement] = []
        self._starts: list[int] = []  # of each replacement, in `text`

    def rewrite(self, replacements: Iterable[Replacement]) -> "MappedSource":
        """`replacements` are in ascending order. One that overlaps its predecessor is dropped."""
        rewritten = MappedSource("")
        parts: list[str] = []
        position = shift = 0
        for replacement in replacements:
            if replacement.start >= position:
                parts += (self.text[position : replacement.start], replacement.text)
                rewritten._replacements.append(replacement)
                rewritten._starts.append(replacement.start + shift)
                shift += len(replacement.text) - (replacement.end - replacement.start)
                position = replacement.end
        if not parts:
            return self
        rewritten.text, rewritten._parent = "".join(parts) + self.text[position:], self
        return rewritten

    def get_file_range(self, start: int, end: int) -> tuple[int, int]:
        """Text from a macro maps to the whole invocation."""
        if self._parent is None:
            return self._base + start, self._base + end
        return self._parent.get_file_range(self._map_offset(start)[0], self._map_offset(max(end - 1, start))[1])

    def find_macro(self, start: int, end: int) -> str | None:
        """The macro whose expansion holds the whole range."""
        if self._parent is None:
            return None
        first, last = self._map_offset(start), self._map_offset(max(end - 1, start))
        if first[2] is not None and first[2] is last[2] and first[2].macro:
            return first[2].macro
        return self._parent.find_macro(first[0], last[1])

    def _map_offset(self, offset: int) -> tuple[int, int, Replacement | None]:
        index = bisect_right(self._starts, offset) - 1
        if index < 0:
            return offset, offset + 1, None
        replacement = self._replacements[index]
        distance = offset - self._starts[index] - len(replacement.text)
        if distance < 0:
            return replacement.start, replacement.end, replacement
        return replacement.end + distance, replacement.end + distance + 1, None
