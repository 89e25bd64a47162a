import click

from vulnscan.diagnostics.registry import get_rule
from vulnscan.report.rule_reference import format_manual, format_rule_list, format_rule_text


@click.command()
@click.argument("rule_id", metavar="[ID]", required=False)
@click.option("--markdown", is_flag=True, help="Print the reference page of every rule.")
def rules(rule_id: str | None, markdown: bool) -> None:
    """List the rules, or explain the rule ID with an example and its fix."""
    if markdown and rule_id:
        raise click.UsageError("--markdown prints every rule, so it takes no ID")
    click.echo(format_manual() if markdown else format_rule_text(get_rule(rule_id)) if rule_id else format_rule_list())
