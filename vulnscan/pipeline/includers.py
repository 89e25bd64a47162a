"""Adds to a change the unchanged source files that include a header that it alters."""

import posixpath
from collections.abc import Container
from dataclasses import replace

from vulnscan.analysis.library.model import Library
from vulnscan.diagnostics.skips import Skip
from vulnscan.index.project import ProjectIndex
from vulnscan.index.text_search import search_includes
from vulnscan.pipeline.changes import Changes
from vulnscan.pipeline.settings import Settings
from vulnscan.sources.revisions import Revision
from vulnscan.sources.selection import is_header_name
from vulnscan.syntax.pairing import FunctionVersion
from vulnscan.syntax.split import read_source
from vulnscan.syntax.units import SourceFile

# These keep a hook within seconds in a large tree.
MAX_INCLUDER_COUNT = 20
_MAX_INCLUDER_CHARACTERS = 1_000_000
_MAX_SEARCHED_FILE_COUNT = 5_000


def add_includers(
    changes: Changes, headers: list[str], revision: Revision, settings: Settings, changed_paths: Container[str]
) -> Changes:
    """The nearest includers are added to `files`, and the rest to `skipped`."""
    selection = settings.selection
    candidates = sorted(
        (
            path
            for path in revision.list_paths()
            if not is_header_name(path) and path not in changed_paths and not selection.get_skip_reason(path)
        ),
        key=lambda path: (-max(len(posixpath.commonprefix([path, header])) for header in headers), path),
    )
    files: list[SourceFile] = []
    skipped: list[Skip] = []
    if unsearched_count := len(candidates[_MAX_SEARCHED_FILE_COUNT:]):
        reason = f"the {unsearched_count:,} most distant source files were not searched for an #include of this header"
        skipped += [Skip(header, reason, 1, 1) for header in headers]
    index, size = ProjectIndex(revision, Library(()), settings.database), 0
    names = {posixpath.basename(header) for header in headers}
    for path in candidates[:_MAX_SEARCHED_FILE_COUNT]:
        included = (
            index.resolve_include(path, name, is_quoted, settings.database.get_flags(path))
            for name, is_quoted in search_includes(revision, path)
            if posixpath.basename(name.replace("\\", "/")) in names
        )
        header = next((scope.file.path for scope in included if scope and scope.file.path in headers), None)
        if header and len(files) < MAX_INCLUDER_COUNT and size < _MAX_INCLUDER_CHARACTERS:
            files.append(read_source(revision, path, selection))
            size += len(files[-1].text)
        elif header:
            skipped.append(
                Skip(path, f"includes the changed {header}, but is over the limit on such files; scan it whole")
            )
    # An unchanged function is its own earlier version.
    unchanged = {function: FunctionVersion(function, file, file.path) for file in files for function in file.functions}
    return replace(
        changes,
        files=[*changes.files, *files],
        skipped=[*changes.skipped, *skipped],
        origins=[unchanged | origins for origins in changes.origins],
        base_origins=[unchanged | origins for origins in changes.base_origins],
    )
