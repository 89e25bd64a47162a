"""Files in tests/fixtures were written by the first release, as was `expected.json`. The probe's weights are random."""

import json
from dataclasses import replace

import pytest
import torch
from support import ROOT

from vulnscan.inference.probe.local_predictor import LocalPredictor
from vulnscan.inference.probe.metadata import open_probe
from vulnscan.inference.probe.prediction import Query
from vulnscan.inference.probe.weights import load_head, save_probe
from vulnscan.training.activations.store import ActivationStore
from vulnscan.training.data.examples import Edit, Row
from vulnscan.training.data.mined_file import read_mined

PROBE_DIRECTORY = ROOT / "tests" / "fixtures" / "probe_v1"
EXPECTED = json.loads((PROBE_DIRECTORY / "expected.json").read_text())


def predict_with(directory):
    (prediction,) = LocalPredictor(open_probe(directory), "cpu", torch.float32).predict_batch(
        [Query(**EXPECTED["query"])]
    )
    return prediction


def test_probe_v1_metadata_round_trips():
    assert open_probe(PROBE_DIRECTORY).metadata.to_json() == (PROBE_DIRECTORY / "probe.json").read_text()


def test_probe_v1_predictions_are_unchanged():
    actual, expected = predict_with(PROBE_DIRECTORY), EXPECTED["prediction"]
    assert actual.weakness == expected["weakness"]
    assert list(actual.edit.removed) == expected["edit"]["removed"]
    assert [actual.score, actual.before_score, actual.edit.score, *actual.lines] == pytest.approx(
        [expected["score"], expected["before_score"], expected["edit"]["score"], *expected["lines"]], abs=1e-3
    )


def test_weakness_labels_come_from_probe_json(tmp_path):
    probe = open_probe(PROBE_DIRECTORY)
    head = load_head(probe)
    labels = [label.upper() for label in head.arguments["weakness_labels"]]
    metadata = replace(probe.metadata, head=head.arguments | {"weakness_labels": labels})
    save_probe(tmp_path / "probe", metadata, head, torch.float16, {})
    assert predict_with(tmp_path / "probe").weakness == EXPECTED["prediction"]["weakness"].upper()


def test_activation_store_file_name_is_unchanged():
    store = ActivationStore(open_probe(PROBE_DIRECTORY).metadata.extraction_config, "float32 on cpu")
    assert store.path.name == EXPECTED["activation_store"]


def test_mined_v1_loads_every_record():
    corpus = read_mined(PROBE_DIRECTORY.parent / "mined_v1.jsonl")
    assert {edit for examples in corpus.values() for edit in examples.edits} == {
        Edit("int f() { return *p; }", "int f() { return p ? *p : 0; }", "fix", "demo", (476,), "1" * 40),
        Edit("", "int g() { return 1; }", "ordinary", "demo", (), "2" * 40),
    }
    assert corpus["validation"].tree == [Row("int h() { return 2; }", 0, source="demo")]
