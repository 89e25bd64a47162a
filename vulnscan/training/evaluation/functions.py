"""Metrics for whole functions on one data set."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from vulnscan.training.data.examples import Edit, Examples, Row
from vulnscan.training.evaluation.baselines import ScoreFunction
from vulnscan.training.evaluation.tables import Report, Table
from vulnscan.training.metrics import plots
from vulnscan.training.metrics.classification import (
    Floats,
    bootstrap_intervals,
    compute_curve,
    compute_rates,
    get_labels_and_weights,
    make_metrics_function,
)

_CWES_SHOWN = 10


def compute_metrics_with_intervals(rows: Sequence[Row], scores: Floats, threshold: float) -> dict[str, object]:
    return bootstrap_intervals(make_metrics_function(rows, scores, threshold), get_labels_and_weights(rows)[1])


def measure_functions(
    report: Report,
    name: str,
    scorers: dict[str, ScoreFunction],
    probe_threshold: float | None,
    validation: Examples,
    test: Examples,
) -> None:
    """Every scorer gets the threshold with the best F1 on validation."""
    thresholds = {
        method: compute_curve(validation.rows, scorer(validation.rows)).find_best_threshold()
        for method, scorer in scorers.items()
    }
    scores = {method: scorer(test.rows) for method, scorer in scorers.items()}
    table = {
        method: compute_metrics_with_intervals(test.rows, scores[method], thresholds[method]) for method in scorers
    }
    if probe_threshold is not None:
        table["probe, at its own threshold"] = compute_metrics_with_intervals(
            test.rows, scores["probe"], probe_threshold
        )
    report.tables[f"{name}: {len(test.rows):,} test rows"] = table
    if pairs := [edit for edit in test.edits if edit.is_reported]:
        report.tables[f"{name}: {len(pairs):,} test pairs"] = {
            method: _measure_pairs(pairs, scorer, thresholds[method]) for method, scorer in scorers.items()
        }
    if by_cwe := _measure_by_cwe(test.rows, scores["probe"] > thresholds["probe"]):
        report.tables[f"{name}: the probe by CWE"] = by_cwe
    curves = {method: compute_curve(test.rows, values) for method, values in scores.items()}
    report.plots[f"{name}-fpr.png"] = plots.plot_recall_by_fpr(curves)
    report.plots[f"{name}-precision.png"] = plots.plot_precision_by_recall(curves)
    report.plots[f"{name}-scores.png"] = plots.plot_score_distribution(test.rows, scores["probe"], thresholds["probe"])


def _measure_pairs(pairs: Sequence[Edit], scorer: ScoreFunction, threshold: float) -> dict[str, object]:
    """PrimeVul's P-C, P-V, P-B and P-R, and how often the vulnerable version scores higher."""
    before, after = (
        scorer([Row(pair.before, 1) for pair in pairs]),
        scorer([Row(pair.after, 0) for pair in pairs]),
    )
    detected, still_flagged = before > threshold, after > threshold
    return compute_rates(
        {
            "both_right": detected & ~still_flagged,
            "both_flagged": detected & still_flagged,
            "neither_flagged": ~detected & ~still_flagged,
            "reversed": ~detected & still_flagged,
            "ordered_right": (before > after) + (before == after) / 2,
        }
    )


def _measure_by_cwe(rows: Sequence[Row], flagged: np.ndarray) -> Table:
    labels, weights = get_labels_and_weights(rows)
    table: Table = {}
    for cwe, count in Counter(cwe for row in rows for cwe in set(row.cwes)).most_common(_CWES_SHOWN):
        members = np.array([cwe in row.cwes for row in rows])
        table[f"CWE-{cwe}"] = {
            "rows": count,
            **compute_rates({"accuracy": (flagged == labels)[members]}, weights[members]),
        }
        if (vulnerable := members & (labels == 1)).any():
            table[f"CWE-{cwe}"] |= compute_rates({"recall": flagged[vulnerable]}, weights[vulnerable])
    return table
