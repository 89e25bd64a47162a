"""Abstract values: integers, symbols, linear combinations of symbols, and pointers into regions."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, final

from tree_sitter import Node

from vulnscan.analysis import ir
from vulnscan.analysis.resolver import FunctionDefinition
from vulnscan.syntax.source_map import MappedSource

if TYPE_CHECKING:
    from vulnscan.analysis.state import State

INFINITY = 1 << 80
# Stands for "any length": larger than a buffer, and small enough that sums of lengths do not overflow an int.
MAX_LENGTH = 1 << 24

# A bound is witnessed when the code shows that a value can reach it: input can, and so can a value that is compared
# against it. A bound that only follows from a type is not.
LOWER_WITNESSED = 1
UPPER_WITNESSED = 2
WITNESSED = LOWER_WITNESSED | UPPER_WITNESSED
NONZERO = 4
INCIDENTAL = 8  # narrowed by a callee or a macro, whose checks say nothing about this caller's values
MERGED = 16  # widened by a join, so some values in the range are not reachable

type Range = tuple[int, int, int]  # minimum, maximum, flags
ANY_VALUE: Range = (-INFINITY, INFINITY, 0)
ANY_POINTER: Range = (0, INFINITY, 0)
ADDRESS: Range = (1, INFINITY, NONZERO)
ZERO: Range = (0, 0, WITNESSED)


@dataclass(slots=True, eq=False)
class Frame:
    """One activation of a function. Callees that are interpreted at their call site have a `caller`."""

    definition: FunctionDefinition
    body: ir.FunctionBody
    source: MappedSource
    start_time: int
    caller: "Frame | None" = None
    call: ir.Call | None = None
    depth: int = 0


@dataclass(slots=True, eq=False)
class Step:
    """An event in a value's history. `{}` in `message` stands for the source text of `subject`."""

    time: int
    frame: Frame
    syntax: Node
    message: str
    subject: Node | None = None


class Taint(NamedTuple):
    kind: str  # an input kind of the library models, or `parameter` for a string from an unseen caller
    source: Step
    copies: tuple[Step, ...] = ()
    is_embedded: bool = False  # it follows other text in the string
    is_quoted: bool = False

    @property
    def is_external(self) -> bool:
        return self.kind not in ("parameter", "data")


@final
class Symbol:
    """An unknown value. Used as an address it names a region, whose fields and elements are its children.

    Attributes hold on every path. What differs between paths is in `State`.
    """

    origin: Step | None = None
    taint: Taint | None = None  # of an integer, or of what a pointer points to
    previous: "Value | None" = None  # what it replaced when its value was forgotten
    loaded_from: "Symbol | None" = None
    call: ir.Call | None = None  # the library call that returned it
    unchecked: Step | None = None  # the input call that may have failed to set it
    wrap: Step | None = None  # the arithmetic that may have wrapped to produce it
    wrap_operands: "tuple[Symbol, ...]" = ()
    negates: "Value | None" = None  # it is 1 exactly when this is 0
    complement: "Value | None" = None  # it is the bitwise complement of this
    factors: "tuple[Value, ...]" = ()  # of a product
    inputs: "frozenset[Symbol]" = frozenset()  # of a non-linear result
    position: "tuple[Symbol, Value] | None" = None  # of a character, in its string
    compared: "tuple[Value, ...]" = ()  # strings that are equal when it is 0
    is_hazard = False  # uninitialized, or a null constant
    bypass_time = 0  # when another path last replaced this hazard, or found that this pointer is not NULL
    is_speculative = False  # a NULL result that the caller may know how to rule out
    is_uninitialized = False
    is_nullable = False
    is_parameter = False
    is_const = False  # a parameter that points to constant data
    is_size = False  # a parameter that gives the size of a buffer
    is_counter = False  # counts the iterations of a loop
    is_strided = False  # it moves in steps of several elements, or is rounded
    is_bounded_result = False  # a library model relates it to older values, which says nothing about those
    is_related = False  # appears in a relation
    is_predictable = False

    parent: "Symbol | None" = None
    root: "Symbol | None" = None  # the outermost region, unless that is this one
    key: "str | Value" = 0
    children: "dict[str | Integer, Symbol] | None" = None
    view: str | None = None  # the record or element type through which its children are accessed; "" if several
    has_symbolic_child = False
    storage: str | None = None  # of a root: stack, heap, global or literal
    is_reached_from_global = False
    is_private = False  # inside a stack or heap region that this analysis created
    size: "Value | None" = None
    is_size_in_bytes = True  # otherwise in elements of unknown size
    is_size_presumed = False
    name: Node | str | None = None
    text: str | None = None  # of a literal
    owner: "Symbol | None" = None  # the container that an iterator or a reference points into
    is_written = False
    is_kept = False
    is_dereferenced = False
    is_sensitive = False  # it is used as an index, a divisor or a library argument
    has_loaded_pointer = False

    def __init__(self, time: int, initial_range: Range) -> None:
        self.time, self.range = time, initial_range


type Terms = tuple[tuple[Symbol, int], ...]  # symbols with non-zero coefficients, oldest first


@final
class Linear(NamedTuple):
    terms: Terms
    constant: int


type Integer = int | Symbol | Linear


@final
class Pointer(NamedTuple):
    base: Symbol
    offset: Integer  # in bytes, and never the constant 0


type Value = int | Symbol | Linear | Pointer


def decompose(value: Value) -> tuple[Terms, int]:
    if type(value) is Symbol:
        return ((value, 1),), 0
    if type(value) is Linear:
        return value.terms, value.constant
    if type(value) is Pointer:
        return decompose(add(value.base, value.offset))
    return (), value


def compose(terms: Terms, constant: int) -> Integer:
    if not terms:
        return constant
    if not constant and len(terms) == 1 and terms[0][1] == 1:
        return terms[0][0]
    return Linear(terms, constant)


def add(left: Value, right: Value, factor: int = 1) -> Integer:
    """`left + factor * right`."""
    if type(right) is int:
        if type(left) is int:
            return left + factor * right
        terms, constant = decompose(left)
        return compose(terms, constant + factor * right)
    left_terms, left_constant = decompose(left)
    right_terms, right_constant = decompose(right)
    return compose(combine_terms(left_terms, 1, right_terms, factor), left_constant + factor * right_constant)


def combine_terms(left: Terms, left_factor: int, right: Terms, right_factor: int) -> Terms:
    coefficients = {symbol: coefficient * left_factor for symbol, coefficient in left}
    for symbol, coefficient in right:
        coefficients[symbol] = coefficients.get(symbol, 0) + coefficient * right_factor
    terms = [term for term in coefficients.items() if term[1]]
    if len(terms) > 1:
        terms.sort(key=_get_time)
    return tuple(terms)


def subtract(left: Value, right: Value) -> Integer:
    return add(left, right, -1)


def scale(value: Value, factor: int) -> Integer:
    return add(0, value, factor)


def divide_exactly(value: Value, divisor: int) -> Integer | None:
    """None unless `divisor` divides the constant and every coefficient of `value`."""
    terms, constant = decompose(value)
    if constant % divisor or any(coefficient % divisor for _, coefficient in terms):
        return None
    return compose(tuple((symbol, coefficient // divisor) for symbol, coefficient in terms), constant // divisor)


def offset_pointer(pointer: Value, offset: Value) -> Value:
    if type(pointer) is Pointer:
        offset, pointer = add(pointer.offset, offset), pointer.base
    if type(pointer) is not Symbol or type(offset) is Pointer:
        return add(pointer, offset)
    return Pointer(pointer, offset) if offset != 0 else pointer


def split_pointer(pointer: Value) -> tuple[Symbol | None, Integer]:
    """The region and the offset. An address that was computed as an integer has no region."""
    if type(pointer) is Symbol:
        return pointer, 0
    return (pointer.base, pointer.offset) if type(pointer) is Pointer else (None, 0)


def get_symbols(value: Value) -> list[Symbol]:
    return [value] if type(value) is Symbol else [symbol for symbol, _ in decompose(value)[0]]


def mark_sensitive(value: Value) -> None:
    if type(value) is not int:
        for symbol in get_symbols(value):
            symbol.is_sensitive = True


def get_taint(value: Value) -> Taint | None:
    """Of an integer."""
    if type(value) is Symbol:
        return value.taint
    if type(value) is Linear:
        for symbol, _ in value.terms:
            if symbol.taint:
                return symbol.taint
    return None


def _get_time(term: tuple[Symbol, int]) -> int:
    return term[0].time


class PendingJump(NamedTuple):
    jump: ir.Jump
    state: "State"
