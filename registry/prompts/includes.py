"""Fills in the text of the fragments that a document includes."""

from django.db.models import Q, QuerySet

from prefixledger.documents.document import Document, Section
from prefixledger.documents.json_values import MAX_BYTES
from prefixledger.errors import BadInput
from registry import access
from registry.access import Actor
from registry.models import FragmentVersion, Prefix
from registry.rows import get_or_none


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
