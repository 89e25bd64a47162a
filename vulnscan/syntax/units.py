"""What a source file is split into. Lines and columns count from 1; columns count code points."""

from dataclasses import dataclass
from functools import cached_property

from vulnscan.diagnostics.skips import Skip


@dataclass(frozen=True, slots=True)
class Function:
    path: str  # forward slashes; relative to the repository root, or to the working directory outside one
    name: str  # qualified
    start_line: int
    end_line: int
    column: int  # of the function's first character
    code: str  # from that character to the closing brace, with "\n" line ends

    @property
    def qualifier(self) -> str:
        """The innermost class or namespace in the name."""
        return self.name.partition("(")[0].rpartition("::")[0].rpartition("::")[2]

    @property
    def short_name(self) -> str:
        return self.name.partition("(")[0].rpartition("::")[2]


@dataclass(frozen=True)
class SourceFile:
    path: str
    text: str  # decoded, with "\n" line ends and no BOM
    functions: tuple[Function, ...]
    skipped: tuple[Skip, ...]

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @classmethod
    def from_skip(cls, skip: Skip) -> "SourceFile":
        return cls(skip.path, "", (), (skip,))
