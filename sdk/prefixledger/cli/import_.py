from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, get_args

import click

from prefixledger import loading
from prefixledger.cli.output import echo
from prefixledger.cli.versions import derive_prefix_name, format_version, name_option, save_version
from prefixledger.client.remote import RegistryConnection
from prefixledger.documents.document import Document
from prefixledger.documents.slots import Rate, SlotSyntax
from prefixledger.errors import BadInput
from prefixledger.loading import git, guessing
from prefixledger.loading.writing import write_document

RATES = (*(rate.label for rate in Rate), "none")

DocumentConverter = Callable[[Any, str], Document]


def _parse_rates(context: object, option: object, pairs: list[str]) -> dict[str, str]:
    rates = {name: rate for name, _, rate in (pair.partition("=") for pair in pairs)}
    if not set(rates.values()) <= set(RATES):
        raise click.BadParameter(f"write NAME=RATE, where RATE is one of {', '.join(RATES)}")
    return rates


@click.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@name_option
@click.option("--model", help="The model that the prompt is sent to.")
@click.option(
    "--syntax", type=click.Choice(get_args(SlotSyntax)), help="Use this syntax, not the guess."
)
@click.option(
    "--variable",
    "rates",
    multiple=True,
    callback=_parse_rates,
    metavar="NAME=RATE",
    help="Correct a guessed rate. `none` leaves the slot as plain text.",
)
@click.option("--output", "-o", type=Path, help="Also write the latest document to this file.")
@click.option("--dry-run", is_flag=True, help="Save nothing. This needs no registry.")
def command(
    file: Path,
    name: str | None,
    model: str | None,
    syntax: str | None,
    rates: dict[str, str],
    output: Path | None,
    dry_run: bool,
) -> None:
    """Save a prompt file's git history as versions, with its authors, dates and messages.

    Nothing is released, and a repeat adds only what is new.
    """

    def convert(value: Any, filename: str) -> Document:
        is_text = isinstance(value, str)
        found = guessing.guess_document(value, filename, syntax, rates) if is_text else None
        document = found or loading.to_document(value)
        return Document.parse(document.data | {"model": model}) if model else document

    if output and output.resolve() == file.resolve():
        raise BadInput("--output would overwrite the prompt itself. Give it another name.")
    history = list(_read_history(file, convert))
    if not history:
        raise BadInput(f"No revision of {file} can be read as a prompt.")
    for variable in rates:
        if not any(variable in document.dumps() for _, document in history):
            raise BadInput(f"no revision of {file} mentions {variable!r}", "--variable")
    latest = history[-1][1]
    _show_variables(latest)
    if output:
        write_document(latest, output)
    if dry_run:
        echo(f"Found {len(history)} revisions, and saved nothing.")
    else:
        _save_history(RegistryConnection.from_env(), name or derive_prefix_name(file), history)


def _read_history(
    file: Path, convert: DocumentConverter
) -> Iterator[tuple[git.GitRevision, Document]]:
    try:
        revisions = git.list_revisions(file)
    except BadInput as reason:
        echo(f"{file} is imported as it is, without a history. git says: {reason}", err=True)
        value = loading.read_file(file)
        revision = git.GitRevision("", "", "", f"Imported {file.name}", "")
        with loading.name_file_in_errors(file):
            yield revision, convert(value, file.name)
        return
    if git.is_shallow(file):
        echo("This clone is shallow. `git fetch --unshallow` gets the older history.", err=True)
    if git.is_modified(file):
        echo(f"The uncommitted changes to {file} are left out.", err=True)
    for revision in revisions:
        if (content := git.read_revision(file, revision)) is not None:
            try:
                yield revision, convert(loading.parse_text(content, revision.path), revision.path)
            except BadInput as error:
                echo(f"Skipped {revision.commit[:10]}: {revision.path}: {error}", err=True)


def _show_variables(document: Document) -> None:
    echo(f"Slot syntax: {document.syntax}")
    for name, variable in document.variables.items():
        echo(f"  {name}: {variable.rate.label}")
    if document.variables:
        echo("Check each rate. --variable NAME=RATE corrects one, and --syntax the syntax.")
    if document.syntax == "jinja":
        echo("Before a release, put any Jinja options and included templates under `jinja`.")


def _save_history(
    registry: RegistryConnection, name: str, history: list[tuple[git.GitRevision, Document]]
) -> None:
    added = 0
    for revision, document in history:
        message = revision.message or f"Commit {revision.commit[:10]}"
        origin = {"author": revision.author[:300] or None, "authored_at": revision.date or None}
        version, new = save_version(registry, name, document, message, **origin)
        added += new
    echo(
        f"Imported {len(history)} revisions, {added} of them new. "
        f"The latest is {format_version(version)}."
    )
