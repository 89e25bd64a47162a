"""How often the line head points at a line that the fix changes, and the weakness head names its kind."""

import math
from collections.abc import Sequence

import numpy as np

from vulnscan.training.activations.offline_predictor import OfflinePredictor
from vulnscan.training.data.examples import Edit, Row
from vulnscan.training.data.overlap import get_canonical_text
from vulnscan.training.data.targets import get_fixed_lines, get_weakness_family, is_localizable
from vulnscan.training.evaluation.tables import Table
from vulnscan.training.metrics.classification import compute_rates
from vulnscan.training.recipes.lexical import fit_lexical

_TOP = 3


def measure_lines(predictor: OfflinePredictor, train: Sequence[Edit], test: Sequence[Edit]) -> Table:
    fixes = [fix for fix in test if is_localizable(fix)]
    if not fixes:
        return {}
    texts, targets = (
        [get_canonical_text(fix.before).split("\n") for fix in fixes],
        [get_fixed_lines(fix) for fix in fixes],
    )
    scores = {
        "probe": [prediction.lines for prediction in predictor.predict_functions([fix.before for fix in fixes])],
        "longest lines": [tuple(map(float, map(len, lines))) for lines in texts],
    }
    rows = [
        Row(line, int(index in fixed))
        for fix, fixed in ((fix, get_fixed_lines(fix)) for fix in train if is_localizable(fix))
        for index, line in enumerate(get_canonical_text(fix.before).split("\n"))
    ]
    if rows:
        lexical = fit_lexical([row.code for row in rows], rows)
        scores["TF-IDF"] = [tuple(map(lexical.compute_logit, lines)) for lines in texts]
    hits = {
        method: [float(bool(fixed & set(np.argsort(s)[-_TOP:]))) for s, fixed in zip(values, targets, strict=True)]
        for method, values in scores.items()
    }
    hits["random"] = [
        1 - math.comb(len(lines) - len(fixed), _TOP) / math.comb(len(lines), _TOP)
        for lines, fixed in zip(texts, targets, strict=True)
    ]
    return {
        method: {"pairs": len(fixes), **compute_rates({"fixed_line_in_top_3": hit})} for method, hit in hits.items()
    }


def measure_weaknesses(predictor: OfflinePredictor, test: Sequence[Edit]) -> Table:
    fixes = [fix for fix in test if get_weakness_family(fix.cwes)]
    predicted_labels = [
        prediction.weakness for prediction in predictor.predict_functions([fix.before for fix in fixes])
    ]
    outcomes = [
        predicted_label == get_weakness_family(fix.cwes)
        for predicted_label, fix in zip(predicted_labels, fixes, strict=True)
        if predicted_label
    ]
    if not outcomes:
        return {}
    return {"probe": {"functions": len(fixes), "named": len(outcomes), **compute_rates({"right_when_named": outcomes})}}
