"""Options of every command that runs a model."""

import click

from vulnscan.inference.model.extraction_config import DEVICES

probe_option = click.option(
    "--probe",
    metavar="NAME|PATH",
    help="A bundled probe (default, paper), one that `train` wrote, or none for a scan without a model.",
)
device_option = click.option("--device", type=click.Choice(DEVICES), help="Where the model runs.  [default: auto]")
no_cache_option = click.option(
    "--no-cache", is_flag=True, help="Neither read nor write the caches of scores and analyses."
)
