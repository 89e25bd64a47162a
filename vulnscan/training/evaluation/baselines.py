"""Baseline scorers that need no model."""

import re
from collections.abc import Callable, Sequence

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from vulnscan.training.data.examples import Row
from vulnscan.training.data.overlap import get_canonical_text
from vulnscan.training.data.sampling import sample_rows
from vulnscan.training.metrics.classification import Floats, compute_balanced_weights
from vulnscan.training.recipes.lexical import fit_lexical

ScoreFunction = Callable[[Sequence[Row]], Floats]
_WHITESPACE_PATTERNS = [
    re.compile(mark) for mark in (r"\n\t", r"\n [^ ]", r"\n  ", r"\n\n", r"\n +\t", r"[ \t]\n", r"\r")
]
_LAYOUT_ROWS = 20_000


def fit_baselines(train: Sequence[Row]) -> dict[str, ScoreFunction]:
    lexical = fit_lexical([get_canonical_text(row.code) for row in train], train)
    sample = sample_rows(train, _LAYOUT_ROWS)
    layout = HistGradientBoostingClassifier(random_state=0)
    layout.fit(_compute_whitespace_features(sample), [row.label for row in sample], compute_balanced_weights(sample))
    return {
        "all positive": lambda rows: np.ones(len(rows)),
        "length": lambda rows: np.array([len(row.code) for row in rows], float),
        "TF-IDF": lambda rows: np.array([lexical.compute_logit(get_canonical_text(row.code)) for row in rows]),
        "whitespace only": lambda rows: layout.decision_function(_compute_whitespace_features(rows)),
    }


def _compute_whitespace_features(rows: Sequence[Row]) -> list[list[float]]:
    """Which kinds of whitespace occur, without the length: it shows how much a data set leaks."""
    return [
        [row.code[:1].isspace(), row.code[-1:].isspace()]
        + [round(len(mark.findall(row.code)) / (row.code.count("\n") + 1), 1) for mark in _WHITESPACE_PATTERNS]
        for row in rows
    ]
