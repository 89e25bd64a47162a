"""What is known at each operation of one function, in names that mean the same in its other version."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from vulnscan.diagnostics.spans import Span

# A relation compares a linear form with 0. The other kinds say what has been done to the form's only term.
type Relation = Literal["<=", "==", "!="]
type Action = Literal["lock", "unlock", "release", "retain", "zero", "assign", "terminate", "reset", "call"]
# `reject`: the other branch leaves. `enter`: this branch leaves. `select`: a conditional expression.
type Role = Literal["reject", "enter", "enclose", "loop", "assert", "case", "select", "clamp", "action"]
type UseKind = Literal[
    "dereference", "index", "read", "write", "allocation", "divisor", "format", "loop", "argument", "store",
    "arithmetic", "uninitialized", "release", "exit",
]  # fmt: skip
type Proof = Literal["non-null", "upper", "lower", "small", "nonzero", "bounded", "literal", "initialized", "live"]
ACCESSES = ("index", "read", "write")
SIZED_USES = (*ACCESSES, "allocation")


class Form(NamedTuple):
    """A sum of named terms, in the order of their names, and a constant."""

    terms: tuple[tuple[str, int], ...] = ()
    constant: int = 0

    @classmethod
    def from_name(cls, name: str) -> "Form":
        return cls(((name, 1),))

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.terms]

    def add(self, other: "Form", factor: int = 1) -> "Form":
        coefficients = dict(self.terms)
        for name, coefficient in other.terms:
            coefficients[name] = coefficients.get(name, 0) + coefficient * factor
        terms = sorted(term for term in coefficients.items() if term[1])
        return Form(tuple(terms), self.constant + other.constant * factor)

    def scale(self, factor: int) -> "Form":
        return Form().add(self, factor)

    def __str__(self) -> str:
        parts = [name if coefficient == 1 else f"{coefficient}*{name}" for name, coefficient in self.terms]
        return "+".join([*parts, str(self.constant)] if self.constant or not parts else parts)


@dataclass(frozen=True, slots=True)
class Origin:
    """The code that establishes a guard."""

    span: Span  # in the profiled function
    text: str
    subject: str  # the quoted operand that it is about
    role: Role
    callee: str | None = None  # the inlined function that holds it
    is_pointer: bool = False
    is_about_arguments: bool = False  # a caller can make the same check


@dataclass(frozen=True, slots=True)
class Guard:
    """A fact that holds on a path."""

    kind: Relation | Action
    form: Form
    detail: str = ""  # the callee of a `call`
    origin: Origin | None = field(default=None, compare=False)  # None for a side effect of other code
    wrapping_operator: str = field(default="", compare=False)  # of an operand that can wrap around

    @property
    def is_relation(self) -> bool:
        return self.kind in ("<=", "==", "!=")


@dataclass(slots=True, eq=False)
class Use:
    """An operation that some values make unsafe, with what holds on every path to it."""

    kind: UseKind
    base: str  # the pointer, the callee, the assigned variable or the returned constant
    operand: Form  # the offset, size or value
    span: Span  # in the profiled function
    text: str
    position: tuple[str, int, int]  # the function, line and column, which may be those of an inlined callee
    callee: str | None  # the inlined function that holds it
    guards: frozenset[Guard]
    proofs: frozenset[Proof]
    capacity: int | None = None  # of the buffer, in bytes; -1 if it is known but not constant
    is_input_sized: bool = False  # input chooses its size, without a limit


@dataclass(slots=True)
class Profile:
    uses: list[Use] = field(default_factory=list)  # in the order of execution
    guards: dict[Guard, Guard] = field(default_factory=dict)  # all that have an origin
    counts: Counter[Guard] = field(default_factory=Counter)  # how many pieces of code establish each
    hazards: dict[tuple[str, str], Use] = field(default_factory=dict)  # by kind and name, with the exit that has it
    ranges: dict[str, tuple[int, int]] = field(default_factory=dict)  # of each name's type
    parts: dict[str, set[str]] = field(default_factory=dict)  # the operands of calls and non-linear terms
    sources: dict[str, set[str]] = field(default_factory=dict)  # the names that each assigned name is computed from
    calls: set[str] = field(default_factory=set)
    ignored: set[str] = field(default_factory=set)  # the callees whose result some call ignores
    inlined: set[str] = field(default_factory=set)
    fresh: set[str] = field(default_factory=set)  # the names of objects that start uninitialized
    nullable: set[str] = field(default_factory=set)  # the callees that have a path to a NULL result
    is_complete: bool = False


def add_parts(names: set[str], profile: Profile) -> set[str]:
    return names.union(*(profile.parts.get(name, ()) for name in names))


def add_sources(names: set[str], profile: Profile) -> set[str]:
    names = add_parts(names, profile)
    return add_parts(names.union(*(profile.sources.get(name, ()) for name in names)), profile)


def list_callees(names: Iterable[str], profile: Profile) -> set[str]:
    """The calls that the values of `names` come from."""
    return {source.partition("(")[0] for source in add_sources(set(names), profile)} & profile.calls
