import click

from prefixledger.cli.gate import json_option, show_change
from prefixledger.remote import Remote, path_of


@click.command("approve")
@click.argument("change", type=click.IntRange(1))
@click.option("--comment", "-m")
@json_option
def command(change: int, comment: str | None, as_json: bool) -> None:
    """Approve a change as one of its owners, and show what it still needs."""
    path = path_of("changes", change, "approve")
    show_change(Remote.from_env().post(path, {"comment": comment}), as_json)
