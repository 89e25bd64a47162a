"""Which canonical lines an edit removes and adds."""

from dataclasses import dataclass
from difflib import Match, SequenceMatcher
from itertools import accumulate

# difflib needs about 0.1 s for this many. Ordinary edits stay far below it.
_MAX_COMPARISONS = 1_000_000


@dataclass(frozen=True, slots=True)
class Hunk:
    """Line indices, from 0. An empty range starts at the line that follows the change on its side."""

    removed: range
    added: range


class _ComparisonLimitError(Exception):
    """difflib would exceed `_MAX_COMPARISONS`."""


class _BoundedMatcher(SequenceMatcher[str]):
    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__(None, old, new)
        occurrences: dict[str, list[int]] = self.b2j  # type: ignore[attr-defined]
        self._cumulative_costs = [0, *accumulate(1 + len(occurrences.get(line, ())) for line in old)]
        self._comparison_count = 0

    def find_longest_match(self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None) -> Match:
        self._comparison_count += self._cumulative_costs[-1 if ahi is None else ahi] - self._cumulative_costs[alo]
        if self._comparison_count > _MAX_COMPARISONS:
            raise _ComparisonLimitError
        return super().find_longest_match(alo, ahi, blo, bhi)


def compute_hunks(before: str, after: str) -> list[Hunk]:
    old, new = (text.split("\n") if text else [] for text in (before, after))
    prefix_length = _count_common_prefix(old, new)
    suffix_length = _count_common_prefix(old[prefix_length:][::-1], new[prefix_length:][::-1])
    blocks = _find_matching_blocks(
        old[prefix_length : len(old) - suffix_length], new[prefix_length : len(new) - suffix_length]
    )
    hunks = []
    old_start = new_start = prefix_length
    for old_index, new_index, length in blocks:
        hunk = Hunk(range(old_start, prefix_length + old_index), range(new_start, prefix_length + new_index))
        if hunk.removed or hunk.added:
            hunks.append(hunk)
        old_start, new_start = hunk.removed.stop + length, hunk.added.stop + length
    return hunks


def _find_matching_blocks(old: list[str], new: list[str]) -> list[Match]:
    """Probes are trained on difflib's hunks, but it is quadratic or worse, so RapidFuzz aligns the costly edits."""
    try:
        return _BoundedMatcher(old, new).get_matching_blocks()
    except _ComparisonLimitError:
        from rapidfuzz.distance import Levenshtein  # a hook rarely needs it, so it does not pay for the import

        return [Match(block.a, block.b, block.size) for block in Levenshtein.editops(old, new).as_matching_blocks()]


def _count_common_prefix(old: list[str], new: list[str]) -> int:
    differences = (index for index, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differences, min(len(old), len(new)))
