import json
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from vulnscan.cli.model_options import device_option, no_cache_option, probe_option
from vulnscan.inference.caching_predictor import CachingPredictor
from vulnscan.inference.probe.metadata import open_probe
from vulnscan.inference.probe.prediction import Query
from vulnscan.pipeline.settings import load_settings
from vulnscan.sources.discovery import find_project_root
from vulnscan.tables import read_table

_BATCH_SIZE = 1000


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--column", default="func", show_default=True, help="The column that holds the code.")
@probe_option
@device_option
@no_cache_option
def score(file: Path, column: str, **overrides: Any) -> None:
    """Score each row of a JSONL, CSV or parquet FILE, and print one JSON line for each, in order.

    A row without code has a null score.
    """
    settings = load_settings(find_project_root(), **overrides)
    probe = open_probe(settings.probe)
    config, calibration = probe.metadata.extraction_config, probe.metadata.function_calibration
    codes = [record[column] for record in read_table(file, [column])]  # a bad row fails before any output
    predictor = CachingPredictor(probe, settings.device, use_cache=not settings.no_cache, keep_warm=settings.keep_warm)
    with closing(predictor.cache):
        for start in range(0, len(codes), _BATCH_SIZE):
            queries = [Query(config.prepare(code).text) for code in codes[start : start + _BATCH_SIZE]]
            predictions = predictor.predict_batch([query for query in queries if query.text.strip()])
            for query in queries:
                if not query.text.strip():
                    click.echo(json.dumps({"score": None, "fpr": None, "skipped": "no code"}))
                    continue
                prediction = next(predictions)
                flags = {"beyond_context": True} if prediction.beyond_context else {}
                click.echo(json.dumps({"score": prediction.score, "fpr": calibration.fpr(prediction.score), **flags}))
