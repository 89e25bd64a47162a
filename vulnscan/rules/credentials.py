"""hardcoded-credential."""

import re

from tree_sitter import Node

from vulnscan.analysis import ir
from vulnscan.analysis.events import Argument, BoundCall, Checker
from vulnscan.analysis.execution.strings import get_constant_text
from vulnscan.analysis.state import State
from vulnscan.analysis.values import Symbol, Value
from vulnscan.rules.evidence import get_call_name

_CREDENTIAL_NAME = re.compile(
    r"(?i)(?:passw(?:or)?d|passphrase|passcode|(?<![a-z])pw|pwd|(?:db|admin|root|user|master)_?pass"
    r"|secret|credential|(?<![a-z])pin"
    r"|(?:api|access|auth|secret|private|master|license|signing|encryption|aes|hmac)_?(?:key|token))"
    r"s?_?(?:\.c_str\(\))?`$"
)
_NOT_A_CREDENTIAL = re.compile(r"(?i)[\s%/]|^[-*.x?]*$|^(?:passw(?:or)?d|secret|none|null|token|pin)?:?$")
_AUTHENTICATION_NAME = re.compile(r"(?i)passw|authenticat|login|credential|unlock|is_?admin")
_PASSWORD_TEXT = re.compile(r"(?=.*[A-Za-z])(?=.*[\d!@#])[^\s/-]{7,}")
_CONNECTION_PASSWORD = re.compile(r"(?i)\b(?:password|pwd)=[^\s;%]|://\w+:[^\s@%/]+@")
_SINK_NOUNS = {"credential": "password", "key": "key"}


class CredentialChecker(Checker):
    def check_call(self, state: State, call: BoundCall) -> None:
        self._check_sinks(state, call)
        if call.model.compares:
            first, second = (call.named[name] for name in call.model.compares)
            self._check_compared(state, first, second.expression.syntax)
            self._check_compared(state, second, first.expression.syntax)
        self._check_copies(state, call)
        for argument in call.arguments if call.model.opens else ():
            if _CONNECTION_PASSWORD.search(_get_text(state, argument) or ""):
                self._report_credential(state, argument, f"gives {get_call_name(call)} a password")

    def check_opaque_call(self, state: State, call: ir.Call, arguments: list[Argument]) -> None:
        for argument in arguments:
            value, expression = argument
            # The name of a setting is passed in the same way, but has no digits or symbols.
            is_password = type(value) is Symbol and value.text and _PASSWORD_TEXT.fullmatch(value.text)
            if is_password and self._is_credential(state, argument, expression.syntax):
                self._report_credential(state, argument, f"is passed to `{call.name}`")

    def check_assignment(self, state: State, assignment: ir.Assign, location: Symbol | None, value: Value) -> None:
        if type(value) is Symbol and value.text is not None:
            self._check_stored(state, Argument(value, assignment.value), assignment.target.syntax)

    def _check_sinks(self, state: State, call: BoundCall) -> None:
        for name, sink in call.model.sinks.items():
            for argument in call.get_arguments(name) if sink in _SINK_NOUNS else ():
                if get_constant_text(state, argument.value):
                    use = f"is passed to {get_call_name(call)} as a {_SINK_NOUNS[sink]}"
                    self._report_credential(state, argument, use)

    def _check_compared(self, state: State, literal: Argument, other: Node) -> None:
        value, expression = literal
        if self._is_credential(state, literal, expression.syntax, other) or self._authenticates(state, value):
            self._report_credential(state, literal, f"is compared with {self.reporter.quote(other)}")

    def _check_copies(self, state: State, call: BoundCall) -> None:
        for destination, sources in call.model.flows.items():
            if destination in call.named and len(sources) == 1 and sources[0] in call.named:
                source, target = call.named[sources[0]], call.named[destination].expression.syntax
                if target != source.expression.syntax:
                    self._check_stored(state, source, target)

    def _check_stored(self, state: State, source: Argument, target: Node) -> None:
        if self._is_credential(state, source, target):
            self._report_credential(state, source, f"is stored in {self.reporter.quote(target)}")

    def _is_credential(self, state: State, argument: Argument, *names: Node) -> bool:
        text = _get_text(state, argument)
        if text is None or _NOT_A_CREDENTIAL.search(text):
            return False
        quoted = (self.reporter.quote(name) for name in names)
        return any(
            _CREDENTIAL_NAME.search(name) and text.lower().strip("_-") not in name.lower()
            for name in quoted
            if '"' not in name
        )

    def _authenticates(self, state: State, value: Value) -> bool:
        text = get_constant_text(state, value) or ""
        return bool(_AUTHENTICATION_NAME.search(self.machine.frame.definition.name) and _PASSWORD_TEXT.fullmatch(text))

    def _report_credential(self, state: State, literal: Argument, use: str) -> None:
        """The message must not repeat the secret."""
        origin = literal.value.origin if type(literal.value) is Symbol else None
        message = f"a hardcoded constant {use}"
        self.reporter.report(
            "hardcoded-credential",
            798,
            state,
            literal.expression.syntax,
            message,
            subject=self.machine.create_step(literal.expression.syntax, ""),
            steps=[origin],
            cause=_get_text(state, literal),
        )


def _get_text(state: State, argument: Argument) -> str | None:
    """The constant text of `argument`, or the initializer of the global array that it names."""
    expression = argument.expression
    while type(expression) is ir.AddressOf or type(expression) is ir.Convert:
        expression = expression.operand
    initial_text = expression.variable.initial_text if type(expression) is ir.Name else None
    return get_constant_text(state, argument.value) or initial_text
