"""Keeps `State.guards`: the comparisons and the protective actions that have happened on a path."""

import re
from dataclasses import replace

from tree_sitter import Node

from vulnscan.analysis import ir
from vulnscan.analysis.candidates import get_span, quote
from vulnscan.analysis.constraints import get_bounds
from vulnscan.analysis.events import Argument, Checker
from vulnscan.analysis.execution.machine import Machine
from vulnscan.analysis.state import State
from vulnscan.analysis.types import ArrayType, IntegerType, PointerType
from vulnscan.analysis.values import Frame, Value
from vulnscan.diagnostics.spans import Span
from vulnscan.rules.edits.actions import classify_call, is_allocator, is_logger, is_scoped_lock, is_zeroing_allocator
from vulnscan.rules.edits.naming import Namer, strip_conversions
from vulnscan.rules.edits.profile import Action, Form, Guard, Origin, Profile, Role, add_parts

DANGLING, LOCKED = "dangling", "locked"  # kept in `State.facts`, because one path that has them is enough
_MINIMUM = re.compile(r"(?i)(?:select|((?:\w+_)?min(?:_t)?))\(")
_MAX_CLAMP_DISTANCE = 3  # in branches, such as those of a log macro before the assignment
_ONE = Form((), 1)
_COUNT_NAME = re.compile(r"(?i)ref(?:s|erences?)?(?:_?c(?:ou)?nt)?_?$|use(?:rs|_?count)$")


class GuardTracker(Checker):
    def __init__(self, machine: Machine, profile: Profile, namer: Namer) -> None:
        super().__init__(machine)
        self._profile, self._namer = profile, namer
        self._outcomes: dict[tuple[ir.Compare, Frame, bool], list[Guard]] = {}
        self._seen: set[tuple[Guard, Span]] = set()
        self._wrapping_operator = ""

    def check_comparison(self, state: State, comparison: ir.Compare, left: Value, right: Value) -> None:
        operands = ((strip_conversions(comparison.left), left), (strip_conversions(comparison.right), right))
        self._wrapping_operator = "".join(
            operand.operator
            for operand, value in operands
            if type(operand) is ir.Binary and _can_wrap(state, operand, value)
        )

    def check_outcome(self, state: State, comparison: ir.Compare, *, holds: bool) -> None:
        self._add(state, *self._get_outcome(comparison, self.machine.frame, holds=holds))

    def _get_outcome(self, comparison: ir.Compare, frame: Frame, *, holds: bool) -> list[Guard]:
        key = (comparison, frame, holds)
        if key not in self._outcomes:
            self._outcomes[key] = self._build_outcome(comparison, frame, holds=holds)
        return self._outcomes[key]

    def _build_outcome(self, comparison: ir.Compare, frame: Frame, *, holds: bool) -> list[Guard]:
        left, right = self._namer.get_form(comparison.left, frame), self._namer.get_form(comparison.right, frame)
        if not (difference := left.add(right, -1)).terms:
            return []
        role = self._namer.get_outline(frame).roles.get(comparison, ("case", "case"))[holds]
        subject = comparison.left if left.terms else comparison.right
        is_pointer = type(strip_conversions(subject).type) is PointerType
        origin = replace(
            self._create_origin(comparison.syntax, subject, role, frame),
            is_pointer=is_pointer,
            is_about_arguments=self._is_about_arguments(difference),
        )
        if comparison.operator[0] != "<":
            kind = "==" if holds == (comparison.operator == "==") else "!="
            return [Guard(kind, difference.scale(1 if difference.terms[0][1] > 0 else -1), origin=origin)]  # type: ignore[arg-type]
        excess = difference.add(_ONE) if comparison.operator == "<" else difference
        guards = [
            Guard(
                "<=",
                excess if holds else _ONE.add(excess, -1),
                origin=origin,
                wrapping_operator=self._wrapping_operator,
            )
        ]
        smaller = left if holds else right
        if type(comparison.type) is IntegerType and not comparison.type.is_signed and len(smaller.terms) == 1:
            guards.append(Guard("<=", smaller.scale(-1)))  # a negative value would compare as a huge one
        return guards

    def _is_about_arguments(self, form: Form) -> bool:
        names = add_parts(set(form.names), self._profile)
        return not any(name.partition(".")[0] in self._profile.sources for name in names)

    def check_store(self, state: State, assignment: ir.Assign) -> None:
        frame, target = self.machine.frame, assignment.target
        if type(target) is ir.Name and not target.variable.name:
            return
        name, value = self._namer.get_name(target, frame), self._namer.get_form(assignment.value, frame)
        if self._namer.get_form(target, frame) != Form.from_name(name) or value == Form.from_name(name):
            return  # a parameter whose argument is no variable, or an alias
        self._profile.sources.setdefault(name, set()).update(value.names)
        limits = self._find_limits(assignment, name, value)
        if assignment.is_compound or name in add_parts(set(value.names), self._profile):
            self._remove(state, name, keeps_inequalities=True)
            self._add(state, *limits)
            if _COUNT_NAME.search(name) and value.constant > 0:
                self._add_action(state, "retain", name.rpartition(".")[0], assignment.syntax, target)
            return
        clamps = self._find_clamps(state, name, value)
        self._remove(state, name, keeps_inequalities=False)
        equality = Form.from_name(name).add(value, -1)
        self._add(state, *clamps, *limits, Guard("==", equality.scale(1 if equality.terms[0][1] > 0 else -1)))
        self._add_action(state, "assign", name, assignment.syntax, target)
        if (name, DANGLING) in state.facts and value.terms:
            state.facts -= {(name, DANGLING)}
        elif (name, DANGLING) in state.facts:
            state.facts -= {(name, DANGLING)}
            self._add_action(state, "reset", name, assignment.syntax, target)
        elif value == Form() and type(target.type) is PointerType:
            self._add_action(state, "zero", f"&{name}", assignment.syntax, target)
        if value == Form() and type(target) is ir.Dereference and target.type.size == 1:
            base, _ = self._namer.split_pointer(target.pointer, frame)
            self._add_action(state, "terminate", base, assignment.syntax, target)
        self._record_allocation(state, assignment, name)

    def _find_limits(self, assignment: ir.Assign, name: str, value: Form) -> list[Guard]:
        """A minimum is at most each of its operands. A conditional expression may be one, so it protects too."""
        match = None if assignment.is_compound else _MINIMUM.match(str(value))
        operands = self._namer.operands.get(str(value), []) if match else []
        excesses = [Form.from_name(name).add(operand, -1) for operand in operands]
        origin = (
            self._create_origin(assignment.syntax, assignment.target, "clamp", self.machine.frame)
            if match and match[1]
            else None
        )
        return [Guard("<=", excess, origin=origin) for excess in excesses if excess.terms]

    def _find_clamps(self, state: State, name: str, value: Form) -> list[Guard]:
        """In `if (n > 8) n = 8;`, the assignment establishes what the other branch has."""
        clamps = []
        for guard in self._list_recent_outcomes(state):
            if guard.origin and (coefficient := dict(guard.form.terms).get(name)):
                after = guard.form.add(Form.from_name(name), -coefficient).add(value, coefficient)
                if not after.terms and {"<=": after.constant <= 0, "!=": after.constant != 0}.get(guard.kind):
                    clamps.append(replace(guard, origin=replace(guard.origin, role="clamp")))
                    self._profile.guards[guard] = clamps[-1]
        return clamps

    def _list_recent_outcomes(self, state: State) -> list[Guard]:
        """What the latest branches would have established if they had gone the other way."""
        guards: list[Guard] = []
        branch = state.branches
        for _ in range(_MAX_CLAMP_DISTANCE):
            if branch:
                _, frame, comparison, holds, branch = branch
                guards += (
                    self._get_outcome(comparison, frame, holds=not holds)[:1] if type(comparison) is ir.Compare else ()
                )
        return guards

    def _record_allocation(self, state: State, assignment: ir.Assign, name: str) -> None:
        value = strip_conversions(assignment.value)
        if type(value) is ir.Name and not value.variable.name:
            match self._namer.get_outline(self.machine.frame).get_definitions(value):
                case [ir.Call() as call] if is_zeroing_allocator(call):
                    self._add_action(state, "zero", name, call.syntax, assignment.target)
                case [ir.Call() as call] if is_allocator(call):
                    self._profile.fresh.add(name)

    def check_declaration(self, state: State, declaration: ir.Declare) -> None:
        variable = ir.Name(declaration.syntax, declaration.variable.type, declaration.variable)
        if declaration.variable.name and declaration.variable.type.is_aggregate:
            name = self._namer.get_name(variable, self.machine.frame)
            if declaration.fill == "uninitialized":
                self._profile.fresh.add(name)
            else:
                self._add_action(state, "zero", name, declaration.syntax, variable)

    def check_invocation(self, state: State, call: ir.Call, arguments: list[Argument], *, is_inlined: bool) -> None:
        callee, action = self._namer.get_callee(call), classify_call(call)
        self._profile.calls.add(callee)
        self._profile.ignored.update([callee] if call.is_result_ignored else ())
        self._profile.inlined.update([callee] if is_inlined else ())
        summary = self.machine.summaries.get(call.definition) if call.definition else None
        if summary and summary.may_return_zero and call.result and type(call.result.type) is PointerType:
            self._profile.nullable.add(callee)
        if is_logger(call) and not action:
            return
        pointers = [item for _, item in arguments if type(strip_conversions(item)) is not ir.Constant]
        names = [self._namer.split_pointer(item, self.machine.frame)[0] for item in pointers]
        for name, argument in zip(names, pointers, strict=True):
            origin = self._create_origin(call.syntax, argument, "action", self.machine.frame)
            self._add(state, Guard("call", Form.from_name(name), callee, origin))
        if is_scoped_lock(call):
            self._add_action(state, "lock", names[-1], call.syntax, pointers[-1])
        if call.model and call.model.writes and names:
            self._profile.sources.setdefault(names[0], set()).update(names[1:])
        if action and names:
            index = -1 if action == "release" and not call.model else 0  # a context argument comes first
            self._apply_action(state, action, names[index], call, pointers[index])
            if is_inlined:  # its own body says when the object is gone
                state.facts -= {(names[index], DANGLING)}

    def _apply_action(self, state: State, action: Action, name: str, call: ir.Call, argument: ir.Expression) -> None:
        if action == "unlock":
            state.guards -= {Guard("lock", Form.from_name(name))}
            state.facts -= {(name, LOCKED)}
        elif action == "lock":
            state.add_fact(name, LOCKED)
        elif action == "release" and type(argument) is not ir.AddressOf and type(argument.type) is not ArrayType:
            state.facts = frozenset(fact for fact in state.facts if not _is_inside(fact[0], name))
            state.add_fact(name, DANGLING)
        self._add_action(state, action, name, call.syntax, argument)

    def _add_action(self, state: State, action: Action, name: str, syntax: Node, subject: ir.Expression) -> None:
        origin = self._create_origin(syntax, subject, "action", self.machine.frame)
        self._add(state, Guard(action, Form.from_name(name), origin=origin))

    def _create_origin(self, syntax: Node, subject: ir.Expression, role: Role, frame: Frame) -> Origin:
        span, callee = locate_in_root(frame, syntax)
        return Origin(span, quote(frame, syntax), quote(frame, subject.syntax), role, callee)

    def _add(self, state: State, *guards: Guard) -> None:
        state.guards = state.guards.union(guards)
        for guard in guards:
            if guard.origin and (guard, guard.origin.span) not in self._seen:
                self._seen.add((guard, guard.origin.span))
                self._profile.guards.setdefault(guard, guard)
                self._profile.counts[guard] += 1

    def _remove(self, state: State, name: str, *, keeps_inequalities: bool) -> None:
        """A length that is checked and then decremented still counts as checked."""
        state.guards = frozenset(
            guard
            for guard in state.guards
            if not guard.is_relation or name not in guard.form.names or (keeps_inequalities and guard.kind != "==")
        )


def locate_in_root(frame: Frame, syntax: Node) -> tuple[Span, str | None]:
    """The span in the profiled function, and the name of the inlined callee that `syntax` is reached through."""
    callee = None
    while frame.caller and frame.call:
        callee, syntax, frame = frame.call.name.rpartition("::")[2], frame.call.syntax, frame.caller
    return get_span(frame, syntax), callee


def _is_inside(name: object, owner: str) -> bool:
    return isinstance(name, str) and name.startswith((f"{owner}.", f"{owner}["))


def _can_wrap(state: State, operand: ir.Binary, value: Value) -> bool:
    """An unsigned difference that can be negative, or a sum of variables that can exceed its type."""
    if type(operand.type) is not IntegerType:
        return False
    if getattr(value, "wrap", None):
        return True
    if operand.operator == "*" and operand.type.bits >= 64:
        return False  # products of narrower values are widened to avoid it
    minimum, maximum = get_bounds(state, value)
    if operand.operator == "-":
        return not operand.type.is_signed and minimum < 0
    has_constant = ir.Constant in (type(strip_conversions(operand.left)), type(strip_conversions(operand.right)))
    return maximum > operand.type.maximum and (
        operand.operator == "*" or (operand.operator == "+" and not has_constant)
    )
