"""The config, the baseline and the reports in the fixture were written for or by vulnscan 0.1.0."""

import json
import shutil

import pytest
from support import RANKING_ONLY, ROOT, get_json_report

FIXTURE = ROOT / "tests" / "fixtures" / "release_0_1_0"


@pytest.fixture
def baseline(project):
    shutil.copytree(FIXTURE / "project", project, dirs_exist_ok=True)
    return project / "accepted.jsonl"


def read_records(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_released_config_and_baseline_still_hide_findings(baseline):
    scan = get_json_report("scan", RANKING_ONLY)
    assert (scan["findings"], scan["notices"]) == ([], ["findings hidden by the baseline: 2"])


def test_baseline_migrates_to_format_2_with_all_entries(baseline, run):
    _, *released = read_records(baseline)
    (baseline.parent / "new.c").write_text("int divide(void) { int zero = 0; return 1 / zero; }\n")
    run("baseline", "--probe", "none", "--select", "division-by-zero")
    header, flaw, *migrated = read_records(baseline)
    assert (header, flaw["rule"]) == ({"vulnscan_baseline": 2}, "division-by-zero")
    assert migrated == [entry | {"rule": "risky-function"} for entry in released]
    assert get_json_report("scan", "record.c", RANKING_ONLY)["findings"] == []


def test_json_report_keeps_released_fields_and_scores(baseline):
    baseline.write_text("")
    released, current = (
        json.loads((FIXTURE / "report.json").read_text()),
        get_json_report("scan", "--all", RANKING_ONLY),
    )
    assert current["version"] == released["version"]
    assert current.keys() >= released.keys()
    assert current["summary"].keys() >= released["summary"].keys()
    for key in ("findings", "functions"):
        for old, new in zip(released[key], current[key], strict=True):
            assert new.keys() >= old.keys()
            assert (new["path"], new["function"], new["end_line"]) == (old["path"], old["function"], old["end_line"])
            assert new["score"] == pytest.approx(old["score"], abs=0.02)  # the precision depends on the CPU


def test_sarif_keeps_released_fingerprints(baseline, run):
    def list_fingerprints(text):
        return [(result["ruleId"], result["partialFingerprints"]) for result in json.loads(text)["runs"][0]["results"]]

    baseline.write_text("")
    current = list_fingerprints(run("scan", RANKING_ONLY, "--format", "sarif").stdout)
    assert current == list_fingerprints((FIXTURE / "report.sarif").read_text())
