import pytest
from support import get_json_report, list_flaws

from vulnscan.index import macro_table, text_search, visible_declarations
from vulnscan.index_cache import INDEX_CACHE_FILE
from vulnscan.syntax import split

CALLER = """\
#include "api.h"
void run(char *p, struct record *record)
{
    record->name[7] = 0;
    drop(p);
}
"""
FILES = {
    "src/main.c": CALLER,
    "src/api.h": '#include "config.h"\nstruct record { char name[SIZE]; int id; };\nvoid drop(char *p);\n',
    "include/config.h": "#define SIZE 8\n",
    "src/drop.c": "void drop(char *p) { free(p); }\n",
}
EDIT = {"src/main.c": CALLER.replace("drop(p);", "drop(p);\n    free(p);")}
DOUBLE_FREE = ("double-free", "src/main.c", 6)
OVERFLOW = ("buffer-overflow", "src/main.c", 4)


@pytest.fixture
def staged(repo):
    repo.commit(FILES)
    repo.stage(EDIT)
    assert list_flaws("scan", "--staged") == [DOUBLE_FREE]
    return repo


def test_second_scan_of_changes_indexes_nothing(staged, monkeypatch):
    monkeypatch.delattr(split, "_split")
    monkeypatch.delattr(macro_table, "_read_directives")
    monkeypatch.delattr(visible_declarations, "build_skeleton")
    monkeypatch.delattr(text_search, "_REVERSED_DEFINITION")
    assert list_flaws("scan", "--staged") == [DOUBLE_FREE]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"include/config.h": "#define SIZE 4\n"}, [OVERFLOW, DOUBLE_FREE]),
        ({"src/config.h": "#define SIZE 4\n"}, [OVERFLOW, DOUBLE_FREE]),
        ({"src/drop.c": "void drop(char *p) { (void)p; }\n"}, []),
        ({"src/drop.c": "", "src/other.c": FILES["src/drop.c"]}, [DOUBLE_FREE]),
    ],
    ids=["indirect header", "nearer header", "callee", "moved callee"],
)
def test_entries_follow_the_contents_of_files(staged, changes, expected):
    staged.stage(changes)
    assert sorted(list_flaws("scan", "--staged")) == expected
    assert sorted(list_flaws("scan")) == expected


def test_macros_follow_the_conditions_in_included_files(staged):
    conditional = '#include "mode.h"\n#if SMALL\n#define SIZE 4\n#else\n#define SIZE 8\n#endif\n'
    for value, expected in ((0, [DOUBLE_FREE]), (1, [OVERFLOW, DOUBLE_FREE])):
        staged.stage({"include/config.h": conditional, "include/mode.h": f"#define SMALL {value}\n"})
        assert sorted(list_flaws("scan")) == expected


def test_no_cache_writes_no_file(repo, private_cache):
    repo.commit(FILES)
    repo.stage(EDIT)
    assert list_flaws("scan", "--staged", "--no-cache") == [DOUBLE_FREE]
    assert not list(private_cache.iterdir())


def test_corrupt_file_is_reported_and_rebuilt(staged, private_cache):
    (private_cache / INDEX_CACHE_FILE).write_bytes(b"garbage" * 1000)
    reports = [get_json_report("scan", "--staged", "--probe", "none") for _ in range(2)]
    assert [[finding["rule"] for finding in report["findings"]] for report in reports] == [["double-free"]] * 2
    assert [any("not usable" in notice for notice in report["notices"]) for report in reports] == [True, False]
