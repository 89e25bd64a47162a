"""A protection that an operation had before an edit and lacks after it."""

from dataclasses import dataclass
from typing import Literal, get_args

from vulnscan.rules.edits.facts import CERTAIN
from vulnscan.rules.edits.profile import ACCESSES, SIZED_USES, Origin, Role, Use, UseKind
from vulnscan.sources.selection import is_test_path

type LossKind = Literal[
    "null-check", "upper-bound", "lower-bound", "zero-check", "equality", "result-check", "condition", "overflow-check",
    "lock", "unlock", "release", "retain", "zero", "assign", "terminate", "reset", "call",
    "non-null", "in-bounds", "sign", "size-limit", "literal-format", "allocation-size", "clamp",
    "liveness", "width", "null-result", "buffer-size", "leak",
]  # fmt: skip
# `raised`: a constant limit grows. `swapped`: another variable is the limit. `changed`: no guard is to blame.
# `missing`: the use is new.
# `bypassed`: the check is still made, but a path that fails it reaches the use. `moved`: it is made too late.
# `implied`: every caller provides it. `relocated`: the change adds it to another function.
type Status = Literal[
    "removed", "weakened", "raised", "off-by-one", "swapped", "wraps", "asserted", "moved", "bypassed", "replaced",
    "changed", "missing", "implied", "relocated",
]  # fmt: skip
# How the guard's subject is related to the use: as an operand, through other values, or only by preceding it.
type Link = Literal["direct", "derived", "following", "none"]


@dataclass(frozen=True, slots=True)
class Loss:
    kind: LossKind
    status: Status
    link: Link
    use: Use  # in the new version
    origin: Origin | None  # in the old version
    is_copy: bool = False  # the use is new, and its like were protected
    was_proven: bool = False  # the guard proved the use to be in bounds
    is_in_rewrite: bool = False
    keeps_guarded_code: bool = False  # every operation that it preceded is still there
    is_sole_change: bool = False  # the change adds next to nothing, so nothing can stand in for it

    @property
    def fact(self) -> str:
        """The form in which a probe reads it."""
        role = self.origin.role if self.origin else "proof"
        is_inlined = bool(self.origin and self.origin.callee)
        flags = [
            *["copy"] * self.is_copy,
            *["proven"] * self.was_proven,
            *["rewrite"] * self.is_in_rewrite,
            *["inlined"] * is_inlined,
            *[CERTAIN] * self.is_certain,
        ]
        return " ".join([self.kind, self.status, self.link, f"use={self.use.kind}", f"role={role}", *flags])

    @property
    def is_explanatory(self) -> bool:
        """Whether it is concrete enough to be the message of a finding."""
        is_vague = (
            self.kind in ("call", "condition", "assign") or self.status in ("implied", "relocated") or self.is_copy
        )
        return not is_vague

    @property
    def is_avoidable_by_callers(self) -> bool:
        if self.kind == "result-check":
            return False
        return self.origin.is_about_arguments if self.origin else self.kind in ("in-bounds", "sign", "clamp")

    @property
    def is_certain(self) -> bool:
        """Whether it is reported whatever a probe says."""
        is_inside_callee = bool(self.use.callee and self.origin and self.origin.callee)
        is_new_test_code = self.status == "missing" and is_test_path(self.use.span.path)
        return (self.is_harmful or self._is_plain_deletion) and not (
            self.is_in_rewrite or is_inside_callee or is_new_test_code
        )

    @property
    def is_harmful(self) -> bool:
        if self.is_copy or self.status in ("replaced", "implied", "relocated"):
            return False
        is_null_check = self.kind == "null-check" and self.status == "removed" and self.use.kind == "dereference"
        is_entered = self.origin and self.origin.role == "enter" and not is_null_check
        if (self.kind, self.status) in _BENIGN_CHANGES or is_entered:
            return False
        if (self.kind == "condition" or self.status == "swapped") and not self._is_rejection:
            return False
        if self.was_proven or (self.status == "wraps" and self.link != "none"):
            return True
        if self.status == "raised" or (self.status == "off-by-one" and self.use.kind == "loop"):
            return False  # the buffer may have grown too, or the loop may still end in time
        return self._is_validation or (self.link == "direct" and self.use.kind in _CERTAIN_USES.get(self.kind, ()))

    @property
    def _is_plain_deletion(self) -> bool:
        """It is harmful even if the analysis cannot tell which operation needed it."""
        if not (self.is_sole_change and self.keeps_guarded_code and self.status == "removed") or self.is_copy:
            return False
        if self.kind == "release" and self.link != "direct":
            return False  # the usual fix of a double free
        return (
            self.origin is not None
            and not self.origin.callee
            and self.origin.role in _PROTECTIVE_ROLES.get(self.kind, ())
        )

    @property
    def is_direct_validation(self) -> bool:
        """A rejection is gone, and its very operand is still used. Code added elsewhere seldom replaces it."""
        return self._is_validation and self.link == "direct"

    @property
    def _is_rejection(self) -> bool:
        return self.origin is not None and self.origin.role == "reject" and not self.origin.callee

    @property
    def _is_validation(self) -> bool:
        """A check that rejected bad values is simply gone, and the values are still used or stored."""
        is_check = self.kind in ("null-check", "upper-bound", "lower-bound", "overflow-check", "result-check")
        return (
            self._is_rejection
            and is_check
            and self.status in ("removed", "weakened", "off-by-one")
            and self.link in ("direct", "derived")
        )


_BENIGN_CHANGES = (("zero", "moved"), ("release", "moved"), ("terminate", "bypassed"))
_PROTECTIVE_ROLES: dict[LossKind, tuple[Role, ...]] = {
    **dict.fromkeys(("null-check", "zero-check", "lower-bound", "overflow-check"), ("reject",)),
    **dict.fromkeys(("release", "terminate", "lock", "retain"), ("action",)),
    "upper-bound": ("reject", "enclose", "select"),
}
_ANY_USE = get_args(UseKind.__value__)
_CERTAIN_USES: dict[LossKind, tuple[str, ...]] = {
    "null-check": ("dereference",),
    "upper-bound": SIZED_USES,
    "lower-bound": (*SIZED_USES, "divisor"),
    "overflow-check": (*SIZED_USES, "arithmetic", "store"),
    "equality": ("read", "write"),
    "condition": ("index",),
    "zero-check": ("divisor", "index"),
    "leak": ("exit",),
    "clamp": ACCESSES,
    "release": ("release", "store"),
    "lock": ("store", "write"),
    "retain": ("store",),
    "buffer-size": ("write", "index", "argument"),
    **dict.fromkeys(("unlock", "reset", "terminate", "zero", "assign", "liveness"), _ANY_USE),
    **dict.fromkeys(("in-bounds", "sign", "width", "size-limit", "literal-format", "allocation-size"), _ANY_USE),
}
