"""Compares models and layers as the input of an edit head, on the validation edits that the analysis leaves undecided.

To be affordable on a CPU, the model reads only the lines near a change, and the head is linear.
"""

from collections import Counter

import click
import numpy as np
from edit_ablation import measure_recall
from sklearn.feature_extraction import DictVectorizer
from sklearn.preprocessing import scale

from vulnscan.inference.model.download import download_model
from vulnscan.inference.model.extraction_config import DEFAULT_MODEL, DEFAULT_REVISION, ExtractionConfig
from vulnscan.inference.probe.evidence_head import compute_features
from vulnscan.inference.probe.prediction import Query
from vulnscan.syntax.edits import compute_hunks
from vulnscan.training.activations.extraction import Extraction
from vulnscan.training.data.corpus import load_corpus
from vulnscan.training.data.overlap import get_canonical_text
from vulnscan.training.data.schemas import Schema
from vulnscan.training.evaluation.tables import format_markdown
from vulnscan.training.recipes.lines.edit_rule import select_undecided_edits
from vulnscan.training.recipes.lines.recipe import WINDOW

LAYERS = (4, 8, 12, 16)
CONTEXT_LINES = 3
MAX_LINES = 20
MAX_EDITS_IN_COMMIT = 3  # as in a mined fix
STATE_SCALE = 0.15  # against the facts, so that one penalty suits both


def crop_lines(text, changed):
    """The lines near `changed`, and which of them are changed."""
    lines = text.split("\n")
    near = {index for part in changed for index in range(part.start - CONTEXT_LINES, part.stop + CONTEXT_LINES)}
    kept = sorted(near.intersection(range(len(lines))))[:MAX_LINES]
    return "\n".join(lines[index] for index in kept), [any(index in part for part in changed) for index in kept]


def pool_changed_lines(extraction, queries):
    """[edits, layers, 2 * width]: the mean state of the removed lines, then that of the added lines."""
    crops = []
    for query in queries:
        hunks = compute_hunks(query.before, query.text)
        crops += [crop_lines(query.before, [hunk.removed for hunk in hunks])]
        crops += [crop_lines(query.text, [hunk.added for hunk in hunks])]
    crops = [(text, mask) if text and any(mask) else (";", [False]) for text, mask in crops]
    means = [
        activations.values[mask].astype(np.float32).sum(0) / max(sum(mask), 1)
        for activations, (_, mask) in zip(extraction.read_texts([text for text, _ in crops]), crops, strict=True)
    ]
    return np.concatenate([means[0::2], means[1::2]], axis=2)


@click.command()
@click.option("--dataset", "datasets", multiple=True, required=True, metavar="mined=PATH")
@click.option("--model", "models", multiple=True, default=[DEFAULT_MODEL], help="A hub id. Repeatable.")
def main(datasets, models):
    mined = load_corpus(datasets, Schema())["validation"].edits
    sizes = Counter((edit.kind, edit.commit) for edit in mined)
    validation = [edit for edit in mined if sizes[edit.kind, edit.commit] <= MAX_EDITS_IN_COMMIT]
    edits = select_undecided_edits(validation)
    queries = [Query(*map(get_canonical_text, (edit.after, edit.before)), evidence=edit.evidence) for edit in edits]
    facts = DictVectorizer(sparse=False).fit_transform(map(compute_features, queries))
    table = {"facts alone": measure_recall(validation, edits, facts)}
    for model in models:
        revision = DEFAULT_REVISION if model == DEFAULT_MODEL else download_model(model, None).name
        config = ExtractionConfig(model, revision, LAYERS, "canonical", "lines", WINDOW)
        states = pool_changed_lines(Extraction(config, "auto"), queries)
        for index, layer in enumerate(LAYERS):
            inputs = np.hstack([facts, scale(states[:, index]) * STATE_SCALE])
            table[f"{model}, layer {layer}"] = measure_recall(validation, edits, inputs)
    print(format_markdown({f"{len(edits):,} edits": table}))


if __name__ == "__main__":
    main()
