"""format-string, command-injection, sql-injection and path-traversal."""

from itertools import pairwise

from vulnscan.analysis.events import Argument, BoundCall, Checker
from vulnscan.analysis.execution.strings import get_constant_text, get_taints, is_validated
from vulnscan.analysis.library.model import VARIADIC
from vulnscan.analysis.state import State
from vulnscan.analysis.values import Symbol, Taint, split_pointer
from vulnscan.rules.evidence import get_call_name, get_taint_steps

_SINKS = {
    "format": ("format-string", 134, "is the format of {call}, and holds {source}"),
    "command": ("command-injection", 78, "is run by {call}, and holds {source}"),
    "sql": ("sql-injection", 89, "is run as SQL by {call}, and holds {source}"),
    "path": ("path-traversal", 22, "is a path for {call}, and holds {source}, which is not checked for `..`"),
}


class InjectionChecker(Checker):
    def check_call(self, state: State, call: BoundCall) -> None:
        model = call.model
        if pattern := model.format or model.scan_format:
            self._check_sink(state, call, call.named[pattern], "format")
        for name, sink in model.sinks.items():
            for argument in call.get_arguments(name) if sink in _SINKS else ():
                self._check_sink(state, call, argument, sink)

        if "command" in model.sinks.values() and VARIADIC in model.parameters:
            for option, script in pairwise(_list_shell_arguments(state, call.get_arguments(VARIADIC))):
                if get_constant_text(state, option.value) in ("-c", "/c"):
                    self._check_sink(state, call, script, "command", is_script=True)

    def _check_sink(
        self, state: State, call: BoundCall, argument: Argument, sink: str, *, is_script: bool = False
    ) -> None:
        for taint in get_taints(state, argument.value):
            if is_validated(state, taint, sink):
                continue
            rule, cwe, template = _SINKS[sink]
            problem = template.format(call=get_call_name(call), source=self._describe_source(taint))
            message = f"{self.reporter.quote(argument.expression.syntax)} {problem}"
            region, _ = split_pointer(argument.value)
            self.reporter.report(
                rule,
                cwe,
                state,
                call.call.syntax,
                message,
                subject=taint.source,
                owner=region,
                steps=get_taint_steps(taint),
                is_definite=_is_exploitable(call, taint, sink) and (is_script or not _is_launcher(call, taint, sink)),
            )

    def _describe_source(self, taint: Taint) -> str:
        if taint.is_external:
            return f"input from {self.reporter.describe_step(taint.source)}"
        return "text from the caller"


def _is_exploitable(call: BoundCall, taint: Taint, sink: str) -> bool:
    """Whether the code mixes the input into text of its own, rather than doing what its caller or user asks."""
    if sink == "format":
        return taint.is_external or (VARIADIC in call.model.parameters and not call.get_arguments(VARIADIC))
    if sink == "path":
        return taint.kind == "network" or (taint.is_embedded and taint.is_external)
    if not taint.is_external:
        return taint.is_quoted if sink == "sql" else taint.is_embedded
    return True


def _is_launcher(call: BoundCall, taint: Taint, sink: str) -> bool:
    """Running the program that the user names, without a shell, is what a launcher is for."""
    return (
        sink == "command"
        and VARIADIC in call.model.parameters
        and taint.kind == "environment"
        and not taint.is_embedded
    )


def _list_shell_arguments(state: State, arguments: list[Argument]) -> list[Argument]:
    """The arguments of `execl`, or the elements of the vector of `execv`."""
    vector = arguments[0].value if arguments else None
    if type(vector) is Symbol and vector.is_private and vector.children:
        return [Argument(state.memory.get(cell, 0), arguments[0].expression) for cell in vector.children.values()]
    return arguments
