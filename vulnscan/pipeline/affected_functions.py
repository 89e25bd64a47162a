"""The unedited functions whose behavior a change can alter, through a declaration or a callee."""

import re
from collections.abc import Iterable, Iterator
from functools import cache

from vulnscan.pipeline.changes import Changes
from vulnscan.rules.edits.alignment import IDENTIFIER
from vulnscan.rules.flaws import FlawFinder
from vulnscan.syntax.declaration_changes import find_dependent_names
from vulnscan.syntax.pairing import FunctionVersion
from vulnscan.syntax.split import split_text

_MAX_DECLARATION_DISTANCE = 3
_CALLED_NAME = re.compile(r"(\w++)\s*+[(<]")


class FunctionUsers:
    """Searches the files of a change."""

    def __init__(self, changes: Changes) -> None:
        self._files = changes.files
        self.get_identifiers = cache(lambda function: frozenset(IDENTIFIER.findall(function.code)))

    def find(self, names: set[str]) -> Iterator[FunctionVersion]:
        """The functions that mention any of `names`."""
        for file in self._files:
            if any(name in file.text for name in names):
                users = (
                    function for function in file.functions if not names.isdisjoint(self.get_identifiers(function))
                )
                yield from (FunctionVersion(function, file, file.path) for function in users)

    def find_callers(self, names: set[str]) -> Iterator[FunctionVersion]:
        """Without the functions that only take the address of one of `names`."""
        return (user for user in self.find(names) if not names.isdisjoint(_CALLED_NAME.findall(user.function.code)))


def add_dependent_names(names: set[str], paths: Iterable[str], finder: FlawFinder) -> set[str]:
    """Adds the macros, fields and types that are declared with the help of `names`, in any file that `paths` see."""
    texts = {path: text for includer in (paths if names else ()) for path, text in finder.read_visible_files(includer)}
    names, added = set(names), names
    for _ in range(_MAX_DECLARATION_DISTANCE):
        files = [split_text(path, text) for path, text in texts.items() if any(name in text for name in added)]
        added = {name for file in files for name in find_dependent_names(file, added)} - names
        names |= added
    return names
