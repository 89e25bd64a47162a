"""The intermediate representation.

Expressions never fork a path: calls, `?:`, `&&` and `||` are statements or conditions, and store into temporaries.
Control flow stays structured, which makes loops and destructor scopes explicit; `goto` is a jump to a label.
"""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, final

from tree_sitter import Node

from vulnscan.analysis.types import Type

if TYPE_CHECKING:
    from vulnscan.analysis.library.model import FunctionModel
    from vulnscan.analysis.resolver import FunctionDefinition
    from vulnscan.analysis.types import FunctionType


@final
@dataclass(slots=True, eq=False)
class Variable:
    name: str
    type: Type
    syntax: Node | None = None
    is_in_memory: bool = False  # it is an aggregate, or its address is taken
    is_global: bool = False
    is_volatile: bool = False
    initial_text: str | None = None  # of a global character array
    constant: "Expression | None" = None  # the value of a variable that is never assigned


@dataclass(slots=True, eq=False)
class Expression:
    syntax: Node
    type: Type


@final
@dataclass(slots=True, eq=False)
class Constant(Expression):
    value: int


@final
@dataclass(slots=True, eq=False)
class SizeOf(Expression):
    """`sizeof` of a pointer or of a variable-length array. Every other `sizeof` is a `Constant`."""

    operand: Expression


@final
@dataclass(slots=True, eq=False)
class StringLiteral(Expression):
    value: str


@final
@dataclass(slots=True, eq=False)
class Opaque(Expression):
    """An unknown value. `operands` are evaluated for their effects."""

    operands: tuple[Expression, ...] = ()
    name: str | None = None  # an undeclared identifier has one value throughout a function


@final
@dataclass(slots=True, eq=False)
class Name(Expression):
    variable: Variable


@final
@dataclass(slots=True, eq=False)
class Dereference(Expression):
    pointer: Expression


@final
@dataclass(slots=True, eq=False)
class Field(Expression):
    base: Expression  # the address of the record
    name: str
    record: Type


@final
@dataclass(slots=True, eq=False)
class AddressOf(Expression):
    operand: Expression


@final
@dataclass(slots=True, eq=False)
class MaybeReference(Expression):
    """An lvalue passed to a callee without a prototype. `operand` is a `Name`, or else the address."""

    operand: Expression


@final
@dataclass(slots=True, eq=False)
class Offset(Expression):
    """`pointer + index`, scaled by the size of `element`."""

    pointer: Expression
    index: Expression
    element: Type
    sign: int = 1


@final
@dataclass(slots=True, eq=False)
class Binary(Expression):
    operator: str
    left: Expression
    right: Expression


@final
@dataclass(slots=True, eq=False)
class Convert(Expression):
    operand: Expression
    is_explicit: bool


@final
@dataclass(slots=True, eq=False)
class Assign(Expression):
    """In a compound assignment, `value` refers to the old value of `target` as `Current`."""

    target: Expression
    value: Expression
    is_compound: bool = False
    is_postfix: bool = False


@final
@dataclass(slots=True, eq=False)
class Current(Expression):
    pass


class Condition:
    __slots__ = ()


@final
@dataclass(slots=True, eq=False)
class Compare(Condition):
    syntax: Node
    operator: str  # ==, !=, < or <=
    left: Expression
    right: Expression
    type: Type  # in which the operands are compared
    is_in_macro: bool | None = None  # computed when the path first forks here


@final
@dataclass(slots=True, eq=False)
class Not(Condition):
    operand: Condition


@final
@dataclass(slots=True, eq=False)
class Logical(Condition):
    is_conjunction: bool
    left: Condition
    right: Condition


@final
@dataclass(slots=True, eq=False)
class Sequenced(Condition):
    statements: list["Statement"]
    condition: Condition


@dataclass(slots=True, eq=False)
class Statement:
    syntax: Node


@final
@dataclass(slots=True, eq=False)
class Evaluate(Statement):
    expression: Expression


@final
@dataclass(slots=True, eq=False)
class Declare(Statement):
    variable: Variable
    fill: str  # uninitialized or unknown
    count: Expression | None = None  # of a variable-length array


@final
@dataclass(slots=True, eq=False)
class Call(Statement):
    name: str
    arguments: list[Expression]  # a method's first one is `this`
    result: Name | None
    model: "FunctionModel | None" = None
    definition: "FunctionDefinition | None" = None
    signature: "FunctionType | None" = None
    is_method: bool = False
    is_result_ignored: bool = False
    ends_block: bool = False  # no statement follows it, so it may be meant not to return


@final
@dataclass(slots=True, eq=False)
class Havoc(Statement):
    """Code that the IR cannot express: it may assign or keep each of `variables`."""

    variables: list[Variable]
    is_doubtful: bool = True  # it may also leave the function


@final
@dataclass(slots=True, eq=False)
class Closure(Statement):
    """A lambda. `captures` holds the address of each variable that it captures by reference."""

    result: Name
    captures: list[Expression]


@final
@dataclass(slots=True, eq=False)
class Assume(Statement):
    condition: Condition


@final
@dataclass(slots=True, eq=False)
class If(Statement):
    condition: Condition
    consequence: list[Statement]
    alternative: list[Statement]
    has_label: bool = False


@dataclass(slots=True)
class LoopEffects:
    # For each assigned variable: its constant increments, with None for any other assignment.
    assignments: dict[Variable, list[int | None]] = field(default_factory=dict)
    conditional: set[Variable] = field(default_factory=set)  # not assigned in every iteration
    passed: set[Variable] = field(default_factory=set)  # to a callee that may take a reference
    declared: set[Variable] = field(default_factory=set)
    branch_depth: int = 0  # of the loop statement
    has_jump: bool = False
    has_continue: bool = False


@final
@dataclass(slots=True, eq=False)
class Loop(Statement):
    condition: Condition | None
    body: list[Statement]
    update: list[Statement]
    effects: LoopEffects
    is_post_test: bool = False
    has_label: bool = False


@final
@dataclass(slots=True, eq=False)
class Label(Statement):
    """A `goto` target, or a `case` of the enclosing switch."""

    key: object


@final
@dataclass(slots=True, eq=False)
class Switch(Statement):
    cases: list[tuple[Compare, Label]]
    default: Label | None
    body: list[Statement]
    has_label: bool = False


BREAK, CONTINUE, RETURN, THROW = "<break>", "<continue>", "<return>", "<throw>"
TAKEN = "<taken>"  # marks a pending jump that has reached its label


@final
@dataclass(slots=True, eq=False)
class Jump(Statement):
    target: object  # the key of a label, or one of the constants above
    value: Expression | None = None


@final
@dataclass(slots=True, eq=False)
class Scope(Statement):
    """Every exit from `body` runs the destructors of `variables`, in reverse order."""

    body: list[Statement]
    variables: list[tuple[Variable, list[Statement]]]
    has_label: bool = False


@final
@dataclass(slots=True, eq=False)
class Try(Statement):
    body: list[Statement]
    handlers: list[list[Statement]]


@dataclass(slots=True, eq=False)
class FunctionBody:
    parameters: list[Variable]  # a method's first one is `this`
    result: Variable
    statements: list[Statement]
    syntax: Node
    calls: list[Call]
    size: int  # in statements and conditions
    has_syntax_error: bool
    variables: list[Variable]
    lambdas: list["FunctionBody"]
