"""The changed files between two revisions, with a provider for each side."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from vulnscan.diagnostics.skips import Skip
from vulnscan.errors import VulnscanError
from vulnscan.sources.git import FileChange, Repository
from vulnscan.sources.revisions import SUBMODULE_REASON, GitProvider, Revision, WorkTreeProvider
from vulnscan.sources.selection import EMBEDDED_REASON, Selection, is_source_name, may_embed_source


@dataclass(frozen=True, slots=True)
class Diff:
    old: Revision
    new: Revision
    changes: Sequence[FileChange]
    base: "Diff | None" = None  # for a merge's later parents: from the merge base with the first parent to `new`


Diffs = Sequence[Diff]  # one for each parent; only a merge has several


def get_staged_diffs(repository: Repository) -> Diffs:
    parents = [repository.find_commit("HEAD") or repository.empty_tree, *repository.list_merge_heads()]
    return _build_parent_diffs(repository, parents, None)


def get_commit_diffs(repository: Repository, commit: str, *, revert: bool = False) -> Diffs:
    parents = repository.list_parents(commit) or [repository.empty_tree]
    if revert:
        changes = [FileChange(change.new, change.old) for change in repository.diff_trees(parents[0], commit)]
        return [_build_diff(repository, commit, parents[0], changes)]
    return _build_parent_diffs(repository, parents, commit)


def get_range_diffs(repository: Repository, revisions: str) -> Diffs:
    """`A` is the work tree against A; `A..B` and `A...B` mean what they do to `git diff`."""
    dots = "..." if "..." in revisions else ".."
    old, is_range, new = revisions.partition(dots)
    if not is_range:
        commit = repository.resolve_commit(old)
        return [
            Diff(GitProvider(repository, commit), WorkTreeProvider(repository.root), repository.diff_work_tree(commit))
        ]
    old, new = old or "HEAD", new or "HEAD"
    base = repository.find_merge_base(old, new) if dots == "..." else repository.resolve_commit(old)
    if base is None:
        raise VulnscanError(f"{old} and {new} share no history; use {old}..{new}")
    return [get_tree_diff(repository, base, repository.resolve_commit(new))]


def get_push_diffs(repository: Repository, remote_commit: str, pushed_commit: str) -> Diffs:
    """The unpublished commits as one merge, whose parents are the published commits that they build on."""
    commit = repository.resolve_commit(pushed_commit)
    return _build_parent_diffs(repository, repository.list_push_bases(commit, remote_commit), commit)


def list_unscanned_changes(diffs: Diffs, selection: Selection) -> list[Skip]:
    """The changes that can hold C but have no source file's name. In a merge, those that differ from every parent."""
    first, *others = ({change.new.path: change.new for change in diff.changes if change.new} for diff in diffs)
    skipped = []
    for path, entry in first.items():
        if is_source_name(path) or not all(path in other for other in others):
            continue
        if entry.is_submodule:
            skipped.append(Skip(f"{path.rstrip('/')}/", SUBMODULE_REASON))
        elif may_embed_source(path):
            skipped.append(Skip(path, selection.get_skip_reason(path) or EMBEDDED_REASON))
    return skipped


def get_tree_diff(repository: Repository, old: str, new: str) -> Diff:
    return _build_diff(repository, old, new, repository.diff_trees(old, new))


def _build_parent_diffs(repository: Repository, parents: Sequence[str], new: str | None) -> Diffs:
    def compare(old: str) -> Diff:
        return (
            get_tree_diff(repository, old, new)
            if new
            else _build_diff(repository, old, None, repository.diff_index(old))
        )

    diffs = [compare(parents[0])]
    for parent in parents[1:]:
        base = None
        with suppress(VulnscanError):  # a shallow clone may lack the merge base
            base = repository.find_merge_base(parents[0], parent)
        diffs.append(replace(compare(parent), base=compare(base) if base else None))
    return diffs


def _build_diff(repository: Repository, old: str, new: str | None, changes: Sequence[FileChange]) -> Diff:
    return Diff(
        GitProvider(repository, old, [change.old for change in changes if change.old]),
        GitProvider(repository, new, [change.new for change in changes if change.new]),
        changes,
    )
