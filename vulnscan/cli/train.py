import shlex
import sys
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from vulnscan.cli.data_options import data_options, read_corpus
from vulnscan.errors import VulnscanError

_ONLY_FOR = {
    "layers": {"lines"},
    "base": {"lines", "linear"},
    "input_form": {"paper", "linear"},
    **{name: {"paper"} for name in ("epochs", "class_weight_exponent", "oversample", "select_by", "threshold_by")},
}


@click.command()
@data_options
@click.option("--recipe", type=click.Choice(["lines", "paper", "linear"]), default="lines", show_default=True)
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), default="probe", show_default=True)
@click.option("--model", help="Any decoder, by hub id or directory.  [default: the bundled probe's]")
@click.option("--revision", help="The model's revision on the hub.")
@click.option("--base", metavar="PROBE", help="lines: tune this probe. linear: import this probe.npz.")
@click.option(
    "--layer",
    "layers",
    type=click.IntRange(min=0),
    multiple=True,
    help="lines: a layer to read (repeatable).",
)
@click.option(
    "--input",
    "input_form",
    type=click.Choice(["raw", "canonical", "chat"]),
    help="paper, linear.  [default: raw]",
)
@click.option("--epochs", type=click.IntRange(min=1), help="paper.  [default: 50]")
@click.option("--class-weight-exponent", type=click.FloatRange(min=0), help="paper.  [default: 1]")
@click.option("--oversample", type=click.FloatRange(0, 1), metavar="RATIO", help="paper: vulnerable to benign rows.")
@click.option("--select-by", type=click.Choice(["loss", "f1"]), help="paper: picks the checkpoint.  [default: loss]")
@click.option(
    "--threshold-by",
    type=click.Choice(["f1", "accuracy", "precision", "recall"]),
    help="paper.  [default: f1]",
)
def train(**options: Any) -> None:
    """Train a probe, and write its directory."""
    from vulnscan.training.recipes.paper_recipe import PaperOptions
    from vulnscan.training.recipes.train import TrainingConfig, train_probe

    given = {name: value for name, value in options.items() if value not in (None, ())}
    for option in train.params:
        if option.name in given and given["recipe"] not in _ONLY_FOR.get(option.name, [given["recipe"]]):
            raise VulnscanError(f"{option.opts[0]} does not apply to --recipe {given['recipe']}; leave it out")
    if "base" in given and given["recipe"] == "lines" and given.keys() & {"model", "revision", "layers"}:
        raise VulnscanError("--base keeps that probe's model and layers; leave out --model, --revision and --layer")
    if Path.cwd().is_relative_to(given["out"].resolve()):
        raise VulnscanError(
            "--out is replaced whole, so it cannot hold the working directory; choose a separate directory"
        )

    def select_fields(kind: type) -> dict[str, Any]:
        return {field.name: given[field.name] for field in fields(kind) if field.name in given}

    config = TrainingConfig(**select_fields(TrainingConfig), paper=PaperOptions(**select_fields(PaperOptions)))
    names = tuple(dict.fromkeys(spec.partition("=")[0] for spec in given["datasets"]))
    metadata = train_probe(config, read_corpus(options), names, shlex.join(["vulnscan", *sys.argv[1:]]))
    for name, value in metadata.figures.items():
        click.echo(f"{name:<26}{value:.3f}")
    click.echo(f"wrote {config.out}; use it with --probe {config.out.absolute()}")
