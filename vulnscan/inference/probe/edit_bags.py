"""An edit as a sequence of lines: the removed, the added, and the kept ones around them."""

from collections import Counter
from dataclasses import dataclass
from enum import IntEnum
from math import log1p

import numpy as np
import torch

from vulnscan.inference.probe.bags import Bag, LineStates
from vulnscan.inference.probe.lexical import hash_tokens
from vulnscan.inference.probe.query_activations import QueryActivations
from vulnscan.syntax.edits import Hunk, compute_hunks

EDIT_FEATURES = 16
_CONTEXT_LINES = 3  # kept lines this close to a change are read
_MIN_REWRITE_SIMILARITY = 0.5
_MAX_COMPARISONS = 400


class Role(IntEnum):
    REMOVED = 0
    ADDED = 1
    KEPT = 2


@dataclass(frozen=True, slots=True)
class DiffLine:
    role: Role
    text: str
    index: int  # in the old text if it is removed, else in the new
    counterpart: int | None  # in the other text: the same line, or its rewrite
    hunk: Hunk | None = None


def build_edit_bag(
    before: str, after: str, before_states: LineStates | None, after_states: LineStates
) -> tuple[Bag, list[DiffLine]]:
    """Returns the bag and the `DiffLine` of each of its rows."""
    diff = _compute_diff(before, after)
    distances = _compute_change_distances(diff)
    chosen = [position for position, distance in enumerate(distances) if distance <= _CONTEXT_LINES]
    edit_features, changes = _compute_edit_features(diff), _compute_change_features(diff)
    features = [
        [
            *edit_features,
            *changes.get(position, [0] * 5),
            *(log1p(len(diff[position].text)) - 3, log1p(distances[position]), position / len(diff)),
            *(diff[position].role == role for role in Role),  # last, where `LineNet` looks for them
        ]
        for position in chosen
    ]
    lines = [diff[position] for position in chosen]
    states = _build_states(lines, after_states if before_states is None else before_states, after_states)
    return Bag.from_states(states, features), lines


def build_query_edit_bag(item: QueryActivations) -> tuple[Bag, list[DiffLine]]:
    before_states = item.before.values if item.before else None
    return build_edit_bag(item.query.before or "", item.query.text, before_states, item.after.values)


def truncate_before(before: str, after: str) -> str:
    """The start of `before` whose activations `build_edit_bag` reads. Later lines cannot change them."""
    hunks = compute_hunks(before, after)
    # One more line, so that the last line that is read keeps its tokens.
    return "\n".join(before.split("\n")[: hunks[-1].removed.stop + _CONTEXT_LINES + 1]) if hunks else ""


def _compute_diff(before: str, after: str) -> list[DiffLine]:
    old, new = before.split("\n"), after.split("\n")
    diff: list[DiffLine] = []
    new_index = shift = 0  # lines of the new text, and how far the old text is ahead

    def append_kept_lines(stop: int) -> None:
        diff.extend(DiffLine(Role.KEPT, new[index], index, index + shift) for index in range(new_index, stop))

    for hunk in compute_hunks(before, after):
        append_kept_lines(hunk.added.start)
        rewrites = _match_rewrites(old, new, hunk)
        originals = {added: removed for removed, added in rewrites.items()}
        diff += [DiffLine(Role.REMOVED, old[index], index, rewrites.get(index), hunk) for index in hunk.removed]
        diff += [DiffLine(Role.ADDED, new[index], index, originals.get(index), hunk) for index in hunk.added]
        new_index, shift = hunk.added.stop, hunk.removed.stop - hunk.added.stop
    append_kept_lines(len(new))
    return diff


def _match_rewrites(old: list[str], new: list[str], hunk: Hunk) -> dict[int, int]:
    """From each removed line to the added line with the highest Jaccard similarity, if that reaches the minimum."""
    if not 0 < len(hunk.removed) * len(hunk.added) <= _MAX_COMPARISONS:
        return {}
    added = {index: set(hash_tokens(new[index])) for index in hunk.added}
    rewrites = {}
    for index in hunk.removed:
        current = set(hash_tokens(old[index]))
        similarity, best = max(
            (len(current & added_tokens) / max(len(current | added_tokens), 1), position)
            for position, added_tokens in added.items()
        )
        if similarity >= _MIN_REWRITE_SIMILARITY:
            rewrites[index] = best
    return rewrites


def _compute_change_distances(diff: list[DiffLine]) -> list[int]:
    """From each line to the nearest changed one."""
    changed, positions = np.flatnonzero([line.hunk is not None for line in diff]), np.arange(len(diff))
    following = np.searchsorted(changed, positions)
    neighbors = changed.take([following - 1, following], mode="clip")
    distances: list[int] = abs(neighbors - positions).min(0).tolist()
    return distances


def _compute_edit_features(diff: list[DiffLine]) -> list[float]:
    counts, hunks = Counter(line.role for line in diff), {line.hunk for line in diff} - {None}
    removed, added, kept = (counts[role] for role in Role)
    return [log1p(removed), log1p(added), log1p(len(hunks)), added == len(diff), log1p(added + kept) - 3]


def _compute_change_features(diff: list[DiffLine]) -> dict[int, list[float]]:
    """For each changed line: its hunk's size, whether it only moved, and how much of it is lost or gained."""
    changed = {position: (line, line.hunk, hash_tokens(line.text)) for position, line in enumerate(diff) if line.hunk}
    texts = {(line.role, line.text) for line, _, _ in changed.values()}
    counts = Counter((line.role, token) for line, _, tokens in changed.values() for token in tokens)
    features = {}
    for position, (line, hunk, tokens) in changed.items():
        other = Role.REMOVED if line.role == Role.ADDED else Role.ADDED
        unmatched = sum(counts[line.role, token] > counts[other, token] for token in tokens) / max(len(tokens), 1)
        size = [log1p(len(hunk.removed)), log1p(len(hunk.added))]
        features[position] = [*size, (other, line.text) in texts, unmatched, line.counterpart is not None]
    return features


def _build_states(lines: list[DiffLine], old: LineStates, new: LineStates) -> LineStates:
    """Each line's states, then how its deepest one differs from its counterpart's.

    For a kept line, that difference is what the edit does to the code after it.
    """
    states = np.zeros((len(lines), new.shape[1] + 1, new.shape[2]), new.dtype)
    for row, line in zip(states, lines, strict=True):
        current, other = (old, new) if line.role == Role.REMOVED else (new, old)
        row[:-1] = current[line.index]
        row[-1] = row[-2] if line.counterpart is None else other[line.counterpart, -1]
    as_tensor = torch.from_numpy(states)  # numpy's float16 arithmetic is slow
    torch.sub(as_tensor[:, -2], as_tensor[:, -1], out=as_tensor[:, -1])
    return states
