"""What each head is trained on, and its loss."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from vulnscan.inference.probe.bags import Bag, build_function_bag
from vulnscan.inference.probe.edit_bags import build_edit_bag, build_query_edit_bag
from vulnscan.inference.probe.weaknesses import WEAKNESSES
from vulnscan.training.activations.extraction import Extraction
from vulnscan.training.activations.offline_predictor import build_queries, load_activation_batches
from vulnscan.training.data.examples import Edit, Examples
from vulnscan.training.data.overlap import get_canonical_text
from vulnscan.training.data.targets import get_fixed_lines, get_weakness_family, is_localizable

_MINED_FUNCTION_WEIGHT = 0.5  # a commit message is weaker evidence than a CVE record
_FORWARD_FIX_WEIGHT = 0.5  # it is easily distinguished from its revert

Loss = Callable[[Tensor, Bag, Tensor], Tensor]  # from line outputs, their bag and targets to a loss per sequence


@dataclass(frozen=True, slots=True)
class Item:
    bag: Bag
    target: Tensor  # one number, or one for each line
    weight: float = 1.0


@dataclass(frozen=True, slots=True)
class Task:
    items: list[Item]
    loss: Loss


def make_tasks(
    extraction: Extraction, train: Examples, weakness_labels: Sequence[str] = tuple(WEAKNESSES)
) -> dict[str, Task]:
    rows, fixes = train.rows + train.tree, [edit for edit in train.edits if edit.kind == "fix"]
    mined = [edit for edit in train.edits if edit.commit]
    # Beside a project's fixed functions go its others, or the head would learn to tell projects apart.
    labels = {edit.after: 0 for edit in mined if edit.kind == "ordinary"}
    labels |= {edit.before: 1 for edit in mined if edit.kind == "fix"}
    bags = _load_bags(extraction, [*(row.code for row in rows), *(fix.before for fix in fixes), *labels])
    functions = [_make_labeled_item(bags[row.code], row.label) for row in rows]
    functions += [_make_labeled_item(bags[code], label, _MINED_FUNCTION_WEIGHT) for code, label in labels.items()]
    vulnerable = [(row.code, row.cwes) for row in train.rows if row.label] + [(fix.before, fix.cwes) for fix in fixes]
    families = {
        get_canonical_text(code): (code, family)
        for code, cwes in vulnerable
        if (family := get_weakness_family(cwes)) and family in weakness_labels
    }
    return {
        "function": Task(functions, _compute_binary_loss),
        "line": Task(
            [_make_line_item(bags[fix.before], fix) for fix in fixes if is_localizable(fix)], _compute_line_loss
        ),
        "weakness": Task(
            [Item(bags[code], torch.tensor([weakness_labels.index(family)])) for code, family in families.values()],
            _compute_weakness_loss,
        ),
        **_make_edit_tasks(extraction, mined),
    }


def _load_bags(extraction: Extraction, codes: Iterable[str]) -> dict[str, Bag]:
    distinct = list(dict.fromkeys(codes))
    stored = zip(distinct, extraction.read(distinct), strict=True)
    return {code: build_function_bag(get_canonical_text(code), activations.values) for code, activations in stored}


def _make_line_item(bag: Bag, fix: Edit) -> Item:
    target = torch.zeros(len(bag.states))
    target[list(get_fixed_lines(fix))] = 1
    return Item(bag, target)


def _make_labeled_item(bag: Bag, label: int, weight: float = 1.0) -> Item:
    return Item(bag, torch.tensor([float(label)]), weight)


def _make_edit_tasks(extraction: Extraction, edits: Sequence[Edit]) -> dict[str, Task]:
    """`undoing` sees edits in both directions, so that it cannot win by learning that deletion is bad."""
    function_counts = Counter((edit.kind, edit.commit) for edit in edits)
    items = (item for batch in load_activation_batches(build_queries(edits, extraction), extraction) for item in batch)
    undoing, introducing = [], []
    for edit, item in zip(edits, items, strict=True):
        is_fix = edit.kind == "fix"
        forward, _ = build_query_edit_bag(item)
        # Of the functions that one fix changes, often only one was at fault.
        weight = function_counts[edit.kind, edit.commit] ** -0.5 if is_fix else 1.0
        if not is_fix:
            introducing.append(_make_labeled_item(forward, edit.kind == "introducing"))
        if edit.kind != "introducing":
            undoing.append(_make_labeled_item(forward, 0, weight * (_FORWARD_FIX_WEIGHT if is_fix else 1)))
            if item.before:
                backward, _ = build_edit_bag(
                    item.query.text, item.query.before or "", item.after.values, item.before.values
                )
                undoing.append(_make_labeled_item(backward, is_fix, weight))
    kinds = {edit.kind for edit in edits}
    return {
        "undoing": Task(undoing if {"ordinary", "fix"} <= kinds else [], _compute_binary_loss),
        "introducing": Task(introducing if {"ordinary", "introducing"} <= kinds else [], _compute_binary_loss),
    }


def _compute_binary_loss(outputs: Tensor, bag: Bag, targets: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(bag.pool_by_attention(outputs)[:, 0], targets, reduction="none")


def _compute_weakness_loss(outputs: Tensor, bag: Bag, targets: Tensor) -> Tensor:
    return cross_entropy(bag.pool_by_attention(outputs), targets, reduction="none")


def _compute_line_loss(outputs: Tensor, bag: Bag, targets: Tensor) -> Tensor:
    """Any one fixed line will do: a fix also touches lines that were never at fault."""
    return -bag.compute_segment_sums(bag.compute_segment_softmax(outputs[:, 0]) * targets).log()
