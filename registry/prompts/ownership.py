"""Owning teams and grants. Their subject is a prefix or a fragment, and both work alike."""

from typing import Any

from django.db import transaction

from prefixledger.errors import BadInput
from registry import access, audit, validation
from registry.access import Action, Actor, OwnedT
from registry.errors import Forbidden, NotFound
from registry.models import Grant, Owned, Prefix, Team, User
from registry.notifications import outbox


def lock_row(subject: OwnedT) -> OwnedT:
    """Lock the row and read it again. Rows that only refer to it can still be inserted."""
    return type(subject)._default_manager.select_for_update(no_key=True).get(pk=subject.pk)


def lock_subject(actor: Actor, action: Action, subject: OwnedT, environment: str = "") -> OwnedT:
    subject = lock_row(subject)
    access.require_access(actor, action, subject, environment)
    return subject


def create_subject(actor: Actor, subject: OwnedT, owner: str) -> OwnedT:
    """Save a new prefix or fragment. Its creator owns it, through the team or by a grant."""
    access.require_person(actor)
    validation.check_row(subject)
    if not actor.covers_prefix(subject.name) if isinstance(subject, Prefix) else actor.is_scoped:
        raise Forbidden(f"This token's scope does not include {subject.name!r}.")
    subject.owner = _get_or_create_team(actor, owner or actor.account.username)
    validation.save_named_row(subject)
    summary = f"created the {subject.kind} {subject}"
    audit.record_entry(actor, f"{subject.kind}.created", summary, subject, owner=subject.owner.name)
    if actor.user and not subject.owner.members.contains(actor.user):
        grant = Grant.objects.create(user=actor.user, role="owner", **{subject.kind: subject})
        _record_grant(actor, "grant.added", "granted", grant)
    return subject


@transaction.atomic
def update_subject(
    *, actor: Actor, subject: OwnedT, description: str | None = None, owner: str = ""
) -> OwnedT:
    subject = lock_subject(actor, Action.MANAGE, subject)
    if description not in (None, subject.description):
        subject.description = description or ""
        validation.save_row(subject)
        summary = f"changed the description of {subject}"
        action = f"{subject.kind}.described"
        audit.record_entry(actor, action, summary, subject, description=description)
    if owner and owner != subject.owner.name:
        earlier_owners = list(access.list_holders(Action.MANAGE, subject))
        summary = f"handed {subject} from team {subject.owner} to team {owner}"
        if isinstance(subject, Prefix):
            subject.handovers.create(from_team=subject.owner)
        subject.owner = _get_or_create_team(actor, owner)
        if not (subject.owner.group or subject.owner.members.exists()):
            raise BadInput(f"the team {owner!r} has no members, so nobody would own it", "owner")
        subject.save()
        entry = audit.record_entry(actor, "policy.owner", summary, subject, owner=owner)
        outbox.announce_entry(entry, users=[*earlier_owners, *subject.owner.members.all()])
    return subject


@transaction.atomic
def grant_role(
    *,
    actor: Actor,
    subject: Owned,
    role: str,
    user: User | None = None,
    team: Team | None = None,
    section: str = "",
) -> Grant:
    """Give a role to an account or a team, replacing any role that it had here."""
    subject = lock_subject(actor, Action.MANAGE, subject)
    if bool(user) == bool(team):
        raise BadInput("name either a user or a team", "user")
    if section and (role != Grant.Role.OWNER or not isinstance(subject, Prefix)):
        raise BadInput("only the owner role of a prefix can be given for a section", "section")
    key: dict[str, Any] = {subject.kind: subject, "user": user, "team": team, "section": section}
    validation.check_row(Grant(role=role, **key))
    if old := Grant.objects.filter(**key).exclude(role=role).first():
        revoke_grant(actor=actor, grant=old)
    grant, _ = Grant.objects.get_or_create(role=role, **key)
    _record_grant(actor, "grant.added", "granted", grant)
    return grant


@transaction.atomic
def revoke_grant(*, actor: Actor, grant: Grant) -> None:
    lock_subject(actor, Action.MANAGE, grant.subject)
    if not Grant.objects.filter(pk=grant.pk).exists():
        raise NotFound("That grant has already been removed.")
    # Recorded first, so that an owner who is being removed is still told.
    _record_grant(actor, "grant.removed", "removed the grant", grant)
    Grant.objects.filter(pk=grant.pk).delete()


def _record_grant(actor: Actor, action: str, verb: str, grant: Grant) -> None:
    subject = grant.subject
    facts = {"holder": grant.holder, "role": grant.role, "section": grant.section}
    entry = audit.record_entry(actor, action, f"{verb} {grant} on {subject}", subject, **facts)
    if grant.role == Grant.Role.OWNER:
        owners = access.list_holders(Action.MANAGE, subject)
        outbox.announce_entry(entry, users=[*owners, *grant.users])


def _get_or_create_team(actor: Actor, name: str) -> Team:
    """A new team holds only the account of the same name, so creating one gives no access."""
    try:
        validation.check_row(Team(name=name))
    except BadInput as error:
        raise BadInput(error.message, "owner") from None
    team, created = Team.objects.get_or_create(name=name)
    if created:
        team.members.set(access.list_people().filter(username=name))
        members = [user.username for user in team.members.all()]
        summary = f"created the team {team}"
        audit.record_entry(actor, "team.saved", summary, team=name, members=members)
    return team
