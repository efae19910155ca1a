import click

from prefixledger.cli import versions
from prefixledger.cli.gate_output import json_option, show_change
from prefixledger.cli.output import echo
from prefixledger.client.remote import RegistryConnection
from prefixledger.errors import Refused


@click.command("propose")
@click.argument("target", metavar="VERSION")
@versions.environment_option
@click.option("--reason", "-r", required=True, help="Why, for the approvers and the record.")
@click.option("--canary", type=click.IntRange(1, 100), help="Serve it to this percentage first.")
@click.option("--base", metavar="VERSION", help="The version that this edit started from.")
@versions.name_option
@json_option
def command(
    target: str, base: str | None, name: str | None, as_json: bool, **proposal: object
) -> None:
    """Open a change, show its checks and forecast, and print its id.

    VERSION is name@number, an id, or a file to push first. Repeating a proposal gives the same
    change, and a version that is already live gives none.
    """
    registry = RegistryConnection.from_env()
    version = versions.find_or_push_version(registry, target, name)
    proposal["version"] = version["id"]
    proposal["base"] = base and versions.find_version(registry, base, version["prefix"])["id"]
    try:
        show_change(registry.post("/changes", proposal), as_json)
    except Refused as refusal:
        if refusal.code != "already_live":
            raise
        echo(str(refusal), err=True)
