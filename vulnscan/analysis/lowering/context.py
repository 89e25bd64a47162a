"""The state of one lowering: scopes, temporaries and the statement list being emitted."""

from collections.abc import Callable

from tree_sitter import Node

from vulnscan.analysis import ir
from vulnscan.analysis.resolver import FunctionDefinition, SymbolResolver
from vulnscan.analysis.types import BUILTIN_TYPES, UNKNOWN, PointerType, RecordType, Type
from vulnscan.syntax.parser import get_text

Binding = ir.Variable | ir.Constant | Type
ExpressionHandler = Callable[["Context", Node], ir.Expression]
StatementHandler = Callable[["Context", Node], None]

# The lowering modules call each other through these tables, which keeps their imports acyclic.
EXPRESSION_HANDLERS: dict[str, ExpressionHandler] = {}
STATEMENT_HANDLERS: dict[str, StatementHandler] = {}


def register[Handler](table: dict[str, Handler], *node_types: str) -> Callable[[Handler], Handler]:
    def decorate(handler: Handler) -> Handler:
        table.update(dict.fromkeys(node_types, handler))
        return handler

    return decorate


class Context:
    def __init__(self, resolver: SymbolResolver, owner: str = "", max_foreign_characters: int = 0) -> None:
        """A function of another file that is longer than `max_foreign_characters` is an unknown callee."""
        self.max_foreign_characters = max_foreign_characters
        self.resolver, self.owner, self.is_cpp = resolver, owner, resolver.is_cpp
        self.scopes: list[dict[str, Binding]] = [{}]
        self.statements: list[ir.Statement] = []
        self.variables: list[ir.Variable] = []
        self.scope_variables: list[tuple[ir.Variable, list[ir.Statement]]] = []
        self.expiring: list[tuple[ir.Variable, list[ir.Statement]]] = []  # temporaries of the full expression
        self.loops: list[ir.LoopEffects] = []
        self.switches: list[tuple[ir.Switch, ir.Expression]] = []
        self.calls: list[ir.Call] = []
        self.lambdas: list[ir.FunctionBody] = []
        self.this: ir.Variable | None = None
        self.result = ir.Variable("<result>", UNKNOWN)
        self.size = self.label_count = self.temporary_count = self.branch_depth = 0
        self.has_syntax_error = False
        self._temporaries: list[ir.Variable] = []

    def find_definitions(self, name: str) -> list[FunctionDefinition]:
        return self.resolver.find_definitions(name, self.max_foreign_characters)

    def lower(self, node: Node | None) -> ir.Expression:
        assert node is not None
        handler = EXPRESSION_HANDLERS.get(node.type)
        return handler(self, node) if handler else self.emit_havoc(node)

    def lower_statement(self, node: Node) -> None:
        """Temporaries are reused by the next statement, which keeps states small."""
        temporary_count, expiring = self.temporary_count, self.expiring
        self.expiring = []
        if handler := STATEMENT_HANDLERS.get(node.type):
            handler(self, node)
        else:
            self.has_syntax_error |= node.has_error
            self.emit_havoc(node)
        if self.expiring:
            self.emit(ir.Scope(node, [], self.expiring))
        self.temporary_count, self.expiring = temporary_count, expiring

    def emit(self, statement: ir.Statement) -> None:
        self.size += 1
        self.statements.append(statement)

    def emit_assignment(self, target: ir.Expression, value: ir.Expression) -> None:
        self.emit(ir.Evaluate(value.syntax, ir.Assign(value.syntax, target.type, target, value)))

    def emit_havoc(self, node: Node) -> ir.Expression:
        """Gives `node` an unknown effect on every local variable that it names."""
        variables = self.find_named_variables(node)
        for variable in variables:
            self.record_assignment(variable, None)
        self.emit(ir.Havoc(node, variables))
        return ir.Opaque(node, UNKNOWN)

    def find_named_variables(self, node: Node) -> list[ir.Variable]:
        variables: dict[ir.Variable, None] = {}
        pending = [node]
        while pending:
            current = pending.pop()
            if current.type in ("identifier", "type_identifier"):
                if type(binding := self.find_local(get_text(current))) is ir.Variable:
                    variables[binding] = None
            else:
                pending += current.named_children
        return list(variables)

    def capture[Result](self, lower: Callable[[], Result]) -> tuple[list[ir.Statement], Result]:
        """The statements that `lower` emits, and its result."""
        outer, self.statements = self.statements, []
        result = lower()
        captured, self.statements = self.statements, outer
        return captured, result

    def evaluate(self, node: Node) -> ir.Expression:
        """Lowers `node` for its type or constant value, and discards the statements that it emits."""
        return self.capture(lambda: self.lower(node))[1]

    def create_temporary(self, node: Node, value_type: Type) -> ir.Name:
        if self.temporary_count == len(self._temporaries):
            self._temporaries.append(ir.Variable("", UNKNOWN))
            self.variables.append(self._temporaries[-1])
        self.temporary_count += 1
        return ir.Name(node, value_type, self._temporaries[self.temporary_count - 1])

    def create_variable(self, name: str, variable_type: Type, node: Node) -> ir.Variable:
        variable = ir.Variable(name, variable_type, node, is_in_memory=variable_type.is_aggregate)
        self.variables.append(variable)
        self.scopes[-1][name] = variable
        for loop in self.loops:
            loop.declared.add(variable)
        return variable

    def record_assignment(self, variable: ir.Variable, increment: int | None) -> None:
        for loop in self.loops:
            loop.assignments.setdefault(variable, []).append(increment)
            if self.branch_depth > loop.branch_depth + (not loop.has_continue):
                loop.conditional.add(variable)

    def find_local(self, name: str) -> Binding | None:
        for scope in reversed(self.scopes):
            if name in scope:
                return scope[name]
        return None

    def find_type(self, name: str) -> Type | None:
        if name in BUILTIN_TYPES:
            return BUILTIN_TYPES[name]
        if (binding := self.find_local(name)) is not None:
            return binding if isinstance(binding, Type) else None
        return self.resolver.find_type(name, self.owner)

    def get_owner_record(self) -> RecordType | None:
        this_type = self.this.type if self.this else None
        record = this_type.target if type(this_type) is PointerType else None
        return record if type(record) is RecordType else None


def get_child(node: Node, field_name: str) -> Node:
    """A field that the grammar requires. A node that lacks it stands in for it, and lowers to an unknown value."""
    return node.child_by_field_name(field_name) or node.children[-1]


def split_qualified_name(node: Node) -> tuple[list[Node], Node]:
    """The scopes of `a::b::c`, and its last component."""
    scopes = []
    while node.type == "qualified_identifier":
        if scope := node.child_by_field_name("scope"):
            scopes.append(scope)
        node = node.named_children[-1]
    return scopes, node


def get_base_name(node: Node) -> str:
    """Without template arguments."""
    return get_text(node).partition("<")[0].strip()
