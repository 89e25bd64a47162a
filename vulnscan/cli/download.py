import click

from vulnscan.cli.model_options import probe_option
from vulnscan.inference.model.download import download_model
from vulnscan.inference.probe.metadata import DEFAULT_PROBE, open_probe


@click.command()
@probe_option
def download(probe: str | None) -> None:
    """Fetch the probe's model, after which scans need no network.

    The config file is not read: a scanned tree does not choose what is downloaded.
    """
    config = open_probe(probe or DEFAULT_PROBE).metadata.extraction_config
    click.echo(f"{config.model} is in {download_model(config.model, config.revision)}")
