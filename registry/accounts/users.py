"""Accounts and teams. An account is never deleted or renamed, because history names it."""

from collections.abc import Iterable

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction

from prefixledger.errors import BadInput
from registry import access, audit, validation
from registry.access import Actor
from registry.errors import Conflict
from registry.models import Team, User


@transaction.atomic
def create_user(
    *, actor: Actor, username: str, role: str = "member", email: str = "", password: str = ""
) -> User:
    """Without a password, the account can use only tokens."""
    access.require_admin(actor, "create an account")
    user = User(username=username, role=role, email=email)
    _set_password(user, password)
    validation.check_row(user)
    # Sign-in ignores letter case.
    if User.objects.filter(username__iexact=username).exists():
        raise Conflict(f"The user name {username!r} is taken.")
    validation.save_named_row(user)
    record_new_user(actor, user)
    return user


def record_new_user(actor: Actor, user: User) -> None:
    summary = f"created the account {user} with the role {user.role}"
    audit.record_entry(actor, "user.created", summary, user=user.username, role=user.role)


@transaction.atomic
def update_user(
    *,
    actor: Actor,
    user: User,
    role: str | None = None,
    email: str | None = None,
    is_active: bool | None = None,
    password: str = "",
) -> User:
    """Update an account. An argument that is None, or an empty password, changes nothing."""
    access.require_admin(actor, "change an account")
    admins = User.objects.filter(role=User.Role.ADMIN, is_active=True)
    # Locked, so that two admins cannot remove each other at once.
    was_last_admin = list(admins.select_for_update(no_key=True).order_by("pk")) == [user]
    user = User.objects.select_for_update(no_key=True).get(pk=user.pk)
    given = {"role": role, "email": email, "is_active": is_active}
    changed = {key: new for key, new in given.items() if new not in (None, getattr(user, key))}
    if "role" in changed and User.Role.AGENT in (role, user.role):
        raise BadInput("an agent cannot become a person, nor a person an agent", "role")
    for key, value in changed.items():
        setattr(user, key, value)
    if password:
        _set_password(user, password)
        changed["password"] = "changed"
    validation.save_row(user)
    if was_last_admin and not admins.exists():
        raise Conflict(f"{user} is the only admin. Make another one first.")
    if changed:
        summary = f"changed {user}: " + ", ".join(f"{key} {new}" for key, new in changed.items())
        audit.record_entry(actor, "user.changed", summary, user=user.username, **changed)
    return user


@transaction.atomic
def save_team(
    *, actor: Actor, name: str, members: Iterable[User] | None = None, group: str | None = None
) -> Team:
    """Create or update the team with this name. An argument that is None changes nothing."""
    access.require_admin(actor, "change a team")
    validation.check_row(Team(name=name, group=group or ""))
    team, _ = Team.objects.select_for_update(no_key=True).get_or_create(name=name)
    if group is not None:
        team.group = group
        team.save()
    if members is not None:
        team.members.set(members)
    names = [user.username for user in team.members.all()]
    summary = f"saved the team {team} with {', '.join(names) or 'no members'}"
    audit.record_entry(actor, "team.saved", summary, team=name, members=names, group=team.group)
    return team


@transaction.atomic
def sync_teams(*, user: User, groups: list[str]) -> None:
    """Make the user's teams match their identity provider's groups. Other teams are unchanged."""
    current = set(user.teams.exclude(group=""))
    wanted = {team for team in Team.objects.exclude(group="") if team.group in groups}
    user.teams.remove(*current - wanted)
    user.teams.add(*wanted - current)
    for verb, teams in (("joined", wanted - current), ("left", current - wanted)):
        for team in teams:
            summary = f"{verb} the team {team}, following the group {team.group}"
            audit.record_entry(
                Actor(user), f"team.{verb}", summary, team=team.name, user=user.username
            )


def _set_password(user: User, password: str) -> None:
    if password and user.role == User.Role.AGENT:
        raise BadInput("an agent uses tokens, and has no password", "password")
    validation.check_text(password, "password")
    try:
        if password:
            validate_password(password, user)
    except ValidationError as error:
        raise BadInput(" ".join(error.messages), "password") from None
    user.set_password(password or None)
