"""What the commands that talk to a registry share: naming a version, and saving one."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from prefixledger.cli.output import echo
from prefixledger.client.remote import Refused, RegistryConnection, build_path
from prefixledger.documents.document import Document
from prefixledger.errors import BadInput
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


def format_version(version: dict[str, Any]) -> str:
    return f"{version['prefix']}@{version['number']}"


def find_version(
    remote: RegistryConnection, reference: str, prefix: str | None = None
) -> dict[str, Any]:
    """By id or `name@number`; within a prefix, also by its number alone."""
    if re.fullmatch(r"[0-9a-f]{64}", reference):
        return remote.get(build_path("versions", reference))
    name, _, number = reference.rpartition("@")
    if (name or prefix) and re.fullmatch(r"[0-9]{1,9}", number):
        return remote.get(build_path("prefixes", name or prefix, "versions", number))
    raise BadInput(f"{reference!r} is not a version id or name@number, and no file has that name.")


def find_or_push_version(
    remote: RegistryConnection, target: str, name: str | None
) -> dict[str, Any]:
    """As `find_version`, or the version that a file holds, which is saved if it is new."""
    file = Path(target)
    return (
        push_file(remote, file, load_file(file), name)
        if file.is_file()
        else find_version(remote, target)
    )


def push_file(
    remote: RegistryConnection,
    file: Path,
    document: Document,
    name: str | None,
    message: str | None = None,
    base: str | None = None,
) -> dict[str, Any]:
    name = name or derive_prefix_name(file)
    base_id = base and find_version(remote, base, name)["id"]
    message = message or _read_commit_message(file) or f"Pushed {file.name}"
    with name_file_in_errors(file):
        version, new = save_version(remote, name, document, message, base=base_id)
    echo(f"{file} is {'now' if new else 'already'} {format_version(version)}.", err=True)
    return version


def save_version(
    remote: RegistryConnection, name: str, document: Document, message: str, **more: object
) -> tuple[dict[str, Any], bool]:
    """The version and whether it is new. The prefix is created if need be."""
    path = build_path("prefixes", name, "versions")
    body = {"document": document.data, "message": message[:MAX_MESSAGE_LENGTH], **more}
    try:
        answer = remote.send(path, body)
    except Refused as refusal:
        if refusal.status != 404 or not _create_prefix(remote, name):
            raise
        answer = remote.send(path, body)
    return answer.json(), answer.status == 201


def _create_prefix(remote: RegistryConnection, name: str) -> bool:
    try:
        remote.post("/prefixes", {"name": name})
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
