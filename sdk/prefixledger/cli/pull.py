from pathlib import Path

import click

from prefixledger.cli.output import echo
from prefixledger.cli.versions import environment_option
from prefixledger.client.disk_cache import dump_snapshot
from prefixledger.client.fetching import FetchTarget, fetch_version
from prefixledger.client.remote import RegistryConnection
from prefixledger.errors import BadInput
from prefixledger.loading.writing import write_document


@click.command("pull")
@click.argument("prefixes", nargs=-1, required=True, metavar="NAME[@VERSION]...")
@environment_option
@click.option("--output", "-o", type=Path, default="prefixledger-snapshot.json", show_default=True)
@click.option("--document", type=Path, help="Write one document to edit, in place of a snapshot.")
def command(prefixes: list[str], environment: str, output: Path, document: Path | None) -> None:
    """Write a snapshot to ship with an agent, so that it starts even if the registry is down.

    A VERSION is a number or an id. Without one, it is what the environment serves.
    """
    if document and len(prefixes) > 1:
        raise BadInput("--document takes one prefix.")
    registry = RegistryConnection.from_env()
    copies = [fetch_version(registry, _parse_target(text, environment)) for text in prefixes]
    if document:
        write_document(copies[0].version.document, document)
    else:
        # An agent that pins a withdrawn version serves its replacement, so it needs that too.
        for copy in [copy for copy in copies if copy.replaced_by]:
            replacement = copy.saved.target._replace(version=copy.replaced_by)
            copies.append(fetch_version(registry, replacement))
        output.write_bytes(dump_snapshot(copies))
    for copy in copies:
        note = ", which has been rolled back," if copy.replaced_by else ""
        echo(f"Wrote {copy.version.prefix}@{copy.version.number}{note} to {document or output}.")


def _parse_target(text: str, environment: str) -> FetchTarget:
    name, _, version = text.partition("@")
    is_number = version.isdecimal() and len(version) < 10
    return FetchTarget(name, environment, int(version) if is_number else version or None)
