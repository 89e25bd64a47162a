"""A function or an edit that cannot be a finding skips the model, and no finding may change because of it."""

import pytest
import torch
from support import DOUBLE_FREE, GUARDED, PARSER, UNGUARDED, generate_functions, get_json_report

from vulnscan.inference.model.extractor import Extractor
from vulnscan.inference.probe.line_net import LineNet
from vulnscan.inference.probe.metadata import open_probe
from vulnscan.inference.probe.weights import load_head

SOURCE = PARSER + GUARDED + DOUBLE_FREE + generate_functions("trivial")


@pytest.fixture
def extracted_texts(project, monkeypatch):
    (project / "a.c").write_text(SOURCE)
    recorded, extract = [], Extractor.extract
    monkeypatch.setattr(
        Extractor, "extract", lambda self, texts, *rest: recorded.extend(texts) or extract(self, texts, *rest)
    )
    return recorded


@pytest.mark.parametrize("max_fpr", ["1%", "30%"])
def test_skipping_the_model_changes_no_finding(extracted_texts, max_fpr):
    findings = get_json_report("scan", "--no-cache", "--max-fpr", max_fpr)["findings"]
    assert not any("trivial" in text for text in extracted_texts)
    assert "double-free" in [finding["rule"] for finding in findings]
    assert findings == get_json_report("scan", "--no-cache", "--max-fpr", max_fpr, "--all")["findings"]


@pytest.mark.parametrize("options", [["--all"], ["--top", "1"], ["--output", "a.html"], ["--max-fpr", "1"]])
def test_a_cached_bound_does_not_serve_a_scan_that_needs_the_score(extracted_texts, options):
    function_count = get_json_report("scan")["summary"]["functions"]
    assert get_json_report("scan")["summary"]["cached"] == function_count
    get_json_report("scan", *options)
    assert len(extracted_texts) == function_count


@pytest.mark.parametrize(
    ("path", "before", "after", "options", "runs_model"),
    [
        ("src/b.c", UNGUARDED, GUARDED, [], False),
        ("src/b.c", UNGUARDED, GUARDED, ["--top", "1"], True),
        ("tests/b.c", GUARDED, GUARDED.replace("return 0", "return 1"), [], False),
        ("tests/b.c", GUARDED, GUARDED.replace("return 0", "return 1"), ["--no-ignores"], True),
        ("src/b.c", GUARDED, GUARDED.replace("return 0", "return 1"), [], True),
    ],
    ids=["added check", "added check with --top", "test", "test with --no-ignores", "other edit"],
)
def test_an_edit_that_the_probe_cannot_flag_skips_the_model(
    repo, extracted_texts, path, before, after, options, runs_model
):
    repo.commit({path: before})
    repo.stage({path: after})
    assert get_json_report("scan", "--staged", *options)["summary"]["functions"] == 1
    assert bool(extracted_texts) == runs_model


def test_a_cached_prediction_without_the_earlier_score_does_not_serve_a_lower_threshold(repo):
    repo.commit({"b.c": PARSER})
    repo.stage({"b.c": PARSER.replace("{", "{ trace(1);", 1)})
    get_json_report("scan", "--staged")
    report = get_json_report("scan", "--staged", "--max-fpr", "45%", "--select", "risky-function")
    assert (report["summary"]["cached"], report["findings"]) == (0, [])  # the earlier version scored as high


def test_the_bound_is_above_every_score(project):
    (project / "a.c").write_text(SOURCE)
    probe, lines = open_probe(), SOURCE.split("\n")
    functions = get_json_report("scan", "--all")["functions"]
    codes = ["\n".join(lines[entry["start_line"] - 1 : entry["end_line"]]) for entry in functions]
    bounds = load_head(probe).compute_max_scores(
        [probe.metadata.extraction_config.prepare(code).text for code in codes]
    )
    assert all(entry["score"] < bound for entry, bound in zip(functions, bounds, strict=True))


@torch.inference_mode()
def test_the_worst_case_input_reaches_the_output_bound():
    net = LineNet(inputs=4, features=2, hidden=16, outputs=2, roles=1)
    norm, linear = net.output
    norm.weight.normal_()
    norm.bias.normal_()
    centers, radii = net.compute_output_bounds()
    worst_case = 1000 * linear.weight * norm.weight
    torch.testing.assert_close(net.output(worst_case).diagonal(), centers + radii)
    assert ((net.output(torch.randn(1000, 16)) - centers).abs() <= radii).all()
