"""The schema of library models, shared by the bundled TOML files and the config. See docs/models.md."""

import ast
import difflib
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, get_args

from vulnscan.analysis.types import ClassCategory
from vulnscan.errors import VulnscanError
from vulnscan.index_cache import memoize

MODEL_DIRECTORY = Path(__file__).parent / "models"
RESULT = "result"
VARIADIC = "..."
INPUT_KINDS = ("network", "stream", "environment", "data")
SINK_KINDS = ("command", "sql", "path", "credential", "key")
_FUNCTIONS = ("len", "min", "max", "sizeof")
_EXPRESSION_NODES = (ast.BinOp, ast.UnaryOp, ast.Name, ast.Load)
_OPERATOR_NODES = (ast.Add, ast.Sub, ast.Mult, ast.USub)


def _declare(kind: str, default: Any = None) -> Any:
    """`kind` says how a value is validated."""
    if kind.endswith("}"):
        return field(default_factory=dict, metadata={"kind": kind})
    if kind.endswith("]"):
        default = ()
    elif kind == "flag":
        default = False
    return field(default=default, metadata={"kind": kind})


@dataclass(frozen=True, slots=True)
class FunctionModel:
    names: Sequence[str] = _declare("[text]")
    parameters: Sequence[str] = _declare("[text]")
    type: str = _declare("text", "")  # of the result
    # Memory
    nonnull: Sequence[str] = _declare("[parameter]")
    strings: Sequence[str] = _declare("[parameter]")
    reads: Mapping[str, str] = _declare("{expression}")
    writes: Mapping[str, str] = _declare("{expression}")
    initializes: Sequence[str] = _declare("[parameter]")
    copies: Mapping[str, str] = _declare("{parameter}")
    fill: str | None = _declare("expression")
    lengths: Mapping[str, str] = _declare("{expression}")
    shorter_than: Mapping[str, str] = _declare("{expression}")
    flows: Mapping[str, Sequence[str]] = _declare("{[parameter]}")
    keeps: Sequence[str] = _declare("[parameter]")
    wide: bool = _declare("flag")
    format: str | None = _declare("parameter")
    scan_format: str | None = _declare("parameter")
    # Result
    returns: str | None = _declare("expression")
    negated: bool = _declare("flag")
    range: Sequence[str] = _declare("[expression]")
    points_into: str | None = _declare("parameter")
    nullable: bool = _declare("flag")
    failure: int | None = _declare("integer")
    converts: str | None = _declare("parameter")
    compares: Sequence[str] = _declare("[parameter]")
    must_check: bool = _declare("flag")
    pure: bool = _declare("flag")
    noreturn: bool = _declare("flag")
    throws: bool = _declare("flag")
    # Resources
    allocates: str | None = _declare("text")
    opens: str | None = _declare("text")
    output: str | None = _declare("parameter")
    size: str | None = _declare("expression")
    fresh: str | None = _declare("text")
    fills_buffer: str | None = _declare("parameter")
    reallocates: str | None = _declare("parameter")
    releases: Mapping[str, str] = _declare("{text}")
    adopts: str | None = _declare("parameter")
    uses: Sequence[str] = _declare("[parameter]")
    locks: str | None = _declare("parameter")
    unlocks: str | None = _declare("parameter")
    success: int | None = _declare("integer")
    # Containers
    borrows: str | None = _declare("parameter")
    invalidates: Sequence[str] = _declare("[parameter]")
    grows: bool = _declare("flag")
    reserves: bool = _declare("flag")
    index: str | None = _declare("expression")
    # Taint
    inputs: Mapping[str, str] = _declare("{input}")
    sinks: Mapping[str, str] = _declare("{sink}")
    validates: Sequence[str] = _declare("[parameter]")
    searches: Mapping[str, str] = _declare("{parameter}")
    # Misuse
    checks_path: str | None = _declare("parameter")
    uses_path: str | None = _declare("parameter")
    racy: str | None = _declare("text")
    weak: str | None = _declare("text")
    predictable: bool = _declare("flag")


@dataclass(frozen=True, slots=True)
class ClassModel:
    names: Sequence[str]
    model: str  # its methods are the functions named `model::method`
    category: ClassCategory
    element: int | str | None = None  # the index of a template argument, or a type
    contiguous: bool = False


_KINDS = {item.name.replace("_", "-"): item.metadata["kind"] for item in fields(FunctionModel)}


class Library:
    """The bundled models, and `user_models`, which take precedence over them and over the project's definitions."""

    def __init__(self, user_models: Sequence[Mapping[str, Any]] = ()) -> None:
        functions, self.classes, self.weak_constants = _load_bundled_models()
        user_tables = {name: table for table in user_models for name in table["names"]}
        self.user_names = frozenset(user_tables)
        self._tables = {**functions, **user_tables}
        self.memory_families = frozenset(
            table["allocates"] for table in self._tables.values() if "allocates" in table
        ) | {"any"}
        self._models: dict[str, FunctionModel] = {}

    def find_function(self, name: str) -> FunctionModel | None:
        if name not in self._models and name in self._tables:
            values = {key.replace("-", "_"): value for key, value in self._tables[name].items()}
            self._models[name] = FunctionModel(**values)
        return self._models.get(name)


def validate_model(table: Any, origin: str) -> None:
    """Raises `VulnscanError` unless `table` is a valid function model."""
    if not isinstance(table, dict) or not table.get("names"):
        raise VulnscanError(f'each model in {origin} must be a table with `names`, such as names = ["xmalloc"]')
    declared = table.get("parameters", [])
    parameters = [*(declared if isinstance(declared, list) else []), RESULT]
    for key, value in table.items():
        if key not in _KINDS:
            guesses = difflib.get_close_matches(key, _KINDS, n=1)
            advice = f"did you mean {guesses[0]!r}?" if guesses else f"the keys are {', '.join(_KINDS)}"
            raise VulnscanError(f"unknown key {key!r} in the model of {table['names']} in {origin}; {advice}")
        for problem in _find_problems(_KINDS[key], value, parameters):
            raise VulnscanError(f"{key}={value!r} in the model of {table['names']} in {origin}: {problem}")
    if len(table.get("range", "..")) != 2:
        raise VulnscanError(f"range in the model of {table['names']} in {origin} must be [minimum, maximum]")


@lru_cache(maxsize=1024)
def parse_expression(text: str) -> ast.expr:
    return ast.parse(text.strip(), mode="eval").body


def _find_problems(kind: str, value: Any, parameters: list[str]) -> Iterator[str]:
    expected = {"[": list, "{": dict}.get(kind[0]) or {"flag": bool, "integer": int}.get(kind, str)
    if type(value) is not expected:
        names = {list: "a list", dict: "a table", bool: "true or false", int: "an integer", str: "a string"}
        yield f"expected {names[expected]}"
    elif isinstance(value, list):
        yield from (problem for item in value for problem in _find_problems(kind[1:-1], item, parameters))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _find_problems("parameter", key, parameters)
            yield from _find_problems(kind[1:-1], item, parameters)
    elif kind == "expression":
        yield from _find_expression_problems(str(value), [*parameters, *_FUNCTIONS, "formatted", "unbounded"])
    else:
        choices = {"parameter": parameters, "input": INPUT_KINDS, "sink": SINK_KINDS}.get(kind)
        if choices and value not in choices:
            yield f"{value!r} must be one of {', '.join(map(str, choices))}"


def _find_expression_problems(text: str, names: list[str]) -> Iterator[str]:
    try:
        nodes = list(ast.walk(parse_expression(text)))
    except (SyntaxError, ValueError, RecursionError):
        yield f"{text!r} is not an expression"
        return
    for node in nodes:
        if isinstance(node, ast.Name) and node.id not in names:
            yield f"{node.id!r} is not in `parameters`"
        elif not _is_supported_node(node):
            yield f"{text!r} may hold only parameters, integers, +, -, *, len(p), sizeof(p), min(a, b) and max(a, b)"


def _is_supported_node(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        return type(node.value) is int
    if isinstance(node, ast.Call):
        return _is_valid_call(node)
    return isinstance(node, _EXPRESSION_NODES + _OPERATOR_NODES)


def _is_valid_call(call: ast.Call) -> bool:
    name = call.func.id if isinstance(call.func, ast.Name) else ""
    if name in ("len", "sizeof"):
        return len(call.args) == 1 and isinstance(call.args[0], ast.Name)
    return name in _FUNCTIONS and len(call.args) == 2


@cache
def _load_bundled_models() -> tuple[dict[str, Mapping[str, Any]], dict[str, ClassModel], dict[str, str]]:
    functions: dict[str, Mapping[str, Any]] = {}
    classes: dict[str, ClassModel] = {}
    weak_constants: dict[str, str] = {}
    for document in memoize("library models", "", _read_bundled_documents):  # JSON parses ten times as fast as TOML
        functions |= {name: table for table in document.get("models", ()) for name in table["names"]}
        for table in document.get("classes", ()):
            assert table["category"] in get_args(ClassCategory)
            classes |= dict.fromkeys(table["names"], ClassModel(**table))
        weak_constants |= {name: table["weak"] for table in document.get("constants", ()) for name in table["names"]}
    return functions, classes, weak_constants


def _read_bundled_documents() -> list[dict[str, Any]]:
    return [tomllib.loads(path.read_text("utf-8")) for path in sorted(MODEL_DIRECTORY.glob("*.toml"))]
