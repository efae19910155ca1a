import click

from prefixledger.cli.gate_output import json_option, show_change
from prefixledger.client.remote import RegistryConnection, build_path


@click.command("approve")
@click.argument("change", type=click.IntRange(1))
@click.option("--comment", "-m")
@json_option
def command(change: int, comment: str | None, as_json: bool) -> None:
    """Approve a change as one of its owners, and show what it still needs."""
    path = build_path("changes", change, "approve")
    show_change(RegistryConnection.from_env().post(path, {"comment": comment}), as_json)
