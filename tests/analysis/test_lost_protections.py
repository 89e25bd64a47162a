"""Each case is a function, the text that an edit replaces, its replacement, and the kind of loss that is reported."""

import pytest

from vulnscan.rules.edits.comparer import EditComparer
from vulnscan.rules.edits.facts import is_cleared
from vulnscan.rules.edits.messages import describe_loss, get_cwe
from vulnscan.rules.flaws import FlawFinder
from vulnscan.sources.provider import OverlayProvider
from vulnscan.syntax.split import split_text

DECLARATIONS = """
struct item { struct item *next; char *name; char tag[16]; int size; pthread_mutex_t lock; };
struct item *find_item(int key);
void item_ref(struct item *item);
void publish(struct item *item);
"""
LOOKUP = "int f(int key) {\nstruct item *item = find_item(key);\nif (item == NULL)\nreturn -1;\nreturn item->size;\n}"
COPY = "int f(struct item *item, struct item *from) {\nunsigned n = from->size;\nif (n > 15)\nreturn -1;\nmemcpy(item->tag, from->name, n);\nreturn 0;\n}"  # noqa: E501
APPEND = "int f(struct item *a, unsigned at, unsigned n, unsigned end) {\nif (at > end || n > end - at)\nreturn -1;\nmemset(a->name + at, 0, n);\nreturn 0;\n}"  # noqa: E501
CLAMP = "void f(struct item *a, unsigned n, unsigned room) {\nif (n > room)\nn = room;\nmemset(a->name, 0, n);\n}"
CLEAR = "void f(struct item *item) {\nfree(item->name);\nitem->name = NULL;\n}"
DESTROY = "void f(struct item *item) {\nif (item->name)\nfree(item->name);\nfree(item);\n}"
LINK = "void f(struct item *a, struct item *b) {\npthread_mutex_lock(&a->lock);\nitem_ref(b);\na->next = b;\npthread_mutex_unlock(&a->lock);\n}"  # noqa: E501
CREATE = "struct item *f(void) {\nstruct item *item = calloc(1, sizeof *item);\nif (!item)\nreturn NULL;\nitem->size = 1;\nreturn item;\n}"  # noqa: E501
RATIO = "int f(struct item *a, struct item *b) {\nif (b->size == 0)\nreturn 0;\nreturn a->size / b->size;\n}"
INDEX = "int f(struct item *a, int i) {\nif (i < 0 || i >= a->size)\nreturn -1;\nreturn a->name[i];\n}"
SCRATCH = "void f(unsigned n) {\nchar *p = malloc(n);\nif (!p)\nreturn;\nread(0, p, n);\nfree(p);\n}"
NAME = "void f(struct item *a, char *text, int n) {\na->name = malloc(n + 1);\nmemcpy(a->name, text, n);\na->name[n] = 0;\nshow(a->name);\n}"  # noqa: E501
ARRAY = "void f(struct item *a, unsigned n) {\na->next = calloc(n, sizeof *a);\na->size = n;\n}"
FORMAT = 'void f(struct item *a) {\nsnprintf(a->name, a->size, "%s", a->next->name);\n}'


def compare(function, old, new):
    assert old in function
    texts = [DECLARATIONS + function, DECLARATIONS + function.replace(old, new)]
    finders = [FlawFinder(OverlayProvider({"a.c": text}), is_shallow=True) for text in texts]
    before, after = (next(f for f in split_text("a.c", text).functions if f.name == "f") for text in texts)
    evidence = EditComparer(*finders, ["f", "helper"]).compare(before, after)
    assert evidence.is_complete
    return evidence


@pytest.mark.parametrize(
    ("function", "old", "new", "kind", "status", "cwe"),
    [
        (LOOKUP, "if (item == NULL)\nreturn -1;\n", "", "null-check", "removed", 476),
        (LOOKUP, "return -1;", 'puts("not found");', "null-check", "bypassed", 476),
        (COPY, "if (n > 15)\nreturn -1;\n", "", "upper-bound", "removed", 787),
        (RATIO.replace("== 0", "<= 0"), "if (b->size <= 0)\nreturn 0;\n", "", "lower-bound", "removed", 369),
        (NAME, "memcpy(a->name, text, n);\na->name[n] = 0;", "strncpy(a->name, text, n);", "terminate", "removed", 170),
        (ARRAY, "calloc(n, ", "malloc(n * ", "zero", "removed", 457),
        (COPY, "n > 15", "n > 31", "upper-bound", "raised", 787),
        (APPEND, "at > end || ", "", "upper-bound", "wraps", 190),
        (APPEND, "at > end || n > end - at", "at + n > end", "upper-bound", "wraps", 190),
        (CLAMP, "if (n > room)\nn = room;\n", "", "upper-bound", "removed", 787),
        (INDEX, "i >= a->size", "i > a->size", "upper-bound", "off-by-one", 129),
        (INDEX, "i < 0 || ", "", "lower-bound", "removed", 129),
        (RATIO, "if (b->size == 0)\nreturn 0;\n", "", "zero-check", "removed", 369),
        (CLEAR, "item->name = NULL;\n", "", "reset", "removed", 416),
        (DESTROY, "if (item->name)\nfree(item->name);\n", "", "release", "removed", 401),
        (LINK, "item_ref(b);\n", "", "retain", "removed", 416),
        (LINK, "pthread_mutex_unlock(&a->lock);\n", "", "unlock", "removed", 667),
        (CREATE, "calloc(1, sizeof", "malloc(sizeof", "zero", "removed", 457),
        (FORMAT, "snprintf(a->name, a->size,", "sprintf(a->name,", "size-limit", "changed", 787),
    ],
)
def test_lost_protection_is_certain(function, old, new, kind, status, cwe):
    loss = compare(function, old, new).losses[0]
    assert (loss.kind, loss.status, get_cwe(loss), loss.is_certain) == (kind, status, cwe, True)


@pytest.mark.parametrize(
    ("function", "old", "new"),
    [
        (LOOKUP, "if (item == NULL)\nreturn -1;\nreturn item->size;", "if (item)\nreturn item->size;\nreturn -1;"),
        (LOOKUP, "if (item == NULL)\nreturn -1;\nreturn item->size;", "return key;"),
        (LOOKUP, "item == NULL", "item == NULL || key < 0"),
        (COPY, "n > 15", "n >= sizeof item->tag"),
        (COPY, "n > 15", "n > 7"),
        (COPY, "if (n > 15)", "unsigned copy = n;\nif (copy > 15)"),
        (INDEX, "i < 0 || i >= a->size", "(unsigned)i >= a->size"),
        (INDEX, " || i >= a->size)\nreturn -1;", ")\nreturn -1;\nif (a->size <= i)\nreturn -1;"),
        (
            INDEX,
            "int f(struct item *a, int i) {\nif (i < 0 || i >= a->size)",
            "int helper(struct item *b, int j) { return j >= 0 && j < b->size; }\n"
            "int f(struct item *a, int i) {\nif (!helper(a, i))",
        ),
        (CLAMP, "if (n > room)\nn = room;", "n = n < room ? n : room;"),
        (CLAMP, "room", "capacity"),
        (NAME, "malloc(n + 1);\nmemcpy(a->name, text, n);\na->name[n] = 0;", "strndup(text, n);"),
        (CLAMP, "n = room;", '{\nif (verbose)\nputs("truncated");\nn = room;\n}'),
        (DESTROY, "if (item->name)\n", ""),
        (DESTROY.replace("if (item->name)\n", ""), "free(item->name);", "if (item->name)\nfree(item->name);"),
        (
            SCRATCH,
            "malloc(n);\nif (!p)\nreturn;\nread(0, p, n);\nfree(p);",
            "alloca(n);\nif (!p)\nreturn;\nread(0, p, n);",
        ),
        (LOOKUP, "return item->size;", "table_delete(&table, item);\nreturn item->size;"),
        (
            CREATE,
            "calloc(1, sizeof *item);\nif (!item)\nreturn NULL;",
            "malloc(sizeof *item);\nif (!item)\nreturn NULL;\nmemset(item, 0, sizeof *item);",
        ),
    ],
)
def test_protection_that_is_still_implied_is_no_loss(function, old, new):
    assert not compare(function, old, new).is_certain


def test_message_names_the_check_and_the_use():
    loss = compare(LOOKUP, "if (item == NULL)\nreturn -1;\n", "").losses[0]
    assert describe_loss(loss) == "removes the NULL check on `item`, which line 8 dereferences"


def test_added_check_is_a_gain_that_clears_the_edit():
    evidence = compare(
        LOOKUP.replace("if (item == NULL)\nreturn -1;\n", ""), "return item", "if (!item)\nreturn 0;\nreturn item"
    )
    assert ([gain.kind for gain in evidence.gains], evidence.losses) == (["null-check"], ())
    assert is_cleared(evidence.facts)
