"""Input that would take exponential time or unbounded recursion reaches a limit, and the scan continues."""

import pytest
from flaw_cases import analyze_functions, list_findings

from vulnscan.analysis import analyzer

NEXT_FUNCTION = "\nvoid release_twice(void) { char *p = (char *)malloc(4); free(p); free(p); }\n"


def repeat_template(template, count):
    return "".join(template.format(index=index, next=index + 1) for index in range(count))


def define_subject(body):
    return f"int subject(int x, int *values) {{\n{body}\nreturn x;\n}}\n"


def define_call_chain(body, length):
    """`body` is that of each function but the last, and can call `f{next}`."""
    chain = repeat_template("int f{index}(int x) {{ " + body + " }}\n", length)
    return f"{chain}int f{length}(int x) {{ return x; }}\n" + define_subject("x = f0(x);")


PROGRAMS = {
    "self-referential macro": "#define A (A + 1)\n#define F(x) F(F(x))\n" + define_subject("x = F(A);"),
    "mutually recursive macros": "#define F(x) G(x) + G(x)\n#define G(x) F(x) + F(x)\n" + define_subject("x = F(x);"),
    "exponential macros": repeat_template("#define M{index} (M{next} + M{next})\n", 40) + define_subject("x = M0;"),
    "exponential empty macros": repeat_template("#define M{index} M{next} M{next}\n", 40)
    + "#define M40\n"
    + define_subject("M0;"),
    "exponential macro arguments": "#define D(x) (x + x)\n" + define_subject(f"x = {'D(' * 40}x{')' * 40};"),
    "exponential macros in a condition": repeat_template("#define M{index} (M{next} + M{next})\n", 40)
    + "#if M0\n#define N 1\n#endif\n"
    + define_subject("x = N;"),
    "long macro chain": repeat_template("#define M{index} M{next}\n", 2000) + define_subject("x = M0;"),
    "typedef cycle": "typedef A B;\ntypedef B A;\n" + define_subject("A a; x = sizeof a;"),
    "record that contains itself": "struct s { struct s inner[2]; };\n" + define_subject("struct s a; x = sizeof a;"),
    "constant cycle": "enum { A = B + 1, B = A + 1 };\n" + define_subject("char a[A]; a[0] = B;"),
    "200 branches": define_subject(repeat_template("if (values[{index}]) x += {next}; else x ^= {index};\n", 200)),
    "200 conditional allocations": define_subject(
        repeat_template("void *p{index} = values[{index}] ? malloc(1) : 0;\n", 200)
        + repeat_template("free(p{index});\n", 200)
    ),
    "200 disjunctions": define_subject(f"if ({repeat_template('(values[{index}] || g({index})) && ', 200)}x) x++;"),
    "long else-if chain": define_subject(repeat_template("if (x == {index}) g({index}); else ", 1000) + "x++;"),
    "nested loops": define_subject(repeat_template("for (int i{index} = 0; i{index} < x; i{index}++)\n", 30) + "g();"),
    "nested constant loops": define_subject(
        repeat_template("for (int i{index} = 0; i{index} < 4; i{index}++)\n", 30) + "g();"
    ),
    "goto cycles": define_subject(
        repeat_template("l{index}: if (g()) goto l0; if (g()) goto l{next};\n", 50) + "l50: if (g()) goto l25;"
    ),
    "nested blocks": define_subject(f"{'{' * 3000}x++;{'}' * 3000}"),
    "nested parentheses": define_subject(f"x = {'(' * 3000}x{')' * 3000};"),
    "nested conditional operators": define_subject(f"x = {'g() ? 1 : ' * 500}0;"),
    "long sum": define_subject(f"x = {'g() + ' * 3000}1;"),
    "repeated squaring": define_subject("x = 3;" + "x *= x;" * 200),
    "long call chain": define_call_chain("return f{next}(x);", 1500),
    "exponential call tree": define_call_chain("return f{next}(x) ^ f{next}(x / 2) ^ f{next}(x / 3);", 30),
    "mutual recursion": define_call_chain("return x > 0 ? f{next}(x - 1) : x < 0 ? f0(x + 1) : 0;", 100),
}


def assert_scan_continues(functions):
    assert "subject" in [function.name for function in functions]
    assert [function for function in functions if "internal error" in (function.incomplete_reason or "")] == []
    assert_next_function_is_analyzed(functions)


def assert_next_function_is_analyzed(functions):
    (function,) = [function for function in functions if function.name == "release_twice"]
    assert function.incomplete_reason is None
    assert [finding.rule for finding in list_findings([function])] == ["double-free"]


@pytest.mark.parametrize("path", ["a.c", "a.cpp"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_pathological_program_terminates(name, path):
    assert_scan_continues(analyze_functions(path, PROGRAMS[name] + NEXT_FUNCTION))


INCLUDE_GRAPHS = {
    "self-include": {"h0.h": '#include "h0.h"\n#include "a.c"\n#define SIZE 4\n'},
    "cycle": {"h0.h": '#include "h1.h"\n', "h1.h": '#include "h0.h"\n#define SIZE 4\n'},
    "complete graph": {
        f"h{index}.h": repeat_template('#include "h{index}.h"\n', 20) + "#define SIZE 4\n" for index in range(20)
    },
}


@pytest.mark.parametrize("name", INCLUDE_GRAPHS)
def test_include_cycle_terminates_with_its_macros_visible(name):
    text = '#include "h0.h"\n' + define_subject("char buffer[SIZE]; buffer[4] = 0;") + NEXT_FUNCTION
    functions = analyze_functions("a.c", text, INCLUDE_GRAPHS[name])
    assert_scan_continues(functions)
    assert [finding.rule for finding in list_findings(functions)] == ["buffer-overflow", "double-free"]


def test_long_include_chain_terminates():
    headers = {f"h{index}.h": f'#include "h{index + 1}.h"\n' for index in range(1500)}
    assert_scan_continues(analyze_functions("a.c", '#include "h0.h"\n' + define_subject("") + NEXT_FUNCTION, headers))


@pytest.mark.parametrize(
    ("stage", "get_definition"),
    [("lower_function", lambda definition: definition), ("interpret_function", lambda frame: frame.definition)],
)
def test_internal_error_is_reported_for_its_function_only(stage, get_definition, monkeypatch):
    run_stage = getattr(analyzer, stage)

    def fail_on_subject(first, *arguments, **options):
        if get_definition(first).name == "subject":
            raise KeyError("injected")
        return run_stage(first, *arguments, **options)

    monkeypatch.setattr(analyzer, stage, fail_on_subject)
    text = define_subject("") + "int call_subject(int *values) { return subject(1, values); }" + NEXT_FUNCTION
    functions = analyze_functions("a.c", text)
    reasons = {function.name: function.incomplete_reason for function in functions}
    assert "internal error" in reasons["subject"]
    assert "injected" in reasons["subject"]
    assert reasons["call_subject"] is None
    assert_next_function_is_analyzed(functions)
