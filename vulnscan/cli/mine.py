from collections import Counter
from pathlib import Path

import click

from vulnscan.progress import show_progress_bar
from vulnscan.sources.git import Repository
from vulnscan.sources.revisions import GitProvider
from vulnscan.training.data.examples import SPLITS, Edit, Split
from vulnscan.training.data.mined_file import write_mined
from vulnscan.training.mining.miner import Miner
from vulnscan.training.mining.site_miner import SiteMiner

_COUNT = click.IntRange(min=0)


@click.command(context_settings={"show_default": True})
@click.argument("repo", type=click.Path(path_type=Path))
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), default="mined.jsonl", help="Where to write.")
@click.option("--rev", default="HEAD", help="Mine the history of this commit.")
@click.option("--name", help="The repository's name in reports.  [default: its directory]")
@click.option("--split", type=click.Choice(SPLITS), help="Put everything in one split.  [default: 60/25/15]")
@click.option("--fixes", type=_COUNT, default=500, help="Maximum number of security fixes.")
@click.option("--introducing", type=_COUNT, default=100, help="Maximum number of flaw-introducing commits.")
@click.option("--ordinary", type=_COUNT, default=1000, help="Maximum number of ordinary commits.")
@click.option("--functions", type=_COUNT, default=2000, help="Maximum number of functions sampled from the tree.")
@click.option("--sites", type=_COUNT, default=5000, help="Number of functions analyzed for the site head.")
def mine(
    repo: Path,
    out: Path,
    rev: str,
    name: str | None,
    split: Split | None,
    fixes: int,
    introducing: int,
    ordinary: int,
    functions: int,
    sites: int,
) -> None:
    """Turn the git history in REPO into training pairs, for `train --dataset mined=FILE`."""
    repository = Repository(repo)
    miner = Miner(
        repository, name or repository.root.name, repository.resolve_commit(rev), analyzes_edits=split != "train"
    )
    edits: list[Edit] = []
    kinds: Counter[str] = Counter()
    with show_progress_bar("Mining", fixes + ordinary) as advance:
        for commit in miner.mine_commits(fixes, introducing, ordinary):
            edits += commit
            kinds[commit[0].kind] += 1
            advance(commit[0].kind != "introducing")
    tree = miner.sample_functions(functions)
    with show_progress_bar("Deleting guards", sites) as advance:
        site_examples = SiteMiner(GitProvider(repository, miner.head), miner.name).mine_sites(sites, split, advance)
    write_mined(out, miner.head, edits, tree, split, site_examples)
    click.echo(
        f"{out}: {kinds['fix']} security fixes, {kinds['introducing']} introducing commits, "
        f"{kinds['ordinary']} ordinary commits, {len(tree)} functions, {len(site_examples)} sites"
    )
