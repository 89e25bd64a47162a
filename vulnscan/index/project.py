"""Finds the files of a project: by `#include`, and by the functions that they define."""

import posixpath
from collections import Counter
from functools import cache, cached_property

from vulnscan.analysis.library.model import MODEL_DIRECTORY, Library
from vulnscan.index.call_habits import CallSite, Outcome, count_outcomes
from vulnscan.index.definitions import ProjectFunction
from vulnscan.index.files import IndexedFile, index_file
from vulnscan.index.scope import Dependency, FileScope
from vulnscan.index.text_search import search_call_sites, search_defined_names, search_function_sizes
from vulnscan.sources.build_flags import NO_FLAGS, BuildFlags
from vulnscan.sources.compile_commands import NO_DATABASE, CompilationDatabase
from vulnscan.sources.provider import SourceProvider
from vulnscan.sources.selection import HEADER_SUFFIXES
from vulnscan.storage import compute_short_digest
from vulnscan.syntax.macros import Macro

_PRELUDES = ("prelude.h", "prelude.hpp")
_SYSTEM_HEADERS = frozenset(
    {"assert.h", "ctype.h", "errno.h", "limits.h", "math.h", "signal.h", "time.h", "unistd.h", "string.h"}
)


class ProjectIndex:
    def __init__(self, provider: SourceProvider, library: Library, database: CompilationDatabase = NO_DATABASE) -> None:
        self.library, self._provider, self._database = library, provider, database
        self.character_count = 0  # of the files that have been loaded
        self._files: dict[str, IndexedFile | None] = {}
        self._scopes: dict[tuple[str, BuildFlags], FileScope] = {}
        self._digests: dict[Dependency, str] = {}
        self._defined_names: dict[str, frozenset[str]] = {}
        self._function_sizes: dict[str, dict[str, int]] = {}
        self._call_sites: dict[str, dict[str, list[CallSite]]] = {}
        self._directory_call_counts: dict[tuple[str, str], Counter[Outcome]] = {}  # by directory and callee
        self.preludes = [FileScope(self, _load_prelude(name), NO_FLAGS) for name in _PRELUDES]

    @cached_property
    def predefined_macros(self) -> dict[str, Macro]:
        """The compiler's own, which `#if` may test. The prelude's others yield to a project's `#ifndef`."""
        macros = self.preludes[0].file.read_macros("", dict).active
        return {name: macro for name, macro in macros.items() if name.startswith("__") and name.endswith("__")}

    def get_scope(self, path: str, flags: BuildFlags | None = None) -> FileScope | None:
        """A header has a scope for the `flags` of each includer. The default is the flags of `path` itself."""
        if path not in self._files:
            text = self._provider.read_text(path)
            self._files[path] = None if text is None else index_file(path, text)
        if (file := self._files[path]) is None:
            return None
        key = (path, flags or self._database.get_flags(path))
        if key not in self._scopes:
            self.character_count += len(file.text)
            self._scopes[key] = FileScope(self, file, key[1])
        return self._scopes[key]

    def invalidate(self, paths: set[str]) -> set[FileScope]:
        """Drops what was derived from the old text of `paths`. Returns the scopes whose functions are unaffected."""
        # A closure can add scopes, but only ones whose own closures are then loaded.
        for scope in list(self._scopes.values()):
            _ = scope.closure
        for key, scope in list(self._scopes.items()):
            if any(included.file.path in paths for included in scope.closure):
                self.character_count -= len(self._scopes.pop(key).file.text)
        for path in paths:
            self._files.pop(path, None)
            self._defined_names.pop(path, None)
            self._function_sizes.pop(path, None)
            self._call_sites.pop(path, None)
        self._directory_call_counts.clear()
        self._digests = {key: value for key, value in self._digests.items() if key[0] == "file" and key[1] not in paths}
        retained = {*self._scopes.values(), *self.preludes}
        names = {name for path in paths for name in self._get_defined_names(path)}
        affected = {scope for scope in retained if scope.consulted_scopes - retained or scope.has_searched_for(names)}
        for scope in affected:
            scope.clear_definitions()
        return retained - affected

    def resolve_include(
        self, includer: str, name: str, is_quoted: bool, flags: BuildFlags, dependencies: set[Dependency] | None = None
    ) -> FileScope | None:
        """Searches like a compiler, and then takes the nearest file whose path ends in `name`.

        The paths that were tried are added to `dependencies`, because a build can generate a header there later.
        """
        name = name.replace("\\", "/")
        directories = [posixpath.dirname(includer), *flags.quote_directories] if is_quoted else []
        for directory in (*directories, *flags.include_directories):
            path = posixpath.normpath(posixpath.join(directory, name))
            if scope := self.get_scope(path, flags):
                return scope
            if dependencies is not None:
                dependencies.add(("file", path))
        if not is_quoted and _is_system_header(name):
            return None
        suffix = "/" + posixpath.normpath(name).replace("../", "")
        candidates = [
            path
            for path in self._paths_by_name.get(posixpath.basename(name), ())
            if f"/{path}".endswith(suffix) and path != includer
        ]
        nearest = min(candidates, key=lambda path: _rank_include(path, includer), default=None)
        return self.get_scope(nearest, flags) if nearest else None

    def find_external_functions(
        self, caller: FileScope, header: str, owner: str, name: str, max_characters: float
    ) -> list[ProjectFunction]:
        """Searches the sources named like the declaring header, then its directory, then the caller's.

        Empty, without loading them, if the first that define `name` have only definitions over `max_characters`.
        """
        stem = posixpath.splitext(posixpath.basename(header))[0]
        directories = [("directory", posixpath.dirname(path)) for path in (header, caller.file.path)]
        for group in (("stem", stem), *directories):
            caller.dependencies.add(group)
            paths = [path for path in self._list_group(group) if name in self._get_defined_names(path)]
            sizes = [self._get_function_sizes(path).get(f"{owner}::{name}", 0) for path in paths]
            if min(sizes, default=0) > max_characters:
                caller.dependencies.update(("file", path) for path in paths)
                return []
            scopes = [scope for scope in map(self.get_scope, paths) if scope and scope is not caller]
            caller.consulted_scopes.update(scopes)
            found = [
                function
                for scope in scopes
                for function in scope.functions_by_name.get(name, ())
                if function.owner == owner and not function.is_static
            ]
            if found:
                return found if len({function.path for function in found}) == 1 else []
        return []

    def get_call_sites(self, path: str, callee: str) -> list[CallSite]:
        if path not in self._call_sites:
            self._call_sites[path] = search_call_sites(self._provider, path)
        return self._call_sites[path].get(callee, [])

    def count_neighbor_calls(self, caller: FileScope, callee: str) -> Counter[Outcome]:
        """What the other sources of the caller's directory do with the results of `callee`."""
        name = f"{caller.file.path}:{callee}"
        caller.dependencies.add(("calls", name))
        return self._count_neighbor_calls(name)

    def _count_neighbor_calls(self, name: str) -> Counter[Outcome]:
        caller_path, _, callee = name.rpartition(":")
        key = (posixpath.dirname(caller_path), callee)
        paths = self._list_group(("directory", key[0]))
        if key not in self._directory_call_counts:
            sites = [site for path in paths for site in self.get_call_sites(path, callee)]
            self._directory_call_counts[key] = count_outcomes(sites)
        own_sites = self.get_call_sites(caller_path, callee) if caller_path in paths else []
        return self._directory_call_counts[key] - count_outcomes(own_sites)

    def list_dependencies(self, path: str) -> list[Dependency]:
        """Everything that has been consulted so far for `path`, and for the files that it leads to."""
        pending = [scope for scope in [self.get_scope(path)] if scope]
        visited = {*pending, *self.preludes}
        dependencies: set[Dependency] = set()
        while pending:
            scope = pending.pop()
            dependencies |= {("file", scope.file.path), *scope.dependencies}
            unvisited = {*scope.includes, *scope.consulted_scopes} - visited
            pending += unvisited
            visited |= unvisited
        return sorted(dependencies)

    def compute_digest(self, dependency: Dependency) -> str:
        """A group of sources matters only through the names that it defines."""
        if dependency not in self._digests:
            if dependency[0] == "file":
                content = repr(self._provider.read_text(dependency[1]))
            elif dependency[0] == "calls":
                content = repr(sorted(self._count_neighbor_calls(dependency[1]).items()))
            else:
                content = repr([sorted(self._get_defined_names(path)) for path in self._list_group(dependency)])
            self._digests[dependency] = compute_short_digest(content)
        return self._digests[dependency]

    def _list_group(self, group: Dependency) -> list[str]:
        kind, name = group
        return (self._sources_by_stem if kind == "stem" else self._sources_by_directory).get(name, [])

    def _get_function_sizes(self, path: str) -> dict[str, int]:
        if path not in self._function_sizes:
            self._function_sizes[path] = search_function_sizes(self._provider, path)
        return self._function_sizes[path]

    def _get_defined_names(self, path: str) -> frozenset[str]:
        if path not in self._defined_names:
            self._defined_names[path] = search_defined_names(self._provider, path)
        return self._defined_names[path]

    @cached_property
    def _paths_by_name(self) -> dict[str, list[str]]:
        return _group_paths([(posixpath.basename(path), path) for path in self._provider.list_paths()])

    @cached_property
    def _source_paths(self) -> list[str]:
        return [path for path in self._provider.list_paths() if not path.lower().endswith(HEADER_SUFFIXES)]

    @cached_property
    def _sources_by_stem(self) -> dict[str, list[str]]:
        return _group_paths([(posixpath.splitext(posixpath.basename(path))[0], path) for path in self._source_paths])

    @cached_property
    def _sources_by_directory(self) -> dict[str, list[str]]:
        return _group_paths([(posixpath.dirname(path), path) for path in self._source_paths])


def _is_system_header(name: str) -> bool:
    return name in _SYSTEM_HEADERS or name.startswith(("std", "sys/")) or "." not in name


def _rank_include(path: str, includer: str) -> tuple[int, int, str]:
    """The longest common directory sorts first, then the shallowest path."""
    common_directory = posixpath.commonprefix([path, includer]).rpartition("/")[0]
    return -len(common_directory), path.count("/"), path


def _group_paths(pairs: list[tuple[str, str]]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for key, path in sorted(pairs):
        groups.setdefault(key, []).append(path)
    return groups


@cache
def _load_prelude(name: str) -> IndexedFile:
    return IndexedFile(f"<{name}>/{name}", (MODEL_DIRECTORY / name).read_text("utf-8"))
