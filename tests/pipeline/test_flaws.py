"""Flaw findings in scans of whole files."""

import json
import shutil
import subprocess
import sys

import pytest
from support import (
    DOUBLE_FREE,
    SINGLE_FREE,
    VULNSCAN,
    generate_functions,
    get_error_line,
    get_json_report,
    list_flaws,
    list_imported_modules,
)

import vulnscan
from vulnscan.inference.probe.metadata import list_bundled_probes

TWO_FLAWS = """\
int divide(int mode)
{
    int zero = 0, other = 0;
    if (mode == 1)
        return 1 / zero;
    if (mode == 2)
        return 2 / other;
    return 0;
}
"""


@pytest.fixture
def source(project):
    (project / "a.c").write_text(DOUBLE_FREE)
    return project / "a.c"


def test_flaw_finding_has_location_and_trace(source):
    (finding,) = get_json_report("scan", "--probe", "none")["findings"]
    expected = {"rule": "double-free", "function": "release", "line": 4, "lines": [4], "cwe": "CWE-415"}
    expected |= {"severity": "error", "confidence": "definite", "score": 0.0, "fpr": 1.0}
    assert finding.items() >= expected.items()
    assert "free" in DOUBLE_FREE.split("\n")[3][finding["column"] - 1 : finding["end_column"] - 1]
    assert [step["line"] for step in finding["trace"]][-2:] == [3, 4]


def test_flaws_precede_ranking_findings_and_have_the_function_score(source):
    flaw, ranked = vulnscan.scan(max_fpr=1).findings
    assert (flaw.rule, ranked.rule, ranked.confidence) == ("double-free", "risky-function", None)
    assert (flaw.score, flaw.fpr) == (ranked.score, ranked.fpr)


def test_probe_none_does_not_import_torch(source):
    assert "torch" not in list_imported_modules("scan", "--probe", "none", "--format", "sarif")


def test_scan_with_the_model_writes_nothing_to_stderr(source):
    assert subprocess.run([*VULNSCAN, "scan"], capture_output=True, check=True).stderr == b""


@pytest.mark.parametrize(("gate", "code"), [("never", 0), ("edit", 0), ("flaw", 1), ("any", 1)])
def test_gates_on_an_existing_flaw(source, gate, code):
    assert list_flaws("scan", "--fail-on", gate, code=code)


def test_flaw_gate_passes_ranking_findings(source):
    source.write_text(SINGLE_FREE)
    assert get_json_report("scan", "--max-fpr", 1, "--fail-on", "flaw")["findings"]


def test_top_counts_the_flaws_that_it_omits(source):
    source.write_text(TWO_FLAWS)
    scan = get_json_report("scan", "--probe", "none", "--top", 1)
    assert (len(scan["findings"]), scan["notices"]) == (1, ["findings hidden by --top, which name a flaw: 1"])


def test_select_and_ignore_combine_with_the_config(source, project):
    def list_rule_ids(*arguments):
        return {rule for rule, _, _ in list_flaws("scan", *arguments)}

    source.write_text(DOUBLE_FREE + TWO_FLAWS)
    assert list_rule_ids("--select", "double-free,memory-leak") == {"double-free"}
    assert list_rule_ids("--ignore", "double-free") == {"division-by-zero"}
    (project / ".vulnscan.toml").write_text('ignore = ["double-free"]\nprobe = "none"')
    assert list_rule_ids("--ignore", "division-by-zero") == set()
    assert list_rule_ids("--select", "double-free") == {"double-free"}
    assert "did you mean 'double-free'" in get_error_line("scan", "--select", "doublefree")
    assert "no rule is enabled" in get_error_line("scan", "--select", "risky-function")


def test_info_works_without_a_probe(project, run):
    assert "scores.sqlite" in run("info", "--probe", "none").stdout


def test_config_models_reach_the_analysis(source, project):
    source.write_text(DOUBLE_FREE.replace("free(", "give_back("))
    assert list_flaws("scan") == []
    model = '[[models]]\nnames = ["give_back"]\nparameters = ["block"]\nreleases = { block = "pool" }\n'
    (project / ".vulnscan.toml").write_text(model)
    assert [line for _, _, line in list_flaws("scan")] == [4]
    (project / ".vulnscan.toml").write_text(model.replace("releases", "release"))
    assert "did you mean 'releases'" in get_error_line("scan")


@pytest.mark.parametrize(
    ("line", "comment", "expected_lines"),
    [
        (5, "        return 1 / zero; // vulnscan: ignore[division-by-zero] reason", [7]),
        (5, "        // vulnscan: ignore[memory-leak, division-by-zero]\n        return 1 / zero;", [8]),
        (1, "// vulnscan: ignore[division-by-zero]\nint divide(int mode)", []),
        (8, "    return 0; // vulnscan: ignore reviewed", []),
        (8, "    return 0; // vulnscan: ignore[division-by-zero]", [5, 7]),
        (5, "        return 1 / zero; // vulnscan: ignore[double-free]", [5, 7]),
    ],
)
def test_ignore_comment_scope(source, line, comment, expected_lines):
    lines = TWO_FLAWS.split("\n")
    lines[line - 1] = comment
    source.write_text("\n".join(lines))
    assert [line for _, _, line in list_flaws("scan")] == expected_lines


def test_ignore_comment_is_unused_only_if_its_rule_ran(source):
    comments = ["ignore[risky-function]", "ignore[memory-leak]", "ignore[leak-memory]", "ignore"]
    source.write_text("".join(f"// vulnscan: {comment}\n" for comment in comments) + SINGLE_FREE)
    unused, unknown = get_json_report("scan", "--probe", "none")["notices"]
    assert unused == "a.c:2: this ignore comment hides nothing"
    assert unknown.startswith("a.c:3: this ignore comment names an unknown rule 'leak-memory'")


def test_baseline_distinguishes_flaws_in_one_function(source, run):
    source.write_text(TWO_FLAWS)
    run("baseline", "--probe", "none")
    source.write_text("\n\n" + TWO_FLAWS.replace("1 / zero", "1"))
    assert list_flaws("scan") == []
    source.write_text(TWO_FLAWS.replace("return 0", "return 2 / other"))
    assert list_flaws("scan") == [("division-by-zero", "a.c", 8)]


def test_fixing_one_flaw_keeps_the_other_fingerprint(source, run):
    def list_fingerprints(text):
        source.write_text(text)
        log = json.loads(run("scan", "--probe", "none", "--format", "sarif").stdout)
        return [result["partialFingerprints"] for result in log["runs"][0]["results"]]

    first, second = list_fingerprints(TWO_FLAWS)
    assert first != second
    assert list_fingerprints("\n" + TWO_FLAWS.replace("1 / zero", "1")) == [second]


def test_model_failure_still_reports_flaws(source, project, run):
    shutil.copytree(list_bundled_probes()["default"], project / "probe")
    metadata = json.loads((project / "probe" / "probe.json").read_text())
    metadata["reading"]["model"] = str(project / "missing")
    (project / "probe" / "probe.json").write_text(json.dumps(metadata))
    scan = get_json_report("scan", "--probe", "probe", code=2)
    assert [finding["rule"] for finding in scan["findings"]] == ["double-free"]
    assert "missing" in scan["model_error"]
    with pytest.raises(vulnscan.ModelError, match="missing") as raised:
        vulnscan.scan(probe="probe")
    assert [finding.rule for finding in raised.value.result.findings] == ["double-free"]
    run("baseline", "--probe", "probe", code=2)
    assert not (project / ".vulnscan-baseline.jsonl").exists()


def test_partly_analyzed_function_is_counted_and_listed(source, run):
    source.write_text("int nest(int value)\n{\n    return " + "-(" * 5000 + "value" + ")" * 5000 + ";\n}\n")
    scan = get_json_report("scan", "--probe", "none")
    (partial,) = scan["partly_analyzed"]
    assert (partial["function"], scan["summary"]["partly_analyzed"]) == ("nest", 1)
    for name in ("text", "sarif", "github", "html"):
        assert "a.c:1: nest: partly analyzed: " in run("scan", "--probe", "none", "--format", name).stdout


def test_standard_input_uses_the_project_headers(project):
    (project / "size.h").write_text("#define SIZE 4\n")
    code = '#include "size.h"\nvoid fill(void) { char buffer[SIZE]; buffer[4] = 0; }\n'
    assert list_flaws("scan", "-", "--stdin-filename", "new.c", stdin=code) == [("buffer-overflow", "new.c", 2)]


def test_large_scan_uses_workers_from_a_script_without_a_main_guard(repo):
    padding = "// padding\n" * 10_000
    repo.stage({f"{index}.c": DOUBLE_FREE + generate_functions(f"f{index}_") + padding for index in range(8)})
    (repo.path / "script.py").write_text(
        "import sys, vulnscan\n"
        "for staged in (False, True):\n"
        "    print(*(finding.path for finding in vulnscan.scan(probe='none', staged=staged).findings))\n"
        "assert 'joblib' in sys.modules\n"
    )
    process = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    assert process.stdout.split() == [f"{index}.c" for index in range(8)] * 2
