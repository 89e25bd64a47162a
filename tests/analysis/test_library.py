import re
import tomllib

import pytest
from flaw_markers import assert_marked_findings
from support import ROOT

from vulnscan.analysis.library.model import MODEL_DIRECTORY, validate_model
from vulnscan.errors import VulnscanError

DOCUMENTED_MODELS = tomllib.loads(
    re.findall(r"```toml\n(.*?)```", (ROOT / "docs" / "models.md").read_text("utf-8"), re.DOTALL)[0]
)["models"]
MODELED_STATEMENTS = {
    "leak": "char *block = pool_alloc(context, 8); // flaw: memory-leak",
    "use-after-free": """char *block = pool_alloc(context, 8); if (!block) return;
        pool_free(context, block);
        block[0] = 0; // flaw: use-after-free""",
    "overflow": "char line[8]; rpc_read_line(context, line, 16); // flaw: buffer-overflow",
    "injection": """char line[8]; rpc_read_line(context, line, sizeof line);
        run_script(line); // flaw: command-injection""",
}


@pytest.mark.parametrize("path", sorted(MODEL_DIRECTORY.glob("*.toml")), ids=lambda path: path.stem)
def test_bundled_models_are_valid(path):
    models = tomllib.loads(path.read_text("utf-8"))["models"]
    assert models
    for model in models:
        validate_model(model, path.name)


def test_documented_models_are_valid():
    assert DOCUMENTED_MODELS
    for model in DOCUMENTED_MODELS:
        validate_model(model, "models.md")


@pytest.mark.parametrize("name", MODELED_STATEMENTS)
def test_flaw_is_found_only_with_documented_models(name):
    program = re.sub(r"( // flaw: \S+)$", r" }\1", f"void run(void *context) {{ {MODELED_STATEMENTS[name]}")
    assert_marked_findings({"case.c": program}, DOCUMENTED_MODELS)
    assert_marked_findings({"case.c": program.partition("// flaw")[0]})


def test_correct_use_of_documented_models_has_no_finding():
    program = """void run(void *context) {
        char *line = pool_alloc(context, 8);
        if (!line) return;
        rpc_read_line(context, line, 8);
        pool_free(context, line);
        run_script("sync");
    }"""
    assert_marked_findings({"case.c": program}, DOCUMENTED_MODELS)


def test_user_model_replaces_bundled_model():
    program = 'void run(void) { system(getenv("TASK") ? getenv("TASK") : "true"); }'
    assert_marked_findings({"case.c": program + " // flaw: command-injection"})
    assert_marked_findings({"case.c": program}, [{"names": ["system"], "parameters": ["command"]}])


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        pytest.param({"names": []}, "names", id="no-names"),
        pytest.param({"nulable": True}, "nullable", id="misspelled-key"),
        pytest.param({"nullable": "yes"}, "nullable", id="string-for-flag"),
        pytest.param({"nonnull": "buffer"}, "list", id="string-for-list"),
        pytest.param({"nonnull": ["target"]}, "target", id="undeclared-parameter"),
        pytest.param({"writes": {"buffer": "count"}}, "count", id="undeclared-name-in-expression"),
        pytest.param({"size": "size +"}, "size +", id="malformed-expression"),
        pytest.param({"size": "size / 2"}, "size / 2", id="unsupported-operator"),
        pytest.param({"size": "min(size)"}, "min(size)", id="wrong-argument-count"),
        pytest.param({"sinks": {"buffer": "html"}}, "command", id="unknown-sink-kind"),
        pytest.param({"inputs": {"buffer": "radio"}}, "network", id="unknown-input-kind"),
        pytest.param({"range": ["0"]}, "range", id="range-without-maximum"),
    ],
)
def test_invalid_model_error_names_origin_and_problem(keys, expected):
    with pytest.raises(VulnscanError, match=r"custom\.toml") as error:
        validate_model({"names": ["fill"], "parameters": ["buffer", "size"], **keys}, "custom.toml")
    assert expected in str(error.value)
