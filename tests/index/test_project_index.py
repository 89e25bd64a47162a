"""The index as findings show it: `bytes[N] = 0` is an overflow only if the size resolves to at most N."""

from itertools import permutations

import pytest
from flaw_cases import list_findings
from flaw_markers import assert_marked_findings

from vulnscan.rules.flaws import FlawFinder
from vulnscan.sources.provider import OverlayProvider

# The path of the source, its includes, and headers of which the correct one defines SIZE as 4.
INCLUDES = {
    "own-directory-first": ("a/main.c", '"size.h"', {"size.h": "#define SIZE 9", "a/size.h": "#define SIZE 4"}),
    "parent-directory": ("a/b/main.c", '"../size.h"', {"a/size.h": "#define SIZE 4", "a/b/size.h": "#define SIZE 9"}),
    "path-suffix": ("main.c", "<net/size.h>", {"api/net/size.h": "#define SIZE 4", "api/size.h": "#define SIZE 9"}),
    "nearest": ("b/src/main.c", '"size.h"', {"a/api/size.h": "#define SIZE 9", "b/api/size.h": "#define SIZE 4"}),
    "transitive": ("main.c", '"outer.h"', {"outer.h": '#include "inner.h"', "inner.h": "#define SIZE 4"}),
    "cycle": ("main.c", '"a.h"', {"a.h": '#include "b.h"', "b.h": '#include "a.h"\n#define SIZE 4'}),
    "missing-header": ("main.c", '"a.h"', {"a.h": '#include "generated.h"\n#define SIZE 4'}),
    "condition-on-macro-of-other-header": (
        "main.c",
        '"a.h"',
        {"a.h": '#include "b.h"\n#if SMALL\n#define SIZE 4\n#else\n#define SIZE 9\n#endif', "b.h": "#define SMALL 1"},
    ),
}
DECLARATIONS = {
    "platform-branch": """
        #ifdef _WIN32
        #define SIZE 9
        #elif defined(__linux__)
        #define SIZE 4
        #endif
        void run(void) { char bytes[SIZE]; bytes[4] = 0; } // flaw: buffer-overflow
    """,
    "feature-switch-is-enabled": """
        #ifndef HAVE_SMALL_BUFFERS
        #define SIZE 9
        #else
        #define SIZE 4
        #endif
        void run(void) { char bytes[SIZE]; bytes[4] = 0; } // flaw: buffer-overflow
    """,
    "include-guard-is-no-feature-switch": """
        #ifndef CONFIG_H
        #define CONFIG_H
        struct config { char token[4]; int port; };
        #endif
        void run(struct config *config) { config->token[4] = 0; } // flaw: buffer-overflow
    """,
    "inactive-branch-inside-function": """
        void run(char *bytes) {
        #ifdef _WIN32
            free(bytes);
        #endif
            free(bytes);
        }
    """,
    "function-in-inactive-branch": """
        #ifdef _WIN32
        void run(void) { char bytes[4]; bytes[4] = 0; } // flaw: buffer-overflow
        #endif
    """,
    "redefinition-applies-from-its-position": """
        #define SIZE 4
        void run_small(void) { char bytes[SIZE]; bytes[4] = 0; } // flaw: buffer-overflow
        #undef SIZE
        #define SIZE 9
        void run_large(void) { char bytes[SIZE]; bytes[4] = 0; }
    """,
}
# Declarations, an expression that uses them, and its value.
SIZES = {
    "implicit-enumerator": ("enum { RED, GREEN, COUNT };", "COUNT", 2),
    "enumerator-after-expression": ("enum { FIRST = 1 << 2, SECOND };", "SECOND", 5),
    "typedef-chain": ("typedef uint16_t word; typedef word pair[2];", "sizeof(pair)", 4),
    "long-and-pointer": ("", "sizeof(long) + sizeof(char *)", 16),
    "array-from-initializer": ("static const int table[] = {1, 2, 3};", "sizeof table / sizeof table[0]", 3),
    "padding": ("struct item { char tag; int value; char end; };", "sizeof(struct item)", 12),
    "union": ("union item { char bytes[5]; int value; };", "sizeof(union item)", 8),
}
PACKED_STRUCTS = {
    "attribute": "struct item { char tag; int value; } __attribute__((packed));",
    "pragma": "#pragma pack(push, 1)\nstruct item { char tag; int value; };\n#pragma pack(pop)",
}


def create_boundary_program(prefix, expression, size):
    return f"""{prefix}
        void write_last(void) {{ char bytes[{expression}]; bytes[{size - 1}] = 0; }}
        void write_past_end(void) {{ char bytes[{expression}]; bytes[{size}] = 0; }} // flaw: buffer-overflow
    """


@pytest.mark.parametrize("name", INCLUDES)
def test_include_resolves_to_expected_header(name):
    path, operand, headers = INCLUDES[name]
    assert_marked_findings({path: create_boundary_program(f"#include {operand}", "SIZE", 4), **headers})


@pytest.mark.parametrize("name", DECLARATIONS)
def test_configuration_is_selected(name):
    assert_marked_findings({"case.c": DECLARATIONS[name]})


@pytest.mark.parametrize("name", SIZES)
def test_constant_expression_has_expected_value(name):
    assert_marked_findings({"case.c": create_boundary_program(*SIZES[name])})


@pytest.mark.parametrize("name", PACKED_STRUCTS)
def test_packed_struct_is_not_given_padding(name):
    function = "void run(struct item *item) { char bytes[5]; memcpy(bytes, item, sizeof *item); }"
    assert_marked_findings({"case.c": f"{PACKED_STRUCTS[name]}\n{function}"})


def test_order_of_files_does_not_change_results():
    files = {
        "shared.h": "#ifndef SIZE\n#define SIZE 4\n#endif\nvoid release(char *bytes);",
        "shared.c": '#include "shared.h"\nvoid release(char *bytes) { free(bytes); }',
        "small.c": '#include "shared.h"\nvoid fill_small(void) { char bytes[SIZE]; bytes[4] = 0; }',
        "large.c": """#define SIZE 9
            #include "shared.h"
            void fill_large(char *text) { char bytes[SIZE]; bytes[4] = 0; release(text); free(text); }""",
    }
    expected = {path: FlawFinder(OverlayProvider(files)).find_flaws(path) for path in files if path.endswith(".c")}
    rules = {path: [finding.rule for finding in list_findings(result.functions)] for path, result in expected.items()}
    assert rules == {"shared.c": [], "small.c": ["buffer-overflow"], "large.c": ["double-free"]}
    for paths in permutations(expected):
        finder = FlawFinder(OverlayProvider(files))
        assert {path: finder.find_flaws(path) for path in paths} == expected
