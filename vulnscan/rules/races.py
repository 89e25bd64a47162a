"""file-race."""

from vulnscan.analysis.events import Argument, BoundCall, Checker
from vulnscan.analysis.execution.strings import get_constant_text
from vulnscan.analysis.state import State
from vulnscan.analysis.values import Symbol, Value
from vulnscan.rules.evidence import find_earliest_step, get_call_name

_RULE = ("file-race", 367)
_CHECKED_PATH = "checked path"


class RaceChecker(Checker):
    def check_call(self, state: State, call: BoundCall) -> None:
        model, site = call.model, call.call.syntax
        if model.racy:
            message = f"{get_call_name(call)} has a race condition: {model.racy}"
            step = self.machine.create_step(site, "")
            self.reporter.report(*_RULE, state, site, message, subject=step, cause=model.racy)
        if model.checks_path and not call.call.is_result_ignored:
            step = self.machine.create_step(site, f"{get_call_name(call)} checks the path")
            state.add_fact((_CHECKED_PATH, self._identify_path(state, call.named[model.checks_path].value)), step)
        if model.uses_path and state.facts and not self.machine.is_in_macro(site):
            self._check_race(state, call, call.named[model.uses_path])

    def _identify_path(self, state: State, path: Value) -> object:
        """Two `c_str()` calls give different pointers into one string."""
        if (text := get_constant_text(state, path)) is not None or type(path) is not Symbol:
            return text or path
        return path.owner or path, self.machine.stores.count(path.owner or path)

    def _check_race(self, state: State, call: BoundCall, path: Argument) -> None:
        site = call.call.syntax
        check = find_earliest_step(state, (_CHECKED_PATH, self._identify_path(state, path.value)))
        if not check or any(flag in self.reporter.quote(site) for flag in ("O_EXCL", "O_NOFOLLOW")):
            return
        name, where = self.reporter.quote(path.expression.syntax), self.reporter.describe_step(check)
        message = f"{name} can be replaced between the check at {where} and {get_call_name(call)}"
        self.reporter.report(*_RULE, state, site, message, subject=check, steps=[check], cause=check.syntax)
