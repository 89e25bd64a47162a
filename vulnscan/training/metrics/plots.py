"""Plots, as PNG bytes."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import logit

from vulnscan.training.data.examples import Row
from vulnscan.training.metrics.classification import Curve, Floats, get_labels_and_weights


@contextmanager
def _plot(png: io.BytesIO, x_label: str, y_label: str) -> Iterator[Axes]:
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    yield axes
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(png, dpi=120)


def plot_recall_by_fpr(curves: Mapping[str, Curve]) -> bytes:
    with _plot(png := io.BytesIO(), "false-positive rate", "recall") as axes:
        for name, curve in curves.items():
            axes.step(np.maximum(curve.fpr, 1e-6), curve.recall, where="post", label=name)
        axes.axvline(0.01, color="grey", linestyle=":")
        axes.set(xscale="log", xlim=(1e-3, 1), ylim=(0, 1.02))
    return png.getvalue()


def plot_precision_by_recall(curves: Mapping[str, Curve]) -> bytes:
    with _plot(png := io.BytesIO(), "recall", "precision") as axes:
        for name, curve in curves.items():
            axes.step(np.append(0, curve.recall), np.append(curve.precision[0], curve.precision), label=name)
    return png.getvalue()


def plot_score_distribution(rows: Sequence[Row], scores: Floats, threshold: float) -> bytes:
    labels, weights = get_labels_and_weights(rows)
    logits = logit(np.clip([threshold, *scores], 1e-15, 1 - 1e-15))
    bins = np.histogram_bin_edges(logits, 40).tolist()
    with _plot(png := io.BytesIO(), "logit", "density") as axes:
        for label, name in enumerate(("benign", "positive")):
            members = labels == label
            axes.hist(logits[1:][members], bins, weights=weights[members], density=True, alpha=0.6, label=name)
        axes.axvline(logits[0], color="black", label="threshold")
    return png.getvalue()


def plot_layer_sweep(series: Mapping[str, Sequence[float]]) -> bytes:
    with _plot(png := io.BytesIO(), "layer", "on test") as axes:
        for name, values in series.items():
            axes.plot(values, marker=".", label=name)
    return png.getvalue()
