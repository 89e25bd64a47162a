"""use-after-free, double-free, invalid-free, dangling-reference and invalidated-iterator."""

from tree_sitter import Node

from vulnscan.analysis import ir
from vulnscan.analysis.constraints import is_nonzero, is_zero
from vulnscan.analysis.events import Access, Argument, BoundCall, Checker
from vulnscan.analysis.execution.machine import Machine
from vulnscan.analysis.state import EXPIRED, INVALIDATED, OWNED, RELEASED, Resource, State
from vulnscan.analysis.types import IntegerType
from vulnscan.analysis.values import Pointer, Step, Symbol, Value, split_pointer
from vulnscan.rules.evidence import describe_action, find_earliest_step, get_base_operand

_ADOPTED = "adopted"
_STORAGE_NOUNS = {"stack": "a local variable", "global": "a static variable", "literal": "a string literal"}
_RELEASE_FUNCTIONS = {"malloc": "`free`", "delete": "`delete`", "delete[]": "`delete[]`"}


class LifetimeChecker(Checker):
    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self._stores: dict[Symbol, Node] = {}  # where the analyzed function stores a pointer that outlives it

    def check_assignment(self, state: State, assignment: ir.Assign, location: Symbol | None, value: Value) -> None:
        if location is not None and not location.is_private:
            frame, syntax = self.machine.frame, assignment.syntax
            while frame.caller and frame.call:
                syntax, frame = frame.call.syntax, frame.caller
            self._stores[location] = syntax

    def check_access(self, state: State, access: Access) -> None:
        if state.resources:
            operand = get_base_operand(access)
            self._check_pointer(state, access.pointer, operand.syntax, access.syntax, access)

    def check_use(self, state: State, argument: Argument, syntax: Node) -> None:
        if state.resources:
            self._check_pointer(state, argument.value, argument.expression.syntax, syntax, None)

    def _check_pointer(self, state: State, pointer: Value, operand: Node, site: Node, access: Access | None) -> None:
        symbol = pointer.base if type(pointer) is Pointer else pointer
        if type(symbol) is not Symbol:
            return
        root = symbol.root or symbol
        resource = state.resources.get(root)
        if resource is None or resource.released is None or is_zero(state, root):
            return
        name, action = self.reporter.quote(operand), describe_action(access) if access else "used"
        where = self.reporter.describe_step(resource.released)
        if resource.status == RELEASED:
            rule, cwe, problem = "use-after-free", 416, f"it was {_describe_release(resource)} at {where}"
        elif resource.status == INVALIDATED:
            rule, cwe, problem = "invalidated-iterator", 672, f"the change to its container at {where} invalidated it"
        else:
            rule, cwe, problem = "dangling-reference", 562, f"the object that it refers to was destroyed at {where}"
        self._report(rule, cwe, state, site, f"{name} is {action} after {problem}", resource)
        state.set_resource(root, None)

    def check_release(self, state: State, argument: Argument, family: str, call: ir.Call) -> None:
        symbol, offset = split_pointer(argument.value)
        assert symbol is not None
        root, name = symbol.root or symbol, self.reporter.quote(argument.expression.syntax)
        resource = state.resources.get(root)
        is_memory = family in self.machine.frame.definition.resolver.library.memory_families
        if resource and resource.released and not resource.is_memory and resource.released.syntax == call.syntax:
            return  # a retry after EINTR
        if resource and resource.status == RELEASED and resource.released and symbol is root:
            where = self.reporter.describe_step(resource.released)
            message = f"{name} is {_describe_release(resource)} again, after {where}"
            self._report("double-free", 415, state, call.syntax, message, resource)
        elif is_memory and root.storage in _STORAGE_NOUNS:
            message = f"{name} points to {_STORAGE_NOUNS[root.storage]}, which was not allocated on the heap"
            self._report_invalid_free(590, state, call, message, root, owner=root.origin)
        elif is_memory and root.storage == "heap" and offset != 0 and is_nonzero(state, offset):
            self._report_invalid_free(761, state, call, f"{name} no longer points to the start of its allocation", root)
        elif resource and symbol is root and root.call and _is_mismatched(resource, family):
            expected = _RELEASE_FUNCTIONS.get(resource.family, "the matching function")
            message = f"{name} comes from `{root.call.name}`, so it must be released with {expected}, not `{call.name}`"
            self._report_invalid_free(762, state, call, message, root)

    def _report_invalid_free(
        self, cwe: int, state: State, call: ir.Call, message: str, root: Symbol, owner: Step | None = None
    ) -> None:
        self.reporter.report(
            "invalid-free", cwe, state, call.syntax, message, subject=root, owner=owner, steps=[root.origin]
        )

    def check_call(self, state: State, call: BoundCall) -> None:
        block = call.named[call.model.adopts].value if call.model.adopts else None
        if type(block) is not Symbol or block.storage != "heap" or is_zero(state, block):
            return
        site = call.call.syntax
        step = self.machine.create_step(site, "a smart pointer takes ownership of {}")
        if earlier := find_earliest_step(state, (_ADOPTED, block)):
            name, where = self.reporter.quote(site), self.reporter.describe_step(earlier)
            message = f"{name} is already owned by the smart pointer at {where}, so both delete it"
            self.reporter.report(
                "double-free", 415, state, site, message, subject=earlier, steps=[block.origin, earlier]
            )
        if not self.machine.loop_depth:
            state.add_fact((_ADOPTED, block), step)

    def check_exit(self, state: State, jump: ir.Jump, result: Value | None) -> None:
        result_type = self.machine.frame.body.result.type
        if not state.resources:
            return
        if result is not None and jump.value and type(result_type) is not IntegerType and not result_type.is_aggregate:
            self._check_escaping(state, result, jump.syntax, "the function returns")
        for location, value in state.shared.items():
            site = self._stores.get(location) if type(value) is not int else None
            if site and self._is_visible_to_caller(location):
                self._check_escaping(state, value, site, "this statement stores", is_stored=True)

    def _is_visible_to_caller(self, location: Symbol) -> bool:
        """A member of `this` is exempt: it often holds a local's address for the duration of one call."""
        root = location.root or location
        return root.name != "this" and (root in self.machine.parameters or bool(location.storage))

    def _check_escaping(self, state: State, value: Value, site: Node, action: str, *, is_stored: bool = False) -> None:
        symbol, _ = split_pointer(value)
        if symbol is None:
            return
        root = symbol.root or symbol
        resource = state.resources.get(root) or (state.resources.get(root.owner) if root.owner else None)
        if resource is None or is_zero(state, root):
            return
        if resource.status == EXPIRED:
            owner = root.owner or root
            target = "a temporary" if owner.name == "<temporary>" else f"the local variable `{owner.name}`"
            message = f"{action} a reference to {target}, which no longer exists afterwards"
            self.reporter.report(
                "dangling-reference", 562, state, site, message, subject=root, steps=[owner.origin, root.origin]
            )
        elif resource.released and resource.is_memory and not is_stored and symbol.storage != "stack":
            problem = f"{action} a pointer that was"
            where = self.reporter.describe_step(resource.released)
            if resource.status == RELEASED:
                self._report("use-after-free", 416, state, site, f"{problem} freed at {where}", resource)
            else:
                self._report("invalidated-iterator", 672, state, site, f"{problem} invalidated at {where}", resource)

    def _report(self, rule: str, cwe: int, state: State, site: Node, message: str, resource: Resource) -> None:
        self.reporter.report(
            rule,
            cwe,
            state,
            site,
            message,
            subject=resource.released,
            steps=[resource.acquired, resource.released],
            cause=resource.released and resource.released.syntax,
        )


def _describe_release(resource: Resource) -> str:
    return "freed" if resource.is_memory else "closed"


def _is_mismatched(resource: Resource, family: str) -> bool:
    """Whether a release function of `family` is the wrong one for `resource`."""
    return resource.status == OWNED and family != resource.family and "any" not in (family, resource.family)
