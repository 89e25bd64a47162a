import csv
import io
import json

import pyarrow
import pyarrow.parquet
import pytest
from support import GUARDED

from vulnscan.errors import VulnscanError
from vulnscan.tables import read_table

CODES = [GUARDED, 'puts("é; a, b");']


def as_csv(delimiter=",", above=()):
    stream = io.StringIO()
    csv.writer(stream, delimiter=delimiter).writerows([*above, ["id", "func"], *enumerate(CODES), ["", ""]])
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", as_csv().encode()),
        ("A.CSV", as_csv(";", above=[["My export"], []]).encode("cp1252")),
        ("a.tsv", as_csv("\t").replace("func", "FUNC").encode("utf-16")),
        (
            "a.jsonl",
            "\r\n\r\n".join(json.dumps({"func": code}, ensure_ascii=False) for code in CODES).encode("utf-8-sig"),
        ),
    ],
    ids=["plain", "spreadsheet", "utf-16", "jsonl"],
)
def test_tables_read_alike_however_they_are_saved(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert [record["func"] for record in read_table(tmp_path / name, ["func"])] == CODES


def test_parquet(tmp_path):
    pyarrow.parquet.write_table(pyarrow.table({"func": CODES}), tmp_path / "a.parquet")
    assert [record["func"] for record in read_table(tmp_path / "a.parquet", ["func"])] == CODES


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.jsonl", '{"code": "x"}', "no 'func'; it has: code"),
        ("a.jsonl", '{"func": "x"}\n{"func', "line 2"),
        ("a.jsonl", '{"func": 1}', "not text"),
        ("a.csv", "code\nx", "--column"),
        ("a.csv", "id,func\n1,f(a, b)", "more cells"),
        ("a.csv", 'id,func\n1,"cut off', "cannot read"),
        ("a.parquet", "text", "cannot read"),
        ("a.csv", "id,func\n", "no rows"),
        ("a.xlsx", "", "format"),
    ],
)
def test_a_bad_table_is_refused(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(VulnscanError, match=cause):
        list(read_table(tmp_path / name, ["func"]))


def test_score_is_null_for_a_row_without_code(project, run):
    (project / "a.csv").write_text("id,func\n1,\n2,int f() { return 1; }\n3, \n")
    empty, scored, blank = map(json.loads, run("score", "a.csv").stdout.splitlines())
    assert empty == blank == {"score": None, "fpr": None, "skipped": "no code"}
    assert 0 < scored["score"] < 1
