"""What each input adds to the default recipe's heads, on validation.

Give it the --dataset options that trained the probe. The line and undoing heads are fitted again, as one network each.
"""

import click
import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from vulnscan.inference.probe.metadata import open_probe
from vulnscan.inference.probe.weights import load_head
from vulnscan.training.activations.extraction import Extraction
from vulnscan.training.activations.offline_predictor import OfflinePredictor
from vulnscan.training.data.corpus import load_corpus
from vulnscan.training.data.overlap import remove_overlap
from vulnscan.training.data.schemas import Schema
from vulnscan.training.evaluation.lines import measure_lines
from vulnscan.training.evaluation.tables import format_markdown
from vulnscan.training.metrics.classification import (
    compute_commit_maxima,
    get_labels_and_weights,
    make_metrics_function,
)
from vulnscan.training.recipes.lines.recipe import SCHEDULES, create_head, train_nets
from vulnscan.training.recipes.lines.selection import select_examples
from vulnscan.training.recipes.lines.tasks import make_tasks
from vulnscan.training.recipes.lines.validation import compute_function_features

FEATURE_COLUMNS = {"length": [2], "length and TF-IDF": [1, 2], "length and activations": [0, 2], "all three": [0, 1, 2]}


def build_function_table(head, extraction, rows):
    features, (labels, weights) = compute_function_features(head, extraction, rows), get_labels_and_weights(rows)
    table = {}
    for name, columns in FEATURE_COLUMNS.items():
        regression = LogisticRegression().fit(features[:, columns], labels, weights / weights.mean())
        figures = make_metrics_function(rows, regression.decision_function(features[:, columns]), 0)(weights)
        table[name] = {key: figures[key] for key in ("auc", "auc_equal_lengths")}
    return table


def refit_heads(extraction, tasks, *, activations):
    torch.manual_seed(0)
    head = create_head(extraction, tasks, {"function": 1, "line": 1, "weakness": 0, "undoing": 1, "introducing": 0})
    for ensemble in head.nets.values() if not activations else ():
        ensemble.deviation.fill_(torch.inf)
    train_nets(head, {name: tasks[name] for name in ("line", "undoing")}, SCHEDULES, extraction.local_device)
    return OfflinePredictor(head, extraction)


def measure_reverted_fix_recall(predictor, edits):
    def highest(edits):
        return compute_commit_maxima(edits, [prediction.edit.score for prediction in predictor.predict_edits(edits)])

    reverted = [edit.revert() for edit in edits if edit.commit and edit.kind == "fix"]
    threshold = np.quantile(highest([edit for edit in edits if edit.kind == "ordinary"]), 0.96)
    return float((highest(reverted) > threshold).mean())


def ablate(sample):
    probe, validation = open_probe(), sample["validation"]
    extraction = Extraction(probe.metadata.extraction_config, "auto")
    print(format_markdown({"functions": build_function_table(load_head(probe), extraction, validation.rows)}))
    tasks, fixes = make_tasks(extraction, sample["train"]), [edit for edit in validation.edits if edit.kind == "fix"]
    table = {}
    for name, activations in (("sizes and positions", False), ("with activations", True)):
        predictor = refit_heads(extraction, tasks, activations=activations)
        table[name] = {
            "fixed_line_in_top_3": measure_lines(predictor, [], fixes)["probe"]["fixed_line_in_top_3"]["value"],
            "undone_fixes_at_4%_of_commits": measure_reverted_fix_recall(predictor, validation.edits),
        }
    print(format_markdown({"lines and edits": table}))


@click.command()
@click.option("--dataset", "datasets", multiple=True, required=True, metavar="NAME[=PATH]")
def main(datasets):
    ablate(select_examples(remove_overlap(load_corpus(datasets, Schema())), None))


if __name__ == "__main__":
    main()
