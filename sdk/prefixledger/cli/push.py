from pathlib import Path

import click

from prefixledger.cli.output import echo
from prefixledger.cli.versions import derive_prefix_name, name_option, push_file
from prefixledger.client.remote import RegistryConnection
from prefixledger.errors import BadInput
from prefixledger.loading import load_file


@click.command("push")
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@name_option
@click.option("--message", "-m", help="By default, that of the file's last commit.")
@click.option("--base", metavar="VERSION", help="The version that this edit started from.")
def command(files: list[Path], name: str | None, message: str | None, base: str | None) -> None:
    """Save each file as a version, and print its id. Nothing is released.

    Content that has been saved before keeps its id, so this is safe to repeat.
    """
    if len({name or derive_prefix_name(file) for file in files}) < len(files):
        raise BadInput("These files would be saved to the same prefix. Push them one at a time.")
    documents = [load_file(file) for file in files]
    registry = RegistryConnection.from_env()
    for file, document in zip(files, documents, strict=True):
        echo(push_file(registry, file, document, name, message, base)["id"])
