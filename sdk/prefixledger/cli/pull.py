import time
from pathlib import Path

import click

from prefixledger.cli.output import echo
from prefixledger.cli.targets import environment_option
from prefixledger.client.copies import Address, Copy, fetch
from prefixledger.client.shelf import dump_snapshot
from prefixledger.errors import BadInput
from prefixledger.remote import Remote
from prefixledger.writing import write_document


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
    remote = Remote.from_env()
    copies = [fetch(remote, _address(text, environment), time.time()) for text in prefixes]
    if document:
        write_document(copies[0].version.document, document)
    else:
        copies += _replacements(remote, copies)
        output.write_bytes(dump_snapshot(copies))
    for copy in copies:
        note = ", which has been rolled back," if copy.replaced_by else ""
        echo(f"Wrote {copy.version.prefix}@{copy.version.number}{note} to {document or output}.")


def _address(text: str, environment: str) -> Address:
    name, _, version = text.partition("@")
    is_number = version.isdecimal() and len(version) < 10
    return Address(name, environment, int(version) if is_number else version or None)


def _replacements(remote: Remote, copies: list[Copy]) -> list[Copy]:
    """An agent that pins a withdrawn version serves its replacement, so it needs that too."""
    return [
        fetch(remote, copy.saved.address._replace(version=copy.replaced_by), time.time())
        for copy in copies
        if copy.replaced_by
    ]
