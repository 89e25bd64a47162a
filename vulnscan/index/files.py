"""What can be learned from one file alone."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache

from vulnscan.diagnostics.spans import Span
from vulnscan.index.macro_table import MacroTable, load_macro_table
from vulnscan.index_cache import memoize
from vulnscan.sources.selection import HEADER_SUFFIXES
from vulnscan.storage import hash_text
from vulnscan.syntax.macros import Macro
from vulnscan.syntax.preprocessor import PreprocessedFile
from vulnscan.syntax.split import split_text
from vulnscan.syntax.units import Function

_CPP_CONSTRUCT = re.compile(r"\b(?:namespace\s+\w*\s*\{|template\s*<|class\s+\w[^;(){}]*[{;]|\w::\w)")
_CALLED_NAME = re.compile(r"(\w++)\s*+\(")
_REVERSED_ASSIGNMENT = re.compile(r"(?:(?<!=)=(?:[-+*/|&^%]|<<|>>)?|\+\+|--)\s*+(\w++)")
_MODIFIED_OPERAND = re.compile(r"(?:(?<!&)&|\+\+|--|>>)[\s(]*+(\w++)")
_PACK_PRAGMA = re.compile(r"pragma\s+pack")
_MAX_SHARED_HEADERS = 400
_MAX_SHARED_SOURCES = 48
_MAX_SHARED_CHARACTERS = 100_000


class IndexedFile:
    def __init__(self, path: str, text: str) -> None:
        self.path, self.text = path, text
        self._called_names: dict[int, set[str]] = {}  # by the index of a function

    @cached_property
    def digest(self) -> str:
        return hash_text(self.text).hex()

    @cached_property
    def preprocessed(self) -> PreprocessedFile:
        return PreprocessedFile(self.text)

    @cached_property
    def is_cpp(self) -> bool:
        if self.path.endswith(".c"):
            return False
        if not self.path.lower().endswith((".h", ".c")):
            return True
        return bool(memoize("is C++", self.digest, lambda: bool(_CPP_CONSTRUCT.search(self.preprocessed.text))))

    @cached_property
    def mentions_packing(self) -> bool:
        return "packed" in self.text or "PACK" in self.text or bool(_PACK_PRAGMA.search(self.text))

    @cached_property
    def functions(self) -> list[tuple[Function, int]]:
        """Each function, with its offset."""
        functions = split_text(self.path, self.text).functions
        return [(function, self._line_starts[function.start_line - 1] + function.column - 1) for function in functions]

    def count_characters(self, start: int, end: int) -> int:
        """Without white space, comments and directives."""
        return len("".join(self.preprocessed.text[start:end].split()))

    def count_callers(self, name: str) -> int:
        """The number of functions that call or define `name`."""
        return sum(
            name in self._get_called_names(index)
            for index, (function, _) in enumerate(self.functions)
            if name in function.code
        )

    def _get_called_names(self, index: int) -> set[str]:
        if index not in self._called_names:
            function, start = self.functions[index]
            self._called_names[index] = set(
                _CALLED_NAME.findall(self.preprocessed.text, start, start + len(function.code))
            )
        return self._called_names[index]

    @cached_property
    def assignment_counts(self) -> Counter[str]:
        """For each name, how often it is assigned or has its address taken."""
        text = self.preprocessed.text
        return Counter(
            [*(name[::-1] for name in _REVERSED_ASSIGNMENT.findall(text[::-1])), *_MODIFIED_OPERAND.findall(text)]
        )

    def get_span(self, start: int, end: int) -> Span:
        line = bisect_right(self._line_starts, start)
        line_start = self._line_starts[line - 1]
        line_end = self._line_starts[line] - 1 if line < len(self._line_starts) else len(self.text)
        return Span(self.path, line, start - line_start + 1, max(min(end, line_end), start + 1) - line_start + 1)

    def read_macros(self, context: str, get_visible: Callable[[], Mapping[str, Macro]]) -> MacroTable:
        """`get_visible` returns the macros of other files, and `context` must determine its result."""
        return load_macro_table(f"{self.digest} {context}", lambda: (self.preprocessed, get_visible()))

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]


def index_file(path: str, text: str) -> IndexedFile:
    """The revisions of a change, and the commits of a replay, have most files in common."""
    is_header = path.lower().endswith(HEADER_SUFFIXES) and len(text) <= _MAX_SHARED_CHARACTERS
    return (_index_header if is_header else _index_source)(path, text)


_index_header = lru_cache(_MAX_SHARED_HEADERS)(IndexedFile)
_index_source = lru_cache(_MAX_SHARED_SOURCES)(IndexedFile)
