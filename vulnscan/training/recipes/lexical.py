"""Fits the lexical model. It needs no activations, so it can learn from every row."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.sparse import csr_matrix
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from vulnscan.inference.probe.lexical import LexicalModel, count_ngrams
from vulnscan.training.data.examples import Row
from vulnscan.training.metrics.classification import get_labels_and_weights

BUCKETS = 2**19
_L2_PENALTY = 1.0


def fit_lexical(texts: Sequence[str], rows: Sequence[Row], buckets: int = BUCKETS) -> LexicalModel:
    matrix, idf = compute_tf_idf(texts, buckets)
    labels, weights = get_labels_and_weights(rows)
    # Half-way to balance, on a log scale: full balance ranks the highest scores worse.
    boost = np.sqrt(weights @ (1 - labels) / (weights @ labels))
    regression = LogisticRegression(alpha=_L2_PENALTY, max_iter=300)
    regression.fit(matrix, labels, weights / weights.mean() * np.where(labels, boost, 1))
    lexical = LexicalModel(buckets)
    fitted = {"idf": idf, "weight": regression.coef_[0], "bias": regression.intercept_[0]}
    lexical.load_state_dict({name: torch.tensor(values) for name, values in fitted.items()})
    return lexical


def compute_tf_idf(texts: Sequence[str], buckets: int) -> tuple[csr_matrix, np.ndarray]:
    found, counts = zip(*(count_ngrams(text, buckets) for text in texts), strict=True)
    columns, starts = np.concatenate(found, dtype=np.int32, casting="unsafe"), np.cumsum([0, *map(len, found)])
    idf = (np.log((1 + len(texts)) / (1 + np.bincount(columns, minlength=buckets))) + 1).astype(np.float32)
    matrix = csr_matrix((np.concatenate(counts) * idf[columns], columns, starts), shape=(len(texts), buckets))
    return normalize(matrix, copy=False), idf
