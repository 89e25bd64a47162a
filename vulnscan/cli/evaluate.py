import json
from pathlib import Path
from typing import Any

import click

from vulnscan.cli.data_options import data_options, read_corpus
from vulnscan.cli.model_options import probe_option
from vulnscan.inference.probe.metadata import DEFAULT_PROBE, open_probe
from vulnscan.storage import write_atomically


@click.command()
@probe_option
@data_options
@click.option("--controls", is_flag=True, help="Also run the controls, which read every layer of the model.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), default="evaluation", show_default=True)
def evaluate(probe: str | None, controls: bool, out: Path, **options: Any) -> None:
    """Measure a probe on test splits, beside baselines, and write tables, JSON and plots."""
    from vulnscan.training.activations.extraction import Extraction
    from vulnscan.training.evaluation.run import evaluate_probe
    from vulnscan.training.evaluation.tables import format_markdown

    opened = open_probe(probe or DEFAULT_PROBE)
    corpus = read_corpus(options)
    extraction = Extraction(opened.metadata.extraction_config, options["device"] or "auto", options["ray_address"])
    report = evaluate_probe(opened, extraction, corpus, options["limit"], with_controls=controls)
    tables = format_markdown(report.tables)
    files = {"metrics.json": json.dumps(report.tables, indent=1).encode(), "tables.md": tables.encode()}
    for name, content in (files | report.plots).items():
        write_atomically(out / name, content)
    click.echo(f"{tables}\nwrote {out}")
