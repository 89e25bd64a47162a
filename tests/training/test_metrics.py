import numpy as np
import pytest
from sklearn import metrics

from vulnscan.training.data.examples import Row
from vulnscan.training.evaluation.controls import rename_identifiers
from vulnscan.training.metrics.classification import calibrate, compute_curve, compute_rates, make_metrics_function

RANDOM = np.random.default_rng(0)
LABELS, WEIGHTS = RANDOM.random(3000) < 0.2, RANDOM.uniform(1, 5, 3000)
LENGTHS = RANDOM.integers(1, 400, 3000) + 200 * LABELS
SCORES = (RANDOM.normal(size=3000) + LABELS).round(1)
ROWS = [Row("x" * n, int(label), weight) for n, label, weight in zip(LENGTHS, LABELS, WEIGHTS, strict=True)]


def test_weighted_metrics_with_ties_match_scikit_learn():
    figures = make_metrics_function(ROWS, SCORES, 0.75)(WEIGHTS)
    fpr, recall, _ = metrics.roc_curve(LABELS, SCORES, sample_weight=WEIGHTS, drop_intermediate=False)
    expected = {
        "auc": metrics.roc_auc_score(LABELS, SCORES, sample_weight=WEIGHTS),
        "pr_auc": metrics.average_precision_score(LABELS, SCORES, sample_weight=WEIGHTS),
        "f1": metrics.f1_score(LABELS, SCORES > 0.75, sample_weight=WEIGHTS),
        "precision": metrics.precision_score(LABELS, SCORES > 0.75, sample_weight=WEIGHTS),
        "recall_at_1%_fpr": recall[fpr <= 0.01].max(),
    }
    assert {name: figures[name] for name in expected} == pytest.approx(expected)


def test_length_stratified_auc_of_length_is_near_chance():
    figures = make_metrics_function(ROWS, LENGTHS, 0)(WEIGHTS)
    assert figures["auc"] > 0.85
    assert figures["auc_equal_lengths"] == pytest.approx(0.5, abs=0.06)


def test_threshold_at_respects_max_fpr():
    curve = compute_curve(ROWS, SCORES)
    threshold = curve.threshold_at(0.01)
    assert curve.at_threshold(threshold)["fpr"] <= 0.01 < curve.at_threshold(threshold - 0.05)["fpr"]
    assert curve.at_threshold(curve.find_best_threshold())["f1"] == curve.f1.max()
    constant = compute_curve(ROWS, np.ones(len(ROWS)))
    assert constant.at_threshold(constant.find_best_threshold())["recall"] == pytest.approx(1)


def test_calibration_returns_the_false_positive_rate():
    calibration = calibrate(np.linspace(0, 1, 10_001), np.ones(10_001), "")
    assert [calibration.fpr(score) for score in (0.5, 0.99, 0.999)] == pytest.approx([0.5, 0.01, 0.001], abs=2e-4)


def test_an_interval_has_the_binomial_width():
    low, high = compute_rates({"hit": np.arange(400) < 200})["hit"]["interval"]
    assert (low, high) == pytest.approx((0.451, 0.549), abs=0.015)


def test_renaming_keeps_keywords_and_literals():
    assert rename_identifiers('int f(int n) { return g(n, "n"); }') == 'int v0(int v1) { return v2(v1, "n"); }'
