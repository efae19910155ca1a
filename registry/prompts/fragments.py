"""Sections that several prefixes share: saving them, and filling them into documents."""

from django.db import transaction
from django.db.models import Q, QuerySet

from prefixledger.documents.document import Document, Section
from prefixledger.documents.json_values import MAX_BYTES
from prefixledger.errors import BadInput
from registry import access, audit, validation
from registry.access import Action, Actor
from registry.errors import NotFound
from registry.models import Environment, Fragment, FragmentVersion, Prefix
from registry.notifications import outbox
from registry.prompts import ownership
from registry.rows import get_or_none


@transaction.atomic
def create_fragment(*, actor: Actor, name: str, description: str = "", owner: str = "") -> Fragment:
    return ownership.create_subject(actor, Fragment(name=name, description=description), owner)


@transaction.atomic
def save_version(
    *, actor: Actor, fragment: Fragment, text: str, message: str
) -> tuple[FragmentVersion, bool]:
    """Save a text. Return its version and whether that is new. Prefixes change only by rollout."""
    fragment = ownership.lock_subject(actor, Action.EDIT, fragment)
    version = draft_version(fragment, text)
    version.author, version.message = actor.account, message
    validation.check_row(version)
    if (latest := fragment.versions.first()) and latest.text == text:
        return latest, False
    version.save()
    facts = {"fragment": fragment.name, "number": version.number, "message": message}
    entry = audit.record_entry(actor, "fragment.saved", f"saved {version}", fragment, **facts)
    prefixes = {environment.prefix for environment in list_environments(fragment)}
    owners = access.list_holders(Action.MANAGE, fragment, *prefixes)
    outbox.announce_entry(entry, text=message, users=owners)
    return version, True


def draft_version(fragment: Fragment, text: str) -> FragmentVersion:
    """Build the next version without saving it, so that an edit can be priced first."""
    validation.check_text(text, "text")
    if len(text.encode()) > MAX_BYTES:
        raise BadInput(f"is over the limit of {MAX_BYTES >> 20} MB", "text")
    return FragmentVersion(fragment=fragment, number=fragment.versions.count() + 1, text=text)


def get_version(fragment: Fragment, number: int | None = None) -> FragmentVersion:
    """Get a version, by default the newest. The caller has already checked access."""
    rows = fragment.versions.all() if number is None else fragment.versions.filter(number=number)
    if version := rows.first():
        return version
    raise NotFound(f"{fragment} has no such version.")


def list_environments(fragment: Fragment) -> QuerySet[Environment]:
    """List every environment whose live version includes the fragment, without checking access."""
    rows = Environment.objects.filter(live__version__fragments__fragment=fragment)
    return rows.select_related("prefix").distinct()


def resolve_includes(
    actor: Actor, prefix: Prefix, document: Document
) -> tuple[Document, list[FragmentVersion]]:
    """Return the document with its fragments filled in, and the versions of those fragments."""
    if not any(section.include for section in document.system):
        return document, []
    # A prefix's editors may use any fragment version that the prefix already includes.
    included = FragmentVersion.objects.filter(included_in__prefix=prefix)
    readable = FragmentVersion.objects.filter(
        Q(fragment__in=access.list_fragments(actor)) | Q(pk__in=included)
    )
    found: dict[int, FragmentVersion] = {}
    size = 0
    for index, section in enumerate(document.system):
        if section.include:
            found[index] = _get_pinned_version(readable, section, f"document.system[{index}]")
            if (size := size + len(found[index].text)) > MAX_BYTES:
                raise BadInput(f"is over {MAX_BYTES >> 20} MB with its fragments", "document")
    return insert_fragments(document, found), list(found.values())


def insert_fragments(document: Document, found: dict[int, FragmentVersion]) -> Document:
    """Return the document with each fragment version at its index in the system sections."""
    system = list(document.data["system"])
    for index, version in found.items():
        name = document.system[index].name
        system[index] = {"name": name, "text": version.text, "include": str(version)}
    return Document.parse({**document.data, "system": system})


def _get_pinned_version(
    readable: QuerySet[FragmentVersion], section: Section, field: str
) -> FragmentVersion:
    name, _, number = str(section.include).partition("@")
    version = get_or_none(readable.select_related("fragment"), fragment__name=name, number=number)
    if not version:
        fault = f"there is no fragment {section.include}, or you have no access to it"
        raise BadInput(fault, f"{field}.include")
    if section.resolved and section.text != version.text:
        raise BadInput(
            f"is not the text of {version}. Remove `text` to take the fragment's, "
            "or remove `include` to keep your own",
            f"{field}.text",
        )
    return version
