"""Source locations. Lines and columns count from 1, and columns count code points."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Span:
    """A range on one line."""

    path: str
    line: int
    column: int
    end_column: int  # exclusive


@dataclass(frozen=True, slots=True)
class TraceStep:
    path: str
    line: int
    column: int
    message: str
