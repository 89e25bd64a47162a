"""Analyzes functions bottom-up along the call graph, so that every callee has a summary first."""

from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace

from vulnscan.analysis import ir
from vulnscan.analysis.events import Checker
from vulnscan.analysis.execution.inlining import MAX_INLINED_STEPS
from vulnscan.analysis.execution.interpreter import interpret_function, run_machine
from vulnscan.analysis.execution.machine import Machine
from vulnscan.analysis.lowering.functions import lower_function
from vulnscan.analysis.resolver import FunctionDefinition
from vulnscan.analysis.summary import Summary
from vulnscan.analysis.values import Frame
from vulnscan.syntax.source_map import MappedSource

_MAX_OBSERVED_CALLEE_STEPS = 600
# Larger functions of other files are unknown, which bounds what one file makes the analysis read.
_MAX_FOREIGN_CHARACTERS = 700
# The characters of a callee, by its distance in calls: in the same file, and in another.
_SHALLOW_LIMITS = (1500, 500, 200)
_SHALLOW_FOREIGN_LIMITS = (_MAX_FOREIGN_CHARACTERS, 200, 0, 0)


@dataclass(slots=True, eq=False)
class _Visit:
    definition: FunctionDefinition
    code: tuple[ir.FunctionBody, MappedSource]
    callees: Iterator[FunctionDefinition]
    index: int
    low_link: int


class Analyzer:
    """Unless it is shallow, a summary does not depend on which function was asked for first."""

    def __init__(self, checker_types: Sequence[type[Checker]], *, is_shallow: bool = False) -> None:
        """With `is_shallow`, large and distant callees stay unknown, so that one function is quick to analyze."""
        self._checker_types, self._is_shallow = checker_types, is_shallow
        self._summaries: dict[FunctionDefinition, Summary] = {}
        self._distant: set[FunctionDefinition] = set()  # summarized only as the callees of a shallow analysis
        self._callers: defaultdict[FunctionDefinition, set[FunctionDefinition]] = defaultdict(set)

    def add_checker(self, checker_type: type[Checker]) -> None:
        self._checker_types = (*self._checker_types, checker_type)

    def copy_without(self, is_stale: Callable[[FunctionDefinition], bool]) -> "Analyzer":
        """A copy that lacks the summaries of the stale functions, and of all that lead to them."""
        pending = list(filter(is_stale, {*self._summaries, *self._callers}))
        stale = set(pending)
        while pending:
            callers = self._callers.get(pending.pop(), set()) - stale
            stale |= callers
            pending += callers
        analyzer = copy(self)
        analyzer._summaries = {key: summary for key, summary in self._summaries.items() if key not in stale}
        analyzer._callers = defaultdict(set, {key: self._callers[key] - stale for key in self._callers.keys() - stale})
        return analyzer

    def get_summary(self, definition: FunctionDefinition) -> Summary:
        if definition in self._distant:
            # So that both versions of a function are analyzed to the same depth, whatever called them first.
            self._distant.remove(definition)
            self._summaries.pop(definition, None)
        return self._summarize_from(definition, 0)

    def _summarize_from(self, definition: FunctionDefinition, distance: int) -> Summary:
        if definition not in self._summaries:
            for component in self._find_components(definition, distance):
                members = frozenset(visit.definition for visit in component)
                self._summaries |= {visit.definition: self._analyze(visit, members) for visit in component}
        return self._summaries[definition]

    def observe(
        self,
        definition: FunctionDefinition,
        checker_types: Sequence[Callable[[Machine], Checker]],
        inlined_names: frozenset[str],
    ) -> None:
        """Interprets `definition` again for other checkers, with the callees of `inlined_names` inlined."""
        body, source = self._get_code(definition)
        for call in body.calls:
            if call.definition and call.definition is not definition and _is_near(call.definition, 1):
                self._summarize_from(call.definition, 1)
        inlined = {
            callee: replace(self._summaries[callee], code=self._get_code(callee))
            for call in body.calls
            if (callee := call.definition) and call.name.rpartition("::")[2] in inlined_names
            if 0 < self.get_summary(callee).step_count <= _MAX_OBSERVED_CALLEE_STEPS
        }
        frame, summaries = Frame(definition, body, source, 0), ChainMap(inlined, self._summaries)
        run_machine(
            Machine(
                frame,
                summaries,
                frozenset([definition]),
                checker_types,
                inlined_names=inlined_names,
            )
        )

    def _get_code(self, definition: FunctionDefinition) -> tuple[ir.FunctionBody, MappedSource]:
        summary = None if definition in self._distant else self._summaries.get(definition)
        return (summary and summary.code) or _lower(definition, 0)

    def _find_components(self, root: FunctionDefinition, distance: int) -> Iterator[list[_Visit]]:
        """The strongly connected components that have no summaries yet, callees first (Tarjan's algorithm)."""
        visits: dict[FunctionDefinition, _Visit] = {}
        path: list[_Visit] = []
        unassigned: list[_Visit] = []

        def enter(definition: FunctionDefinition) -> None:
            depth = distance + len(path) if self._is_shallow else 0
            self._distant.update([definition] if depth else ())
            try:
                body, source = _lower(definition, depth)
            except Exception as error:
                self._summaries[definition] = _summarize_failure(error)
                return
            callees = iter([call.definition for call in body.calls if call.definition])
            visits[definition] = _Visit(definition, (body, source), callees, len(visits), len(visits))
            path.append(visits[definition])
            unassigned.append(visits[definition])

        enter(root)
        while path:
            visit = path[-1]
            callee = next(visit.callees, None)
            if callee is not None:
                self._callers[callee].add(visit.definition)
            if callee is None:
                path.pop()
                if path:
                    path[-1].low_link = min(path[-1].low_link, visit.low_link)
                if visit.low_link == visit.index:
                    start = unassigned.index(visit)
                    yield unassigned[start:]
                    del unassigned[start:]
            elif callee not in self._summaries:
                if callee in visits:
                    visit.low_link = min(visit.low_link, visits[callee].index)
                elif not self._is_shallow or _is_near(callee, distance + len(path)):
                    enter(callee)

    def _analyze(self, visit: _Visit, component: frozenset[FunctionDefinition]) -> Summary:
        body, source = visit.code
        try:
            summary, *nested = (
                interpret_function(
                    Frame(visit.definition, part, source, 0),
                    self._summaries,
                    component,
                    self._checker_types,
                )
                for part in (body, *body.lambdas)
            )
        except Exception as error:
            return _summarize_failure(error)
        for part in nested:
            summary.candidates += part.candidates
            summary.incomplete_reason = summary.incomplete_reason or part.incomplete_reason
        is_recursive = any(call.definition in component for call in body.calls)
        if summary.step_count <= MAX_INLINED_STEPS and not (is_recursive or summary.incomplete_reason):
            summary.code = visit.code
        return summary


def _is_near(callee: FunctionDefinition, distance: int) -> bool:
    return distance <= len(_SHALLOW_LIMITS) and callee.character_count <= _SHALLOW_LIMITS[distance - 1]


def _lower(definition: FunctionDefinition, distance: int) -> tuple[ir.FunctionBody, MappedSource]:
    node, source = definition.parse()
    return lower_function(definition, node, _SHALLOW_FOREIGN_LIMITS[distance]), source


def _summarize_failure(error: Exception) -> Summary:
    """A failure in one function must not end the scan."""
    reason = (
        "it is nested too deeply"
        if isinstance(error, RecursionError)
        else f"internal error, please report it: {error!r}"
    )
    return Summary(incomplete_reason=reason)
