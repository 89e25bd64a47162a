"""What the analysis's facts, TF-IDF and activations each add to `risky-edit`, on validation.

Each repository is scored by a head that was fitted on others, and each head may alert on 1% of ordinary commits.
"""

from collections import Counter

import click
import numpy as np
from scipy.sparse import csr_matrix, hstack
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_predict

from vulnscan.inference.probe.evidence_head import compute_features
from vulnscan.inference.probe.lexical import hash_tokens
from vulnscan.inference.probe.metadata import open_probe
from vulnscan.inference.probe.weights import load_head
from vulnscan.rules.edits.facts import is_reported
from vulnscan.training.activations.extraction import Extraction
from vulnscan.training.data.corpus import load_corpus
from vulnscan.training.data.schemas import Schema
from vulnscan.training.evaluation.tables import format_markdown
from vulnscan.training.metrics.classification import compute_commit_maxima
from vulnscan.training.recipes.lines.edit_rule import PENALTY, score_edits, select_undecided_edits
from vulnscan.training.recipes.lines.selection import select_examples

PROBE_RATE = 0.01
FOLD_COUNT = 6


def list_changed_tokens(query):
    before, after = Counter(hash_tokens(query.before)), Counter(hash_tokens(query.text))
    return [*(f"-{token}" for token in before - after), *(f"+{token}" for token in after - before)]


def build_table(validation, scored):
    facts = DictVectorizer().fit_transform(map(compute_features, scored.queries))
    tokens = TfidfVectorizer(analyzer=list_changed_tokens, min_df=3).fit_transform(scored.queries)
    logits = csr_matrix(scored.logits[:, :1].numpy())
    inputs = {
        "facts": [facts],
        "facts and TF-IDF": [facts, tokens],
        "activations": [logits],
        "facts and activations": [facts, logits],
    }
    return {
        "the analysis alone": {"undone_fixes": count_reported_fixes(validation) / count_commits(validation, "fix")}
    } | {name: measure_recall(validation, scored.edits, hstack(blocks).toarray()) for name, blocks in inputs.items()}


def count_commits(edits, kind):
    return len({edit.commit for edit in edits if edit.kind == kind})


def count_reported_fixes(edits):
    return count_commits([edit for edit in edits if is_reported(edit.evidence or ())], "fix")


def measure_recall(validation, undecided, inputs):
    """The share of undone fixes that alert, with the analysis, and the AUC among the commits that it leaves open."""
    labels = np.array([edit.kind == "fix" for edit in undecided])
    scores = cross_val_predict(
        LogisticRegression(alpha=PENALTY, class_weight="balanced", max_iter=1000),
        inputs,
        labels,
        groups=[edit.source for edit in undecided],
        cv=GroupKFold(FOLD_COUNT),
        method="decision_function",
    )
    ordinary, fixes = (
        compute_commit_maxima([edit for edit in undecided if edit.kind == kind], scores[labels == (kind == "fix")])
        for kind in ("ordinary", "fix")
    )
    threshold = np.sort(ordinary)[::-1][int(count_commits(validation, "ordinary") * PROBE_RATE)]
    alert_count = count_reported_fixes(validation) + (fixes > threshold).sum()
    auc = roc_auc_score([0] * len(ordinary) + [1] * len(fixes), [*ordinary, *fixes])
    return {"undone_fixes": alert_count / count_commits(validation, "fix"), "auc": auc}


@click.command()
@click.option("--dataset", "datasets", multiple=True, required=True, metavar="mined=PATH")
def main(datasets):
    probe, validation = open_probe(), select_examples(load_corpus(datasets, Schema()), None)["validation"].edits
    extraction = Extraction(probe.metadata.extraction_config, "auto")
    scored = score_edits(load_head(probe), probe.metadata, extraction, select_undecided_edits(validation))
    print(format_markdown({"edits": build_table(validation, scored)}))


if __name__ == "__main__":
    main()
