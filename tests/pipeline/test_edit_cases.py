"""`risky-edit` on whole commits."""

import json
from pathlib import Path

import pytest
from support import PARSER, generate_functions, get_json_report, list_flaws

CASES = Path(__file__).parents[1] / "cases" / "edits"
EDITS = json.loads((CASES / "edits.json").read_text())
PROJECT = {f"src/{file.name}": file.read_text() for file in (CASES / "project" / "src").iterdir()}
CALLEE = "static int get_size(struct item *item)\n{\n    if (!item)\n        return 0;\n    return item->size;\n}\n"
CALLER = "int report(int key)\n{\n    struct item *item = find_item(key);\n    return get_size(item);\n}\n"
UNCHECKED_CALLEE = CALLEE.replace("    if (!item)\n        return 0;\n", "")


def apply_edit(edit):
    files = dict(PROJECT)
    for change in edit["changes"]:
        files[change["path"]] = files[change["path"]].replace(change["old"], change["new"], 1)
    return files


def test_only_harmful_edits_alert(repo):
    base, commits = repo.commit(PROJECT), []
    for edit in EDITS:
        repo.git("checkout", "-q", base)
        commits.append(repo.commit(apply_edit(edit)))
    results = get_json_report("replay", *commits)["commits"]
    alerts = {edit["name"]: bool(result["findings"]) for edit, result in zip(EDITS, results, strict=True)}
    assert alerts == {edit["name"]: edit["harmful"] for edit in EDITS}


def test_lost_check_has_its_removed_lines_and_a_trace_without_a_probe(repo):
    repo.commit({"a.c": CALLEE + CALLER})
    repo.stage({"a.c": UNCHECKED_CALLEE + CALLER})
    (finding,) = get_json_report("scan", "--staged", "--probe", "none", "--fail-on", "edit", code=1)["findings"]
    assert (finding["rule"], finding["cwe"], finding["line"]) == ("risky-edit", "CWE-476", 3)
    assert finding["message"] == "This edit to get_size removes the NULL check on `item`, which line 3 dereferences."
    assert finding["removed"] == ["if (!item)", "return 0;"]
    assert [step["line"] for step in finding["trace"]] == [3, 3]


@pytest.mark.parametrize("is_already_checked", [True, False])
def test_check_that_every_caller_makes_is_no_loss(repo, is_already_checked):
    checked = CALLER.replace("    return get", "    if (item == NULL)\n        return -1;\n    return get")
    repo.commit({"a.c": CALLEE + (checked if is_already_checked else CALLER)})
    repo.stage({"a.c": UNCHECKED_CALLEE + checked})
    assert get_json_report("scan", "--staged")["findings"] == []


def test_emptied_macro_is_reported_in_the_function_that_uses_it(repo):
    macro = "#define CHECK(i, n) if ((i) >= (n)) return -1\n"
    user = '#include "a.h"\nint get(list *l, unsigned i)\n{\n    CHECK(i, l->count);\n    return l->items[i];\n}\n'
    repo.commit({"a.h": macro, "a.c": user})
    repo.stage({"a.h": "#define CHECK(i, n)\n"})
    (finding,) = get_json_report("scan", "--staged")["findings"]
    assert (finding["rule"], finding["path"], finding["line"]) == ("risky-edit", "a.c", 5)


def test_constant_reaches_a_function_through_the_declarations_of_another_header(repo):
    user = '#include "types.h"\nvoid mark(struct table *table)\n{\n    table->slots[7] = 1;\n}\n'
    types = '#include "limits_config.h"\nstruct table { int slots[SLOT_COUNT]; int size; };\n'
    repo.commit(
        {"limits_config.h": "#define SLOT_COUNT 8\n", "types.h": types, "a.c": '#include "limits_config.h"\n' + user}
    )
    repo.stage({"limits_config.h": "#define SLOT_COUNT 4\n"})
    findings = get_json_report("scan", "--staged", "--probe", "none")["findings"]
    assert [(finding["rule"], finding["path"]) for finding in findings] == [("buffer-overflow", "a.c")]


def test_adding_the_missing_checks_to_the_example_passes_the_gate(repo):
    fixed = PARSER
    for statement, condition in (
        ("    memset(image, 0", "!image"),
        ("        memcpy(tag, p, 4);", "end - p < 8"),
        ('        if (strcmp(tag, "HEAD")', "length < 0 || length > end - p"),
        ("            image->width = ", "length < 8 || image->pixels"),
        ("            memcpy(image->name", "length >= (int)sizeof image->name"),
        ("            for (i = 0; i < count", "count > 256 || 2 + count * 3 > length"),
    ):
        action = "return NULL" if condition == "!image" else "goto fail"
        fixed = fixed.replace(statement, f"    if ({condition})\n        {action};\n{statement}")
    fixed = fixed.replace(
        "    return image;\n",
        "    return image;\nfail:\n    free(image->pixels);\n    free(image);\n    return NULL;\n",
    )
    fixed = fixed.replace("            free(image->pixels);\n        }", "            goto fail;\n        }")
    repo.commit({"packet.c": PARSER})
    repo.stage({"packet.c": fixed})
    assert get_json_report("hook", "--fail-on", "edit")["findings"] == []


DEPTH_CHECK = "    if (parser->depth > 64)\n        return -1;\n"
DESCEND = f"int descend(struct parser *parser)\n{{\n{DEPTH_CHECK}    return parse_value(parser);\n}}\n"
RESULT_CHECK = "    if (reserve(buffer, size) != 0)\n        return -1;\n"
APPEND = (
    f"int append(buffer *buffer, char *data, int size)\n{{\n{RESULT_CHECK}    memcpy(buffer->end, data, size);\n}}\n"
)
LOCKED = "int get_next(struct list *list)\n{\n    lock(&mutex);\n    int id = list->next++;\n    unlock(&mutex);\n    return id;\n}\n"  # noqa: E501
FIND = "item *find(item *item)\n{\n    if (item)\n        item->reference_count++;\n    return item;\n}\n"
UNRELATED = generate_functions("unrelated", 4)


@pytest.mark.parametrize(
    ("before", "after", "is_reported"),
    [
        (DESCEND, DESCEND.replace(DEPTH_CHECK, ""), True),
        (DESCEND, DESCEND.replace(DEPTH_CHECK, "") + UNRELATED, False),
        (CALLEE + CALLER, UNCHECKED_CALLEE + CALLER + UNRELATED, True),
        (APPEND, APPEND.replace(RESULT_CHECK, "    reserve(buffer, size);\n") + APPEND.replace("append", "fill"), True),
    ],
    ids=["indirect", "indirect in a large change", "direct in a large change", "same check in an unrelated function"],
)
def test_size_of_change_decides_whether_an_indirect_loss_needs_the_probe(repo, before, after, is_reported):
    repo.commit({"a.c": before})
    repo.stage({"a.c": after})
    assert [rule for rule, _, _ in list_flaws("scan", "--staged")] == ["risky-edit"] * is_reported


@pytest.mark.parametrize(
    ("before", "after", "cwe"),
    [
        (LOCKED, LOCKED.replace("    lock(&mutex);\n", "").replace("    unlock(&mutex);\n", ""), "CWE-667"),
        (FIND, FIND.replace("    if (item)\n        item->reference_count++;\n", ""), "CWE-416"),
    ],
    ids=["lock", "reference"],
)
def test_deleted_action_is_reported_without_a_probe(repo, before, after, cwe):
    repo.commit({"a.c": before})
    repo.stage({"a.c": after})
    assert [finding["cwe"] for finding in get_json_report("scan", "--staged", "--probe", "none")["findings"]] == [cwe]


def test_check_of_a_stored_value_can_move_to_its_user(repo):
    check = "    if (frame->opcode >= 4)\n        return -1;\n"
    parse = "int parse(frame *frame, char *data)\n{\n    frame->opcode = data[0];\n%s    return 0;\n}\n"
    dispatch = "int dispatch(frame *frame)\n{\n%s    return run(handlers[frame->opcode]);\n}\n"
    repo.commit({"a.c": parse % check + dispatch % ""})
    repo.stage({"a.c": parse % "" + dispatch % ""})
    assert [rule for rule, _, _ in list_flaws("scan", "--staged")] == ["risky-edit"]
    repo.stage({"a.c": parse % "" + dispatch % check.replace("4", "HANDLER_COUNT")})
    assert list_flaws("scan", "--staged") == []
