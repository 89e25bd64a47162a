from vulnscan.training.data import overlap
from vulnscan.training.data.examples import Examples, Row


def test_worker_processes_canonicalize_every_text_in_order(monkeypatch):
    monkeypatch.setattr(overlap, "_MIN_PARALLEL_CHARACTERS", 0)
    monkeypatch.setattr(overlap, "_TEXTS_PER_TASK", 2)
    monkeypatch.setattr(overlap, "_canonical_texts", {})
    rows = [Row(f"int f{index}( ) {{ return  {index}; }}", 0) for index in range(5)]
    corpus = {
        "train": Examples(rows),
        "validation": Examples(),
        "test": Examples([Row("int f3() { /* copy */ return 3; }", 1)]),
    }
    overlap._precompute_canonical_texts(row.code for row in rows)
    assert list(overlap._canonical_texts.values()) == [f"int f{index}() {{\nreturn {index};\n}}" for index in range(5)]
    assert overlap.remove_overlap(corpus)["train"].rows == [*rows[:3], rows[4]]
