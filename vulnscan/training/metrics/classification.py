"""Metrics for scored rows. All are weighted, so a sample stands for its population."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vulnscan.inference.probe.calibration import Calibration
from vulnscan.training.data.examples import Edit, Row

Floats = NDArray[np.float64]
_LENGTH_QUANTILES = 20
_RESAMPLES = 200
_CALIBRATED_RATES = np.union1d(np.geomspace(1e-5, 1, 120), [0.001, 0.005, 0.01, 0.02, 0.05, *np.linspace(0.1, 1, 19)])


def get_labels_and_weights(rows: Sequence[Row]) -> tuple[Floats, Floats]:
    return np.array([row.label for row in rows], float), np.array([row.weight for row in rows], float)


def compute_balanced_weights(rows: Sequence[Row]) -> Floats:
    """The rows' own weights, scaled so that the classes weigh the same and a row weighs 1 on average."""
    labels, weights = get_labels_and_weights(rows)
    totals: Floats = np.where(labels == 1, float(weights @ labels), float(weights @ (1 - labels)))
    return weights / totals * len(rows) / 2


@dataclass(frozen=True, slots=True)
class Curve:
    """The weight of vulnerable and of benign rows at or above each distinct score, highest first."""

    scores: Floats
    true_positives: Floats
    false_positives: Floats

    @property
    def recall(self) -> Floats:
        return _divide(self.true_positives, self.true_positives[-1])

    @property
    def fpr(self) -> Floats:
        return _divide(self.false_positives, self.false_positives[-1])

    @property
    def precision(self) -> Floats:
        return _divide(self.true_positives, self.true_positives + self.false_positives)

    @property
    def f1(self) -> Floats:
        return _divide(2 * self.true_positives, self.true_positives + self.false_positives + self.true_positives[-1])

    @property
    def accuracy(self) -> Floats:
        benign = self.false_positives[-1]
        return _divide(self.true_positives + benign - self.false_positives, self.true_positives[-1] + benign)

    @property
    def auc(self) -> float:
        return float(np.trapezoid(np.append(0, self.recall), np.append(0, self.fpr)))

    @property
    def pr_auc(self) -> float:
        return float(np.diff(self.recall, prepend=0) @ self.precision)

    def recall_at(self, fpr: float) -> float:
        return float(self.recall[self.fpr <= fpr].max(initial=0))

    def threshold_at(self, fpr: float) -> float:
        """The lowest score that at most the fraction `fpr` of benign rows exceed."""
        return float(self.scores[min(int((self.fpr <= fpr).sum()), len(self.scores) - 1)])

    def find_best_threshold(self, criterion: str = "f1") -> float:
        """Rows above it are flagged. It lies midway between two scores."""
        best = int(getattr(self, criterion).argmax())
        below = self.scores[best + 1] if best + 1 < len(self.scores) else self.scores[best] - 1e-9
        return float((self.scores[best] + below) / 2)

    def at_threshold(self, threshold: float) -> dict[str, float]:
        flagged = int((self.scores > threshold).sum())
        names = ("precision", "recall", "f1", "fpr")
        return {name: float(getattr(self, name)[flagged - 1]) if flagged else 0.0 for name in names}


def make_curve_function(labels: Floats, scores: ArrayLike) -> Callable[[Floats], Curve]:
    """Sorts once, for a curve under any weights."""
    distinct, ranks = np.unique(-np.asarray(scores, float), return_inverse=True)

    def weighted(weights: Floats) -> Curve:
        true_positives, false_positives = (np.bincount(ranks, weights * side).cumsum() for side in (labels, 1 - labels))
        return Curve(-distinct, true_positives.astype(float), false_positives.astype(float))

    return weighted


def compute_curve(rows: Sequence[Row], scores: ArrayLike) -> Curve:
    labels, weights = get_labels_and_weights(rows)
    return make_curve_function(labels, scores)(weights)


def make_metrics_function(
    rows: Sequence[Row], scores: ArrayLike, threshold: float
) -> Callable[[Floats], dict[str, float]]:
    (labels, weights), scores = get_labels_and_weights(rows), np.asarray(scores, float)
    lengths = np.array([len(row.code) for row in rows])
    cuts = np.arange(1, _LENGTH_QUANTILES) / _LENGTH_QUANTILES
    bins = np.digitize(lengths, np.quantile(lengths, cuts, weights=weights, method="inverted_cdf"))
    total = make_curve_function(labels, scores)
    by_length = [
        (bins == number, make_curve_function(labels[bins == number], scores[bins == number])) for number in set(bins)
    ]

    def compute_metrics(weights: Floats) -> dict[str, float]:
        curve, parts = total(weights), [make(weights[members]) for members, make in by_length]
        pairs = np.array([part.true_positives[-1] * part.false_positives[-1] for part in parts])
        return {
            **curve.at_threshold(threshold),
            "auc": curve.auc,
            "auc_equal_lengths": float(pairs @ [part.auc for part in parts] / pairs.sum()) if pairs.any() else 0.5,
            "pr_auc": curve.pr_auc,
            "recall_at_1%_fpr": curve.recall_at(0.01),
            "recall_at_0.5%_fpr": curve.recall_at(0.005),
        }

    return compute_metrics


def bootstrap_intervals(compute_metrics: Callable[[Floats], dict[str, float]], weights: Floats) -> dict[str, Any]:
    """Each metric with its 95% interval, from a seeded Poisson bootstrap."""
    random = np.random.default_rng(0)
    resampled = [compute_metrics(weights * random.poisson(size=len(weights))) for _ in range(_RESAMPLES)]
    return {
        name: {
            "value": value,
            "interval": np.quantile([resample[name] for resample in resampled], [0.025, 0.975]).tolist(),
        }
        for name, value in compute_metrics(weights).items()
    }


def compute_rates(outcomes: dict[str, ArrayLike], weights: ArrayLike | None = None) -> dict[str, Any]:
    """The mean of each outcome over the same items, with its interval."""
    columns = {name: np.asarray(values, float) for name, values in outcomes.items()}
    weights = np.ones(len(next(iter(columns.values())))) if weights is None else np.asarray(weights, float)
    return bootstrap_intervals(lambda w: {name: float(_divide(w @ x, w.sum())) for name, x in columns.items()}, weights)


def compute_commit_maxima(edits: Sequence[Edit], scores: ArrayLike) -> Floats:
    commits, segment_ids = np.unique([edit.commit or "" for edit in edits], return_inverse=True)
    highest = np.full(len(commits), -np.inf)
    np.maximum.at(highest, segment_ids, np.asarray(scores, float))
    return highest


def calibrate(scores: ArrayLike, weights: ArrayLike, reference: str) -> Calibration:
    """Quantiles of benign scores, dense where the rates are small."""
    curve = make_curve_function(np.zeros(np.size(scores)), scores)(np.asarray(weights, float))
    kept = np.unique(np.searchsorted(curve.fpr, _CALIBRATED_RATES).clip(max=len(curve.scores) - 1))[::-1]
    return Calibration(tuple(curve.scores[kept].tolist()), tuple(curve.fpr[kept].tolist()), reference)


def _divide(part: Any, total: Any) -> Floats:
    ratio: Floats = part / np.maximum(total, 1e-12)
    return ratio
