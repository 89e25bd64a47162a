"""The macros and includes of one file in one configuration. They are cached by content."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from vulnscan.index_cache import memoize
from vulnscan.syntax.macros import Macro
from vulnscan.syntax.preprocessor import PreprocessedFile, split_definition

_INCLUDE = re.compile(r'"([^"]+)"|<([^>]+)>')


class MacroTable(NamedTuple):
    active: dict[str, Macro]
    inactive: dict[str, Macro]  # defined only in another configuration
    redefinitions: list[tuple[int, Macro]]  # of names that the file defines more than once, with their offsets
    inactive_ranges: list[tuple[int, int]]
    includes: list[tuple[str, bool]]  # each name, and whether it is quoted
    is_conditional: bool  # whether other files' macros could change the table


def load_macro_table(key: str, get_inputs: Callable[[], tuple[PreprocessedFile, Mapping[str, Macro]]]) -> MacroTable:
    """`key` must determine the result of `get_inputs`: the file, and the macros of other files."""
    active, inactive, *other_fields = memoize("macros", key, lambda: _read_directives(*get_inputs()))
    definitions = [(offset, Macro(*fields)) for offset, fields in active]
    counts = Counter(macro.name for _, macro in definitions)
    return MacroTable(
        {macro.name: macro for _, macro in definitions},
        {name: Macro(*fields) for name, fields in inactive.items()},
        [entry for entry in definitions if counts[entry[1].name] > 1],
        *other_fields,
    )


def _read_directives(file: PreprocessedFile, visible: Mapping[str, Macro]) -> list[Any]:
    active, inactive, inactive_ranges, includes = [], dict[str, object](), [], []
    defined = dict(visible)
    position, was_active, condition_count = 0, True, 0
    for directive, is_active in file.iterate_directives(defined):
        if not was_active:
            inactive_ranges.append((position, directive.start))
        position, was_active = directive.start, is_active
        condition_count += directive.name.startswith(("if", "elif"))
        if directive.name == "define" and (fields := split_definition(directive.operand)):
            if is_active:
                defined[fields[0]] = Macro(*fields)
                active.append((directive.start, fields))
            else:
                inactive.setdefault(fields[0], fields)
        elif directive.name == "undef" and is_active:
            defined.pop(directive.operand, None)
        elif directive.name == "include" and (match := _INCLUDE.match(directive.operand)):
            quoted_name, system_name = match.groups()
            if is_active:
                includes.append((quoted_name or system_name, bool(quoted_name)))
            elif quoted_name:  # first, so that the active includes override it
                includes.insert(0, (quoted_name, True))
    has_guard = [directive.name for directive in file.directives[:2]] == ["ifndef", "define"]
    return [active, inactive, inactive_ranges, includes, condition_count > has_guard]
