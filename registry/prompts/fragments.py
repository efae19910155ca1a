"""Sections that several prefixes share, with their own owners and versions."""

from django.db import transaction
from django.db.models import QuerySet

from prefixledger.documents.json_values import MAX_BYTES
from prefixledger.errors import BadInput
from registry import access, audit, validation
from registry.access import Action, Actor
from registry.errors import NotFound
from registry.models import Environment, Fragment, FragmentVersion
from registry.notifications import outbox
from registry.prompts import ownership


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
