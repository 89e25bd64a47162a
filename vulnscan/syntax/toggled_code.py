"""Rewrites an edit that disables or enables lines with `#if` as the deletion or addition that it amounts to."""

from vulnscan.syntax.edits import compute_hunks
from vulnscan.syntax.macros import Macro
from vulnscan.syntax.pairing import FunctionVersion
from vulnscan.syntax.preprocessor import PreprocessedFile

_RELEASE_MACROS = {"NDEBUG": Macro("NDEBUG", None, "1")}
_CONDITIONAL_PREFIXES = ("if", "el", "endif")


def remove_toggled_code(before: FunctionVersion, after: FunctionVersion) -> tuple[FunctionVersion, FunctionVersion]:
    """Blanks each line on the side where it is inactive, if it is active on the other. Line numbers are kept."""
    if "#" not in before.function.code and "#" not in after.function.code:
        return before, after
    old, new = _Side(before), _Side(after)
    hunks = compute_hunks(old.stripped_text, new.stripped_text)
    removed = {index for hunk in hunks for index in hunk.removed}
    added = {index for hunk in hunks for index in hunk.added}
    enabled, disabled = set(), set()
    for old_index, new_index in zip(old.list_other_indices(removed), new.list_other_indices(added), strict=True):
        if old_index in old.inactive and new_index not in new.inactive:
            enabled.add(old_index)
        elif new_index in new.inactive and old_index not in old.inactive:
            disabled.add(new_index)
    if not enabled and not disabled:
        return before, after
    return old.blank_lines(enabled | old.conditionals), new.blank_lines(disabled | new.conditionals)


class _Side:
    def __init__(self, version: FunctionVersion) -> None:
        self._version, code = version, version.function.code
        self._lines = code.split("\n")
        self.stripped_text = "\n".join(map(str.strip, self._lines))
        self.inactive: set[int] = set()  # indices of the lines that a release build leaves out
        self.conditionals: set[int] = set()  # indices of the lines of `#if`, `#else` and the like
        line, position, was_active = 0, 0, True
        for directive, is_active in PreprocessedFile(code).iterate_directives(_RELEASE_MACROS):
            first = line + code.count("\n", position, directive.start)
            self.inactive.update(() if was_active else range(line + 1, first))
            line, position, was_active = (
                first + code.count("\n", directive.start, directive.end),
                directive.end,
                is_active,
            )
            if directive.name.startswith(_CONDITIONAL_PREFIXES):
                self.conditionals.update(range(first, line + 1))

    def list_other_indices(self, indices: set[int]) -> list[int]:
        return [index for index in range(len(self._lines)) if index not in indices]

    def blank_lines(self, indices: set[int]) -> FunctionVersion:
        code = "\n".join("" if index in indices else line for index, line in enumerate(self._lines))
        return self._version.replace_code(code)
