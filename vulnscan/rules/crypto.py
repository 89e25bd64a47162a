"""weak-crypto."""

import re

from tree_sitter import Node

from vulnscan.analysis import ir
from vulnscan.analysis.events import Argument, BoundCall, Checker
from vulnscan.analysis.state import State
from vulnscan.analysis.values import (
    Symbol,
    Value,
    get_symbols,
)
from vulnscan.rules.evidence import get_call_name

_RULE = ("weak-crypto", 327)
_SECRET_NAME = re.compile(
    r"(?i)(?<![a-z])(?:key|iv|pin|otp)(?![a-z])|token|nonce|salt|passw|secret|session_?id|reset_?code"
)


class CryptoChecker(Checker):
    def check_call(self, state: State, call: BoundCall) -> None:
        if call.model.weak:
            self._report_weak(state, call.call.syntax, get_call_name(call), call.model.weak)

    def check_opaque_call(self, state: State, call: ir.Call, arguments: list[Argument]) -> None:
        weak_constants = self.machine.frame.definition.resolver.library.weak_constants
        for _, expression in arguments:
            if type(expression) is ir.Opaque and expression.name in weak_constants:
                self._report_weak(state, call.syntax, f"`{expression.name}`", weak_constants[expression.name])

    def check_assignment(self, state: State, assignment: ir.Assign, location: Symbol | None, value: Value) -> None:
        random = next((symbol for symbol in get_symbols(value) if symbol.is_predictable), None)
        if random is None:
            return
        name = self.reporter.quote(assignment.target.syntax)
        if _SECRET_NAME.search(name) or (location and _SECRET_NAME.search(self.machine.frame.definition.name)):
            message = f"{name} is derived from a predictable random number generator"
            self.reporter.report(*_RULE, state, assignment.syntax, message, subject=random, steps=[random.origin])

    def _report_weak(self, state: State, site: Node, name: str, reason: str) -> None:
        step = self.machine.create_step(site, "")
        self.reporter.report(*_RULE, state, site, f"{name} is weak: {reason}", subject=step, cause=reason)
