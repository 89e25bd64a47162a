import pickle

import pytest

from vulnscan.sources.git import Repository
from vulnscan.sources.revisions import GitProvider, WorkTreeProvider


@pytest.fixture
def providers(repo):
    (repo.path.parent / "outside").mkdir()
    (repo.path.parent / "outside" / "secret.h").write_text("secret")
    (repo.path / "link.h").symlink_to("../outside/secret.h")
    (repo.path / "linked").symlink_to("../outside")
    commit = repo.commit({"src/a.c": "commit", "table.def": "data"})
    repo.stage({"src/a.c": "index"})
    (repo.path / "src" / "a.c").write_text("work tree")
    repository = Repository(repo.path)
    return {
        "commit": GitProvider(repository, commit),
        "index": GitProvider(repository, None),
        "work tree": WorkTreeProvider(repo.path),
    }


def test_each_provider_reads_its_revision_after_pickling(providers):
    for name, provider in providers.items():
        assert provider.read_text("table.def") == "data"
        copy = pickle.loads(pickle.dumps(provider))
        assert (copy.list_paths(), copy.read_text("src/a.c")) == (["src/a.c"], name)


def test_providers_read_only_regular_files_of_the_project(providers, project):
    outside = ["link.h", "linked/secret.h", "../outside/secret.h", str(project.parent / "outside" / "secret.h")]
    for path in [*outside, ".git/HEAD", "src", "missing.h", "a\0.h", "a" * 5000]:
        assert [provider.read_text(path) for provider in providers.values()] == [None] * 3, path
