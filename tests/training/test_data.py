import pyarrow
import pyarrow.parquet
import pytest
from support import GUARDED, UNGUARDED
from synthetic import function, write_jsonl, write_rows

from vulnscan.errors import VulnscanError
from vulnscan.training.data.corpus import load_corpus
from vulnscan.training.data.examples import SPLITS, Edit, Examples, Row
from vulnscan.training.data.overlap import remove_overlap
from vulnscan.training.data.sampling import sample_rows
from vulnscan.training.data.schemas import BENCHMARKS, Schema

HUB_COLUMNS = {
    "devign": lambda code, label: {"func": code, "target": bool(label), "label": [0, 1], "project": "p"},
    "bigvul": lambda code, label: {"func_before": code, "func_after": code + " ", "vul": label, "CWE ID": "CWE-119"},
    "draper": lambda code, label: {"functionSource": code, "combine": label, "CWE-119": bool(label), "CWE-476": False},
}


@pytest.fixture(autouse=True)
def offline_datasets(monkeypatch, tmp_path):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)


@pytest.mark.parametrize("name", HUB_COLUMNS)
def test_benchmarks_load_by_name_in_the_hubs_columns(project, name):
    """`datasets` looks for a directory of the hub id's name before it asks the hub."""
    directory = project / BENCHMARKS[name].hub_id
    directory.mkdir(parents=True)
    for split in SPLITS:
        records = [HUB_COLUMNS[name](f"int {split}{label}();", label) for label in (0, 1)]
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), directory / f"{split}.parquet")
    corpus = load_corpus([name], Schema())
    assert corpus == load_corpus([f"{name}={directory}"], Schema())
    assert [(row.code, row.label) for row in corpus["test"].rows] == [("int test0();", 0), ("int test1();", 1)]
    assert corpus["test"].rows[1].cwes == (() if name == "devign" else (119,))
    assert len(corpus["train"].edits) == (name == "bigvul")


def test_primevul_loads_with_its_pairs_and_oversized_hashes(project, monkeypatch):
    monkeypatch.setattr("vulnscan.training.data.corpus.HUB_FILES", f"{project}/")
    directory = project / BENCHMARKS["primevul"].hub_id
    for suffix in ("", "_paired"):
        for word in ("train", "valid", "test"):
            records = [{"func": f"{word}{n}", "target": n, "cwe": ["CWE-787"], "func_hash": 2**100} for n in (1, 0)]
            write_jsonl(directory / f"primevul_{word}{suffix}.jsonl", records)
    corpus = load_corpus(["primevul"], Schema())
    assert corpus == load_corpus([f"primevul={directory}"], Schema())
    assert corpus["validation"].edits == [Edit("valid1", "valid0", "fix", "primevul", (787,))]


def test_own_data_is_split_70_15_15_by_label(tmp_path):
    rows = "".join(f"text {n},{'unsafe' if n < 40 else 'safe'},{n + 1}\n" for n in range(140))
    (tmp_path / "own.csv").write_text("prompt,kind,w\n" + rows)
    corpus = load_corpus([f"own={tmp_path / 'own.csv'}"], Schema("prompt", "kind", "w", "unsafe"))
    assert [(len(e.rows), sum(row.label for row in e.rows)) for e in corpus.values()] == [(98, 28), (21, 6), (21, 6)]
    assert all(row.weight == int(row.code.split()[1]) + 1 for row in corpus["test"].rows)
    with pytest.raises(VulnscanError, match="--positive-label"):
        load_corpus([f"own={tmp_path / 'own.csv'}"], Schema("prompt", "kind"))


def test_a_directory_without_a_split_is_rejected(tmp_path):
    write_rows(tmp_path / "train.jsonl")
    with pytest.raises(VulnscanError, match="no validation file"):
        load_corpus([f"own={tmp_path}"], Schema())


def test_copies_and_other_versions_of_held_out_rows_are_dropped():
    other = function(1, 0)
    corpus = {
        "train": Examples(
            [Row(code, 0) for code in (GUARDED.replace("    ", "\t"), UNGUARDED, other, function(2, 0))],
            [Edit(UNGUARDED, function(3, 0), "fix", "")],
        ),
        "validation": Examples([Row(other, 1), Row(GUARDED.replace("copy_name", "renamed"), 1)]),
        "test": Examples([Row(GUARDED, 0)]),
    }
    assert remove_overlap(corpus) == {
        "train": Examples([Row(function(2, 0), 0)]),
        "validation": Examples([Row(other, 1)]),
        "test": corpus["test"],
    }


@pytest.mark.parametrize("favor_long", [False, True])
def test_a_sample_is_weighted_back_to_the_population(favor_long):
    rows = [Row("x" * (number % 500) + str(number), int(number % 50 == 0)) for number in range(20_000)]
    sample = sample_rows(rows, 2000, favor_long=favor_long)
    assert (len(sample), sum(row.label for row in sample)) == (2000, 400)
    assert sum(row.weight for row in sample if not row.label) == pytest.approx(19_600, rel=0.07)
    assert {row.code for row in sample_rows(rows, 1000, favor_long=favor_long)} <= {row.code for row in sample}
