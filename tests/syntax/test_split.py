import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import PARSER

from vulnscan.sources.limits import MAX_BLOCK_NESTING, MAX_FUNCTION_CHARACTERS, MAX_NESTING
from vulnscan.syntax.canonical import canonicalize
from vulnscan.syntax.split import split_content


def split(text):
    return split_content("a.cpp", text.encode())


def outline(file):
    return [(f.name, f.start_line, f.end_line) for f in file.functions]


@pytest.mark.parametrize(
    ("code", "names"),
    [
        ("#if A\nint f(long x)\n#else\nint f(int x)\n#endif\n{ return x; }", ["f"]),
        ("int f(int x) {\nif (x) { x++; }\n#ifndef A\nelse if (y) { x--; }\n#endif\nreturn x; }", ["f"]),
        ("int f() { TRY { a(); } CATCH(e) { b(); } END_TRY return 1; } int g() { return 2; }", ["f", "g"]),
        ("class API Box { int get() { return 1; } };", ["Box::get"]),
        ("ONE\nTWO\nint f() { return 1; }\nTHREE\nint g() { return 2; }\nFOUR(x)\nint h() { return 3; }", list("fgh")),
        ("#define N 1 /* one */ + \\\n 2\nstatic int f(void) { return N; }", ["f"]),
        ("int f() { return 100'000; } auto g() { return R\"(})\"; } int h() { return 1'0; }", list("fgh")),
        ("struct point *make(void) { return 0; } struct __attribute__((packed)) p { int x; };", ["make"]),
        ("static void lock(struct s *p) __acquires(p->mu) { take(p); }", ["lock"]),
        ("int WRAP(open)(const char *p) { return 1; }", ["WRAP(open)"]),
        ('TEST_CASE("it works") { CHECK(1); }', ['TEST_CASE("it works")']),
        ("struct V { T &operator[](int i) LIFETIME { return d[i]; } };", ["V::operator[]"]),
        ("namespace std VISIBLE(default) { inline namespace v1 { void f() {} } }", ["std::v1::f"]),
        ("enum class E : int { A, B }; int a[] = { 1, 2 }; void größe() {}", ["größe"]),
        ("void f() {\n#ifdef A\nif (a) {\n#endif\n#ifndef A\nif (b) {\n#endif\n}\n}\nvoid g() {}", ["f", "g"]),
        ("#pragma asm\n MOV A, =4\n#pragma endasm\n\nint *after(int *p) { return p; }", ["after"]),
        ("Q_ENUM(Mode)\n\nenum class Status : int { A }; enum color pick(void) { return RED; }", ["pick"]),
        ("template(typename I)(requires iterator<I>)\nI FUNC(copy)(I first) { return first; }", ["FUNC(copy)"]),
        ("void unfinished() {\n  if (a) {\n}\nvoid next() { b(); }", ["unfinished", "next"]),
        ("int A :: /* ö */ f() {} int Ä /* ö */ :: g() {}", ["A::f", "Ä::g"]),
        ("template <class T = V<int>, bool B = N<4> struct S { V<T> f() {} };", ["S::f"]),
        ("template <bool B = N < 4> V<B> f() { return {}; }", ["f"]),
        ("struct S { void f() const override {}; void g() NOEXCEPT FINAL {}; M(x) V<int> a[2]{}; };", ["S::f", "S::g"]),
        ("API(int) post(int a) { return a; } class property final { void f() {} };", ["post", "property::f"]),
        ("V<::Item> f(int a<::>) { return {}; }", ["f"]),
        ('void f() { if (g("é\\"{")) { h(); } } void k() {}', ["f", "k"]),
    ],
)
def test_awkward_code_is_split(code, names):
    assert [function.name for function in split(code).functions] == names


@pytest.mark.parametrize(
    ("prefix", "start_line"),
    [
        ("NODISCARD\n", 1),
        ("__printf(1, 2)\n", 1),
        ("_Success_(return)\nREQUIRES(mu)\n", 1),
        ("REQUIRES(mu)\n\n", 3),
        ("HANDLER(a)\n// Returns zero.\n", 3),
        ("DECLARE_LOCK(mu)\nREQUIRES(mu)\n", 2),
    ],
)
def test_function_range_includes_annotation_macros(prefix, start_line):
    (function,) = split(prefix + "int f() { return 0; }").functions
    assert (function.name, function.start_line) == ("f", start_line)


@pytest.mark.parametrize(
    ("code", "reason", "lines"),
    [
        ("int a;\nauto f = [](int x) {\n  return x;\n};", "statements outside any function", (2, 4)),
        ("#define GETTER(n) \\\n  int get_##n(void) { return n; }\n", "a function inside a #define", (1, 2)),
        ("#if 0\nint old(void) { return 1; }\n#endif\n", "disabled by #if 0", (2, 2)),
        ("int f() {\n  a();\n}\n  b();\n}", "statements outside any function", (4, 5)),
        ("REGISTER(\n  int f() { return 1; }\n)", "statements outside any function", (2, 2)),
    ],
)
def test_code_that_no_function_covers_is_listed(code, reason, lines):
    assert [(skip.reason, (skip.start_line, skip.end_line)) for skip in split(code).skipped] == [(reason, lines)]


@pytest.mark.parametrize(
    "code",
    ["template <class T> concept Sized = requires (T t) { t.size(); };", "__PACKED_STRUCT Word { uint32_t v; };"],
)
def test_declarations_are_not_listed_as_unscanned_code(code):
    assert (split(code).functions, split(code).skipped) == ((), ())


SAVED = PARSER.replace("Trusts", "Café: trusts").replace('"STOP"', '"STÖP"')


@pytest.mark.parametrize(
    "content",
    [
        SAVED.replace("\n", "\r\n").encode(),
        SAVED.replace("\n", "\r").encode(),
        SAVED.encode("utf-8-sig"),
        SAVED.encode("utf-16"),
        b"\xfe\xff" + SAVED.encode("utf-16-be"),
        SAVED.encode("latin-1"),
        SAVED.replace("    ", "\t").encode(),
        SAVED.rstrip().encode(),
        SAVED.replace("Ö", "O\u0308").encode(),
        SAVED.replace("Café", "\0").encode() + b"\x1a",
    ],
)
def test_a_file_reads_the_same_however_it_is_saved(content):
    def reading(file):
        return outline(file), [canonicalize(function.code) for function in file.functions]

    assert reading(split_content("a.c", content)) == reading(split(SAVED))


def test_a_shift_jis_comment_does_not_swallow_the_next_line():
    (function,) = split_content("a.c", "int f() { // 表\n  check(); }".encode("shift_jis")).functions
    assert "check();" in canonicalize(function.code).text


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("\0\1\2", "binary"),
        ("namespace a {" * (MAX_NESTING + 1), "nest"),
        ("{" * (MAX_BLOCK_NESTING + 1), "nest"),
        ("#if A\n" * (MAX_NESTING + 1), "nest"),
        ("void f() {" + "a();" * (MAX_FUNCTION_CHARACTERS // 4) + "}", "longer than"),
    ],
    ids=["binary", "namespaces", "braces", "conditionals", "function"],
)
def test_input_past_a_limit_is_refused_by_name(text, reason):
    file = split(text)
    assert not file.functions
    assert reason in file.skipped[0].reason


FRAGMENTS = [
    "int f(int a)",
    "{",
    "}",
    "(",
    ")",
    ";",
    "\n",
    " ",
    "\n#if A\n",
    "\n#else\n",
    "\n#endif\n",
    "/*",
    "*/",
    "//",
]
FRAGMENTS += ['"', "'", "\\", "class C", "namespace n", "M(x)", "<", ">", "operator", "::", ":", "=", "é", 'R"(', "try"]
FRAGMENTS += ["<%", "%>", "\\\n", "a", "/"]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=40).map("".join))
@settings(derandomize=True, max_examples=500, deadline=None)
def test_functions_are_ordered_slices_of_any_text(text):
    file, end = split(text), 0
    for function in file.functions:
        start = sum(len(line) + 1 for line in file.lines[: function.start_line - 1]) + function.column - 1
        assert start >= end
        assert file.text.startswith(function.code, start)
        assert function.end_line == function.start_line + function.code.count("\n")
        end = start + len(function.code)
