"""The macros that one file can see: its own, and those of everything that it includes."""

from collections import Counter
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from vulnscan.index.macro_table import MacroTable
from vulnscan.sources.build_flags import BuildFlags
from vulnscan.syntax.macros import Macro, MacroExpander
from vulnscan.syntax.preprocessor import UNDEFINED_PREFIX, PreprocessedFile, split_definition
from vulnscan.syntax.source_map import MappedSource, Replacement

if TYPE_CHECKING:
    from vulnscan.index.project import ProjectIndex
    from vulnscan.index.scope import FileScope

_KEYWORDS = frozenset({"const", "void", "static", "signed", "volatile", "new", "bool", "true", "false", "NULL"})
_BUILTIN_MACROS = frozenset({"NULL", "offsetof", "true", "false", "bool", "errno"})
_CPP_MACROS = {"__cplusplus": Macro("__cplusplus", None, "202002L")}


class VisibleMacros:
    def __init__(self, project: "ProjectIndex", scope: "FileScope") -> None:
        self._project, self._scope, self._file = project, scope, scope.file

    @cached_property
    def local_table(self) -> MacroTable:
        """As if the file included nothing, so that it does not depend on include cycles."""
        return self._file.read_macros(self._configuration, lambda: self._initial_macros)

    @cached_property
    def table(self) -> MacroTable:
        """The file's own macros, with its conditions evaluated against those of its includes."""
        if not self.local_table.is_conditional or not self._scope.includes:
            return self.local_table
        included = [scope.macros for scope in self._scope.closure[:-1] if scope not in self._project.preludes]

        def get_visible() -> dict[str, Macro]:
            visible = self._initial_macros
            for macros in included:
                visible |= macros.local_table.active
            return visible

        digests = (f"{macros._file.digest}{macros._file.is_cpp}" for macros in included)
        return self._file.read_macros(" ".join([self._configuration, *digests]), get_visible)

    @cached_property
    def expander(self) -> MacroExpander:
        """Code of other configurations is analyzed too, so it gets their macros where they hide nothing."""
        macros: dict[str, Macro] = {}
        for scope in self._scope.closure:
            macros |= scope.macros._fallback_macros
        for name in self._scope.flags.undefined_names:
            macros.pop(name, None)
        macros |= self._active_macros
        for name in _BUILTIN_MACROS | self._project.library.user_names:
            macros.pop(name, None)
        return MacroExpander(macros)

    def expand_range(self, start: int, end: int) -> MappedSource:
        text = self._file.preprocessed.select_configuration(start, end, self._active_macros)
        expansions = list(self._select_expander(start, end).find_expansions(text))
        source = MappedSource(text, start).rewrite(expansions)
        # A macro such as `START_TEST` opens blocks that a macro after the range closes.
        if expansions and text.endswith("}") and (open_count := _count_open_braces(expansions[0].text)) > 0:
            closing = "}" * min(open_count, _count_open_braces(source.text))
            source = source.rewrite([Replacement(len(source.text) - 1, len(source.text), "}" + closing)])
        return source

    def _select_expander(self, start: int, end: int) -> MacroExpander:
        """A macro that the file redefines has its last definition before `end`."""
        expander, redefinitions = self.expander, self.table.redefinitions
        current = {macro.name: macro for offset, macro in redefinitions if offset < end}
        counts_in_range = Counter(macro.name for offset, macro in redefinitions if start <= offset < end)
        if not counts_in_range and all(macro is expander.macros.get(name) for name, macro in current.items()):
            return expander
        # A macro with several meanings in one function stays unknown.
        macros = {**expander.macros, **current}
        return MacroExpander({name: macro for name, macro in macros.items() if counts_in_range[name] < 2})

    @property
    def _language_macros(self) -> dict[str, Macro]:
        return _CPP_MACROS if self._file.is_cpp else {}

    @property
    def _configuration(self) -> str:
        """Determines `_initial_macros`."""
        return repr((self._file.is_cpp, self._scope.flags.definitions, self._scope.flags.undefined_names))

    @property
    def _initial_macros(self) -> dict[str, Macro]:
        return _apply_flags(self._project.predefined_macros | self._language_macros, self._scope.flags)

    @cached_property
    def _active_macros(self) -> dict[str, Macro]:
        macros = dict(self._language_macros)
        closure = self._scope.closure
        prelude_count = sum(scope in self._project.preludes for scope in closure)
        for scope in closure[:prelude_count]:
            macros |= scope.macros.table.active
        macros = _apply_flags(macros, self._scope.flags)
        for scope in closure[prelude_count:]:
            macros |= scope.macros.table.active
        return macros

    @cached_property
    def _fallback_macros(self) -> dict[str, Macro]:
        return {name: macro for name, macro in self.table.inactive.items() if not self._may_hide_name(macro)}

    def _may_hide_name(self, macro: Macro) -> bool:
        """A lowercase macro of another configuration usually replaces a function or variable of this one."""
        if macro.name in _KEYWORDS or self._project.library.find_function(macro.name):
            return True
        return macro.name.islower() and bool(macro.body)


def _apply_flags(macros: dict[str, Macro], flags: BuildFlags) -> dict[str, Macro]:
    """Applies -D and -U to `macros` in place."""
    for name in flags.undefined_names:
        macros.pop(name, None)
        macros[UNDEFINED_PREFIX + name] = Macro(name, None, "")
    macros |= _parse_definitions(flags.definitions)
    return macros


@lru_cache(maxsize=64)
def _parse_definitions(definitions: tuple[str, ...]) -> dict[str, Macro]:
    # The analysis equates byte offsets and character offsets, so macro bodies must be ASCII like all other text.
    directives = PreprocessedFile("".join(f"#define {definition}\n" for definition in definitions)).directives
    return {fields[0]: Macro(*fields) for directive in directives if (fields := split_definition(directive.operand))}


def _count_open_braces(text: str) -> int:
    return text.count("{") - text.count("}")
