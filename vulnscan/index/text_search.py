"""Facts about files that the analysis may never load. They are cached by content."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from vulnscan.index.call_habits import CallSite, find_call_sites
from vulnscan.index.files import index_file
from vulnscan.index_cache import memoize
from vulnscan.sources.provider import SourceProvider

# `name(...) {` in reversed text, where the brace is a literal prefix that the regex engine can skip to.
_REVERSED_DEFINITION = re.compile(r"\{[\s\w]{0,60}+\)(?:[^(){};]++|\)[^(){};]*+\()*+\(\s*+\)?(\w++~?)")
_INCLUDE = re.compile(r'#[ \t]*include[ \t]*(?:"([^"\n]+)"|<([^>\n]+)>)')


def search_defined_names(provider: SourceProvider, path: str) -> frozenset[str]:
    """An estimate of the functions that the file defines."""

    def search(text: str) -> list[str]:
        return list({name[::-1] for name in _REVERSED_DEFINITION.findall(text[::-1])})

    return frozenset(_search_file("defined names", provider, path, search) or ())


def search_function_sizes(provider: SourceProvider, path: str) -> dict[str, int]:
    """By `Qualifier::name`, the characters of the smallest definition, as in `FunctionDefinition.character_count`."""

    def search(text: str) -> dict[str, int]:
        file, sizes = index_file(path, text), dict[str, int]()
        for function, start in file.functions:
            name = f"{function.qualifier}::{function.short_name}"
            size = file.count_characters(start, start + len(function.code))
            sizes[name] = min(size, sizes.get(name, size))
        return sizes

    return _search_file("function sizes", provider, path, search) or {}


def search_includes(provider: SourceProvider, path: str) -> list[tuple[str, bool]]:
    """The name in each `#include` of any configuration, and whether it is quoted."""
    matches = _search_file("includes", provider, path, _INCLUDE.findall) or ()
    return [(quoted or angled, bool(quoted)) for quoted, angled in matches]


def search_call_sites(provider: SourceProvider, path: str) -> dict[str, list[CallSite]]:
    sites_by_callee = _search_file("call sites", provider, path, find_call_sites) or {}
    return {callee: [CallSite(*site) for site in sites] for callee, sites in sites_by_callee.items()}


def _search_file(kind: str, provider: SourceProvider, path: str, search: Callable[[str], Any]) -> Any:
    """None if the file is unreadable. A file that has a content id is read only on a cache miss."""

    def search_file() -> Any:
        text = provider.read_text(path)
        return None if text is None else search(text)

    if content_id := provider.find_content_id(path):
        return memoize(f"{kind} by id", content_id, search_file)
    text = provider.read_text(path)
    return None if text is None else memoize(kind, text, partial(search, text))
