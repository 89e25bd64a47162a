"""Fuzzes the splitter and the canonical text: pip install atheris; python benchmarks/fuzz.py CORPUS_DIRECTORY"""

import sys

import atheris

with atheris.instrument_imports(include=["vulnscan"]):
    from vulnscan.syntax.canonical import canonicalize
    from vulnscan.syntax.split import split_content


def check(content):
    file = split_content("a.cpp", content)
    for function in file.functions:
        assert function.name
        assert function.end_line == function.start_line + function.code.count("\n")
        assert file.lines[function.start_line - 1][function.column - 1 :].startswith(function.code.partition("\n")[0])
    for code in [file.text, *(function.code for function in file.functions)]:
        mapped = canonicalize(code)
        assert len(mapped.spans) == (mapped.text.count("\n") + 1 if mapped.text else 0)
        assert all(0 <= first <= last <= code.count("\n") for first, last in mapped.spans)


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
