"""Keeps every `#if` branch that parses together with the others, and blanks the rest."""

import re
from dataclasses import dataclass
from itertools import pairwise

from vulnscan.sources.limits import MAX_NESTING, NestingLimitError

_CONDITION_NOISE = re.compile(rb"\bdefined\b|[\s()]")
_BODY = re.compile(rb"\)[\w\s]*+\{[^{};]*+;")


@dataclass(frozen=True, slots=True)
class Directive:
    name: bytes
    rest: bytes
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class _Branch:
    condition: bytes
    expects: bool  # the value of the condition that selects it
    start: int
    end: int


def choose_branches(masked: bytearray, directives: list[Directive]) -> list[tuple[int, int, str]]:
    """Edits `masked` in place, inner groups first. Returns the blanked ranges that hold code."""
    hidden: list[tuple[int, int, str]] = []
    assumed = {b"": True, b"0": False, b"1": True}
    open_groups: list[list[Directive]] = []
    for directive in directives:
        if directive.name in (b"if", b"ifdef", b"ifndef"):
            open_groups.append([directive])
            if len(open_groups) > MAX_NESTING:
                raise NestingLimitError(f"#if groups nest more than {MAX_NESTING} deep")
        elif open_groups and directive.name.startswith((b"elif", b"else", b"endif")):
            open_groups[-1].append(directive)
            if directive.name == b"endif":
                group = open_groups.pop()
                branches = [_parse_branch(*pair) for pair in pairwise(group)]
                for start, end, reason in _find_discarded_ranges(masked, branches, assumed):
                    if _BODY.search(masked, start, end):
                        hidden.append((start, end, reason))
                    masked[start:end] = b" " * (end - start)
    return hidden


def _parse_branch(opening: Directive, closing: Directive) -> _Branch:
    condition = b"" if opening.name == b"else" else _CONDITION_NOISE.sub(b"", opening.rest)
    negated = opening.name.endswith(b"ndef") != condition.startswith(b"!")
    return _Branch(condition.removeprefix(b"!"), not negated, opening.end + 1, closing.start)


def _find_discarded_ranges(
    masked: bytearray, branches: list[_Branch], assumed: dict[bytes, bool]
) -> list[tuple[int, int, str]]:
    dead = [branch for branch in branches if (branch.condition, branch.expects) == (b"0", True)]
    live = [branch for branch in branches if (branch.condition, branch.expects) != (b"0", True)]
    discards = [(branch.start, branch.end, "disabled by #if 0") for branch in dead]
    reason = "an #if branch that cannot be read beside the others"
    if not all(_is_balanced(masked, branch) for branch in live):
        # A later group that tests the same name must take the same side, or the braces will not pair.
        chosen = next((b for b in live if assumed.setdefault(b.condition, b.expects) == b.expects), None)
        discards += [(branch.start, branch.end, reason) for branch in live if branch is not chosen]
    elif len(live) > 1 and not all(_is_complete(masked, branch) for branch in live):
        # Such as two signatures for one body: the first is kept, with any whole functions of the others.
        discards += [
            (max(masked.rfind(b"}", branch.start, branch.end) + 1, branch.start), branch.end, reason)
            for branch in live[1:]
        ]
    return discards


def _is_balanced(masked: bytearray, branch: _Branch) -> bool:
    return all(
        masked.count(opener, branch.start, branch.end) == masked.count(closer, branch.start, branch.end)
        for opener, closer in (b"{}", b"()")
    )


def _is_complete(masked: bytearray, branch: _Branch) -> bool:
    return masked[branch.start : branch.end].rstrip()[-1:] in b";}"  # as the empty string is
