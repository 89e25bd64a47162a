"""What a call does to its first argument: by its library model, or else by its name."""

import re

from vulnscan.analysis import ir
from vulnscan.analysis.types import IntegerType
from vulnscan.rules.edits.profile import Action
from vulnscan.syntax.parser import get_text

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ACTION_WORDS: dict[Action, frozenset[str]] = {
    "unlock": frozenset({"unlock"}),
    "lock": frozenset({"lock", "rdlock", "wrlock"}),
    "release": frozenset({"free", "kfree", "xfree", "destroy", "close", "release", "unref", "decref", "delete", "put"}),
    "retain": frozenset({"ref", "retain", "incref", "addref", "hold", "acquire", "grab"}),
    "zero": frozenset({"zero", "bzero", "memzero", "init", "clear"}),
}
_CONTAINER_WORDS = frozenset({"put", "delete", "hash"})  # with several arguments, a call changes a collection
_ZEROING_ALLOCATOR = re.compile(r"(?i)calloc|zalloc|alloc_?[0z]|new0|zero")
_ALLOCATOR = re.compile(r"(?i)alloc|new")
_MUTEX = re.compile(r"(?i)mutex|mtx|(?<![bc])lock|mu_$")
_LOGGER = re.compile(r"(?i)log|print|debug|warn|trace|info|err|msg|dbg|puts")


def classify_call(call: ir.Call) -> Action | None:
    if model := call.model:
        if model.locks or model.unlocks:
            return "lock" if model.locks else "unlock"
        if model.fill is not None:
            return "zero"
        return "release" if model.releases and not model.reallocates else None
    words = {word.lower() for word in _WORD.findall(call.name.rpartition("::")[2])}
    action = next((action for action, known in _ACTION_WORDS.items() if words & known), None)
    has_option = any(type(argument.type) is IntegerType for argument in call.arguments[1:])
    is_ambiguous = has_option or (bool(words & _CONTAINER_WORDS) and len(call.arguments) > 1)
    return None if action == "release" and is_ambiguous else action


def is_allocator(call: ir.Call) -> bool:
    return bool(call.model.allocates if call.model else _ALLOCATOR.search(call.name))


def is_zeroing_allocator(call: ir.Call) -> bool:
    return call.model.fresh == "zero" if call.model else bool(_ZEROING_ALLOCATOR.search(call.name))


def is_logger(call: ir.Call) -> bool:
    return bool(call.model.format and not call.model.writes if call.model else _LOGGER.search(call.name))


def is_scoped_lock(call: ir.Call) -> bool:
    """As in `std::lock_guard<std::mutex> guard(mutex_);`."""
    is_constructor = call.name == "<constructor>" and len(call.arguments) == 2
    return is_constructor and bool(_MUTEX.search(get_text(call.arguments[1].syntax)))
