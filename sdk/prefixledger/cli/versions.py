"""What the commands that talk to a registry share: naming a version, and saving one."""

import re
from contextlib import suppress
from pathlib import Path

import click

from prefixledger.cli.output import echo
from prefixledger.client.remote import RegistryConnection, build_path
from prefixledger.documents.document import Document
from prefixledger.documents.tools import JsonObject
from prefixledger.errors import BadInput, Refused
from prefixledger.loading import git, load_file, name_file_in_errors

MAX_MESSAGE_LENGTH = 10_000

environment_option = click.option(
    "--environment",
    "-e",
    default="production",
    envvar="PREFIXLEDGER_ENVIRONMENT",
    show_default=True,
)
name_option = click.option("--name", help="The prefix. By default, the file's name.")


def derive_prefix_name(file: Path) -> str:
    return re.sub(r"[^a-z0-9._-]+", "-", file.stem.lower())


def format_version(version: JsonObject) -> str:
    return f"{version['prefix']}@{version['number']}"


def find_version(
    registry: RegistryConnection, reference: str, prefix: str | None = None
) -> JsonObject:
    """Find a version by its id, as `name@number` or, if `prefix` is given, by its number."""
    if re.fullmatch(r"[0-9a-f]{64}", reference):
        return registry.get(build_path("versions", reference))
    name, _, number = reference.rpartition("@")
    if (name or prefix) and re.fullmatch(r"[0-9]{1,9}", number):
        return registry.get(build_path("prefixes", name or prefix, "versions", number))
    raise BadInput(f"{reference!r} is not a version id or name@number, and no file has that name.")


def find_or_push_version(registry: RegistryConnection, target: str, name: str | None) -> JsonObject:
    """Push `target` if it is a file, and otherwise find the version that it names."""
    if (file := Path(target)).is_file():
        return push_file(registry, file, load_file(file), name)
    return find_version(registry, target)


def push_file(
    registry: RegistryConnection,
    file: Path,
    document: Document,
    name: str | None,
    message: str | None = None,
    base: str | None = None,
) -> JsonObject:
    name = name or derive_prefix_name(file)
    base_id = base and find_version(registry, base, name)["id"]
    message = message or _read_commit_message(file) or f"Pushed {file.name}"
    with name_file_in_errors(file):
        version, new = save_version(registry, name, document, message, base=base_id)
    echo(f"{file} is {'now' if new else 'already'} {format_version(version)}.", err=True)
    return version


def save_version(
    registry: RegistryConnection, name: str, document: Document, message: str, **more: object
) -> tuple[JsonObject, bool]:
    """Return the saved version and whether it is new. A missing prefix is created."""
    path = build_path("prefixes", name, "versions")
    body = {"document": document.data, "message": message[:MAX_MESSAGE_LENGTH], **more}
    try:
        response = registry.send_json(path, body)
    except Refused as refusal:
        if refusal.status != 404 or not _create_prefix(registry, name):
            raise
        response = registry.send_json(path, body)
    return response.json(), response.status == 201


def _create_prefix(registry: RegistryConnection, name: str) -> bool:
    try:
        registry.post("/prefixes", {"name": name})
    except Refused as refusal:
        if refusal.status != 409:
            raise
        return False
    echo(f"Created the prefix {name}.", err=True)
    return True


def _read_commit_message(file: Path) -> str | None:
    with suppress(BadInput):
        if not git.is_modified(file):
            return next((revision.message for revision in git.list_revisions(file, limit=1)), None)
    return None
