"""Code that a scan left out, or covered only in part."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Skip:
    path: str
    reason: str
    start_line: int | None = None
    end_line: int | None = None
    is_failure: bool = False  # an unreadable file fails the scan; a skip by policy does not


@dataclass(frozen=True, slots=True)
class PartialAnalysis:
    """A function in which the analysis hit a bound, a parse error or an internal error."""

    path: str
    function: str
    start_line: int
    end_line: int
    reason: str
