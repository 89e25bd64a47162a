"""lock-imbalance."""

import re

from vulnscan.analysis import ir
from vulnscan.analysis.events import BoundCall, Checker
from vulnscan.analysis.execution.machine import Machine
from vulnscan.analysis.state import Lock, State
from vulnscan.analysis.values import Value
from vulnscan.rules.evidence import is_last_statement

_RULE = ("lock-imbalance", 667)
# Such a function is meant to return with the lock held.
_LOCKING_NAME = re.compile(
    r"(?i)(?<![bc])lock|acquire$|begin|enter|start|prepare|_get$|hold|freeze|pause|suspend|guard"
)
_SHARED_LOCK = re.compile(r"rdlock|rwlock_unlock|(?<![a-z])read(?![a-z])|(?i:shared)")


class LockChecker(Checker):
    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self._unlocked: set[object] = set()
        self._exits: list[tuple[ir.Jump, State]] = []

    def check_exit(self, state: State, jump: ir.Jump, result: Value | None) -> None:
        if state.locks:
            self._exits.append((jump, state))

    def check_lock(self, state: State, lock: object, call: BoundCall, *, is_acquired: bool) -> None:
        earlier = state.locks.get(lock)
        if not is_acquired:
            self._unlocked.add(lock)
        if earlier is None or earlier.is_held != is_acquired or _is_repeatable(call):
            return
        name = self.reporter.quote(call.arguments[0].expression.syntax)
        problem = "is locked again while it is still held from" if is_acquired else "is unlocked again, after"
        message = f"{name} {problem} {self.reporter.describe_step(earlier.step)}"
        self.reporter.report(*_RULE, state, call.call.syntax, message, subject=earlier.step, steps=[earlier.step])

    def finish(self) -> None:
        released = {key for _, state in self._exits for key, lock in state.locks.items() if not lock.is_held}
        for jump, state in self._exits:
            for key, lock in state.locks.items():
                if not lock.is_held or lock.was_released:
                    continue
                is_intended = self._is_handed_to_caller(jump) if key in released else self._is_lock_wrapper(key)
                if not is_intended:
                    self._report_held_lock(state, jump, lock)

    def _is_lock_wrapper(self, key: object) -> bool:
        frame = self.machine.frame
        if _LOCKING_NAME.search(frame.definition.name.rpartition("::")[2]):
            return True
        return key not in self._unlocked and bool(frame.definition.caller_count or frame.body.size <= 4)

    def _is_handed_to_caller(self, jump: ir.Jump) -> bool:
        """A function that holds the lock at its end, and releases it on its early returns, hands it to its caller."""
        return self._is_last_statement(jump) and all(
            any(lock.is_held for lock in state.locks.values())
            for other, state in self._exits
            if self._is_last_statement(other)
        )

    def _is_last_statement(self, jump: ir.Jump) -> bool:
        return is_last_statement(jump, self.machine.frame.body.syntax)

    def _report_held_lock(self, state: State, jump: ir.Jump, lock: Lock) -> None:
        how = "an exception leaves the function" if jump.target == ir.THROW else "the function returns"
        message = f"the lock taken at {self.reporter.describe_step(lock.step)} is still held when {how}"
        site = lock.step if self._is_last_statement(jump) and not lock.step.frame.depth else jump.syntax
        self.reporter.report(*_RULE, state, site, message, subject=lock.step, steps=[lock.step])


def _is_repeatable(call: BoundCall) -> bool:
    """A try-lock fails without blocking, and a read lock is shared."""
    return call.model.success is not None or bool(_SHARED_LOCK.search(call.call.name))
