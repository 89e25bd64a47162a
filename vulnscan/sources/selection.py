"""Which files are scanned."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from vulnscan.errors import VulnscanError
from vulnscan.sources.limits import MAX_FILE_BYTES

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

SUFFIXES = (
    *(".c", ".h", ".cc", ".cpp", ".cxx", ".c++", ".cp", ".hh", ".hpp", ".hxx", ".h++"),
    *(".inl", ".ipp", ".tpp", ".tcc", ".txx", ".ixx", ".cppm", ".ccm", ".cxxm", ".c++m"),
    *(".ino", ".cu", ".cuh", ".hip"),
)
HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".h++")
# Templates, fragments, grammars and Objective-C. Other languages use some of these suffixes, so they are only listed.
EMBEDDING_SUFFIXES = (".inc", ".def", ".m", ".mm", ".y", ".yy", ".l", ".ll", *(f"{suffix}.in" for suffix in SUFFIXES))
EMBEDDED_REASON = "may contain C or C++; pass its path to `vulnscan scan` to scan it"
_PATCH_SUFFIXES = (".patch", ".diff")
_UNSUPPORTED_INPUTS = {
    _PATCH_SUFFIXES: "a patch, not a source file; use `scan --patch`",
    ("compile_commands.json",): "a compilation database, not a source file; use `scan --compile-commands`",
}
_TEST_PATH = re.compile(r"(?:^|[/_.-])(?:tests?|testing|unittests?|fuzz\w*|examples?)(?:[/_.-]|$)")
_TEST_DIRECTORY = re.compile(
    r"(?i)(?:^|[/_.-])(?:tests?|testing|testsuite|unittests?|regress|fuzz(?:ing|ers?)?)(?:[_.-][^/]*)?/"
)


def may_embed_source(path: str) -> bool:
    return path.lower().endswith(EMBEDDING_SUFFIXES)


def get_unsupported_input_reason(path: str) -> str | None:
    return next((reason for endings, reason in _UNSUPPORTED_INPUTS.items() if path.lower().endswith(endings)), None)


def is_patch_name(path: str) -> bool:
    return path.lower().endswith(_PATCH_SUFFIXES)


def is_header_name(path: str) -> bool:
    return path.lower().endswith((*HEADER_SUFFIXES, ".cuh", ".inl", ".ipp", ".tpp", ".tcc", ".txx"))


def is_source_name(path: str) -> bool:
    return path.lower().endswith(SUFFIXES)


def compile_globs(globs: Iterable[str]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec  # slow to import, and most commits hold no C

    try:
        return GitIgnoreSpec.from_lines(globs)
    except ValueError as error:
        raise VulnscanError(f"{error}; write patterns as in .gitignore") from error


@dataclass(frozen=True)
class Selection:
    excludes: tuple[str, ...] = ()
    max_file_bytes: int = MAX_FILE_BYTES

    @cached_property
    def _excluded(self) -> "GitIgnoreSpec":
        return compile_globs(re.sub(r"^(!?)\./", r"\1", glob) for glob in self.excludes)

    @cached_property
    def _negated_prefixes(self) -> list[str]:
        """The literal start of the paths that each `!` pattern can match; empty if it matches at any depth."""
        globs = [glob[1:] for glob in self.excludes if glob.startswith("!")]
        return [
            re.split(r"[*?[\\]", glob.removeprefix("./").lstrip("/"))[0] if "/" in glob[:-1] else "" for glob in globs
        ]

    def _may_include_descendant(self, path: str) -> bool:
        return path.endswith("/") and any(
            prefix.startswith(path) or path.startswith(prefix) for prefix in self._negated_prefixes
        )

    def get_skip_reason(self, path: str, size: int = 0) -> str | None:
        """Why this file is not scanned. A directory's path ends in a slash."""
        if self.excludes and self._excluded.match_file(path) and not self._may_include_descendant(path):
            return "excluded"
        if size > self.max_file_bytes:
            return f"{size:,} bytes, over the limit of {self.max_file_bytes:,}; raise --max-file-mb to scan it"
        return None


def is_test_path(path: str) -> bool:
    """Whether `path` is named like a test, a fuzzer or an example."""
    return bool(_TEST_PATH.search(path))


def is_in_test_directory(path: str) -> bool:
    """Stricter than `is_test_path`: an example or a `test.c` may be code that ships."""
    return bool(_TEST_DIRECTORY.search(path))
