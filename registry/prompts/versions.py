"""Saving and finding versions."""

from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from prefixledger.documents.document import Document, make_version_id
from prefixledger.errors import BadInput
from registry import access, audit, validation
from registry.access import Action, Actor
from registry.errors import NotFound
from registry.models import Prefix, User, Version
from registry.prompts import fragments, ownership
from registry.rows import get_or_none


@transaction.atomic
def save_version(
    *,
    actor: Actor,
    prefix: Prefix,
    document: Any,
    message: str,
    base: Version | None = None,
    original_author: str = "",
    original_date: datetime | None = None,
    author: User | None = None,
) -> tuple[Version, bool]:
    """Save a mapping or a Document. Return its version, and whether that is new.

    A rebase passes `author`, so that the lines stay attributed to the person who wrote them.
    """
    access.require_access(actor, Action.EDIT, prefix)
    if base and base.prefix_id != prefix.pk:
        raise BadInput(f"is not a version of {prefix}", "base")
    resolved, included = fragments.resolve_includes(actor, prefix, _parse_document(document))
    version = Version(
        digest=make_version_id(prefix.name, resolved.dumps()),
        prefix=ownership.lock_row(prefix),
        stored=resolved.dumps(),
        author=author or actor.account,
        message=message,
        base=base,
        original_author=original_author,
        original_date=original_date,
    )
    latest = prefix.versions.defer("stored").order_by("-number").first()
    version.number, version.parent = latest.number + 1 if latest else 1, base or latest
    validation.check_row(version)
    if existing := get_or_none(prefix.versions.all(), digest=version.digest):
        return existing, False
    version.save()
    version.fragments.add(*included)
    facts = {"version": version.digest, "number": version.number, "message": message}
    audit.record_entry(actor, "version.saved", f"saved {version}", prefix, **facts)
    return version, True


def list_versions(prefix: Prefix) -> QuerySet[Version]:
    """List the versions, newest first, without loading their documents."""
    rows = prefix.versions.select_related("author", "parent", "base")
    return rows.defer("stored", "parent__stored", "base__stored")


def get_version(actor: Actor, digest: str, action: Action = Action.VIEW) -> Version:
    version = digest.isprintable() and get_or_none(_list_allowed(actor, action), digest=digest)
    if not version:
        raise NotFound(f"There is no version {digest!r}, or you have no access to it.")
    return version


def get_by_number(actor: Actor, name: str, number: int, action: Action = Action.VIEW) -> Version:
    rows = _list_allowed(actor, action)
    version = name.isprintable() and get_or_none(rows, prefix__name=name, number=number)
    if not version:
        raise NotFound(f"There is no version {name}@{number}, or you have no access to it.")
    return version


def _list_allowed(actor: Actor, action: Action) -> QuerySet[Version]:
    allowed = access.list_prefixes(actor, action)
    return Version.objects.select_related("prefix").filter(prefix__in=allowed)


def _parse_document(document: Any) -> Document:
    try:
        return document if isinstance(document, Document) else Document.parse(document)
    except BadInput as error:
        raise BadInput(error.message, f"document.{error.field}".rstrip(".")) from None
