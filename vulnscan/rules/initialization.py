"""uninitialized-read, and unchecked-result for a result that is ignored."""

from tree_sitter import Node

from vulnscan.analysis.events import Argument, BoundCall, Checker
from vulnscan.analysis.execution.memory import get_content
from vulnscan.analysis.state import State
from vulnscan.analysis.values import Step, Symbol, split_pointer
from vulnscan.rules.evidence import get_call_name


class InitializationChecker(Checker):
    def check_uninitialized(self, state: State, value: Symbol, syntax: Node) -> None:
        name = self.reporter.quote(syntax)
        if value.is_uninitialized:
            self.reporter.report(
                "uninitialized-read",
                457,
                state,
                syntax,
                f"{name} is read before it has a value",
                subject=value,
                steps=[value.origin],
                is_definite=not self.machine.is_correlated(state, value),
                cause=value,
            )
        elif value.unchecked:
            self._report_unchecked(state, value.unchecked, name, syntax)

    def _report_unchecked(self, state: State, call: Step, name: str, use: Node) -> None:
        where = self.reporter.describe_step(self.machine.create_step(use, ""))
        message = f"{call.message}, so {name} may be uninitialized at {where}"
        self.reporter.report("unchecked-result", 252, state, call, message, subject=call)

    def check_string(self, state: State, argument: Argument, call: BoundCall) -> None:
        region, offset = split_pointer(argument.value)
        if region is None or not region.is_private:
            return
        content, name = get_content(state, region), self.reporter.quote(argument.expression.syntax)
        if type(content.fill) is Symbol and not content.is_partial and offset == 0 and region.view is None:
            message = f"{get_call_name(call)} reads the string {name} before anything is written to it"
            self.reporter.report(
                "uninitialized-read",
                457,
                state,
                call.call.syntax,
                message,
                subject=content.fill,
                steps=[content.fill.origin],
                is_definite=not self.machine.is_correlated(state, content.fill),
            )
            state.set_content(region, content._replace(fill=None))
        elif content.unchecked:
            self._report_unchecked(state, content.unchecked, name, call.call.syntax)

    def check_call(self, state: State, call: BoundCall) -> None:
        if call.model.must_check and call.call.is_result_ignored:
            message = f"the result of {get_call_name(call)} is ignored, so a failure of the call is not detected"
            self.reporter.report(
                "unchecked-result",
                252,
                state,
                call.call.syntax,
                message,
                subject=self.machine.create_step(call.call.syntax, ""),
            )
