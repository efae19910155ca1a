import click

from prefixledger.cli.output import echo, echo_json
from prefixledger.client.remote import RegistryConnection, add_query, build_path


@click.command()
@click.argument("week", default="last")
@click.option("--prefix", help="Only this prefix.")
@click.option("--team", help="Only the prefixes that this team owns.")
@click.option("--revision", type=click.IntRange(1), help="A kept revision; 1 is what was sent.")
@click.option("--format", "form", type=click.Choice(["md", "json", "csv", "html"]), default="md")
@click.option("--json", "as_json", is_flag=True, help="Short for --format json.")
def command(week: str, form: str, as_json: bool, **query: str | int | None) -> None:
    """Print the weekly report: what moved the hit rate and the bill.

    WEEK is an ISO week such as 2026-W52, `current`, or by default `last`.
    """
    registry, path = RegistryConnection.from_env(), build_path("reports", "weekly", week)
    if as_json or form == "json":
        echo_json(registry.get(path, **query))
    else:
        text = registry.request("GET", add_query(f"{path}.{form}", **query)).body.decode()
        echo(text.replace("\r\n", "\n"), nl=False)
