"""Access control. Every route asks here, and anything that is not granted is refused."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, TypeVar

from django.db.models import Q, QuerySet

from registry.errors import Forbidden, NotFound
from registry.models import Change, Fragment, Grant, Handover, Owned, Prefix, Team, Token, User
from registry.rows import get_or_none

OwnedT = TypeVar("OwnedT", bound=Owned)


class Action(StrEnum):
    FETCH = "fetch"
    VIEW = "view"  # Any version, diff, figure or report.
    REPORT = "report usage for"
    EDIT = "edit"  # Save, propose, release and roll back.
    MANAGE = "manage"  # Grants, policy and the owning team.


_EDITORS = Q(role__in=[Grant.Role.EDITOR, Grant.Role.OWNER])
_GRANTS_FOR = {
    Action.FETCH: Q(),
    Action.VIEW: Q(),
    Action.REPORT: _EDITORS,
    Action.EDIT: _EDITORS,
    Action.MANAGE: Q(role=Grant.Role.OWNER, section=""),
}
_KINDS = ("prefix", "fragment")
_AGENT_ACTIONS = {Action.FETCH, Action.REPORT}
_AGENTS_ONLY = "An agent's token can only fetch and report usage within its scope."
_OUT_OF_SCOPE = "This token's scope does not include the environment {!r}."


@dataclass(frozen=True)
class Actor:
    """Who is acting: an account, limited by its token's scope. `SYSTEM` is the server itself."""

    user: User | None
    token: Token | None = None

    @property
    def name(self) -> str:
        # No account can be named "(system)".
        return self.user.username if self.user else "(system)"

    @property
    def role(self) -> str:
        return self.user.role if self.user else User.Role.ADMIN

    @property
    def is_agent(self) -> bool:
        return self.role == User.Role.AGENT

    @property
    def is_admin(self) -> bool:
        """A token with a scope does not count, because an admin could issue a wider token."""
        return self.role == User.Role.ADMIN and not self.is_scoped

    @property
    def is_scoped(self) -> bool:
        return not (self.covers_prefix(Token.EVERY) and self.covers_environment(Token.EVERY))

    @property
    def default_environment(self) -> str:
        if self.token and not self.covers_environment("production"):
            return self.token.environments[0]
        return "production"

    def covers_prefix(self, name: str) -> bool:
        return not self.token or not {name, Token.EVERY}.isdisjoint(self.token.prefixes)

    def covers_environment(self, name: str) -> bool:
        return not self.token or not {name, Token.EVERY}.isdisjoint(self.token.environments)

    @property
    def account(self) -> User:
        if not self.user:
            raise Forbidden("This must carry the name of an account.")
        return self.user


SYSTEM = Actor(None)


def _filter_granted(model: type[OwnedT], actor: Actor, action: Action) -> QuerySet[OwnedT]:
    rows = model._default_manager.all()
    if actor.user and not actor.user.is_active:
        return rows.none()
    if actor.is_agent:
        return rows if actor.token and model is Prefix and action in _AGENT_ACTIONS else rows.none()
    if actor.role == User.Role.ADMIN:
        return rows
    teams = Team.objects.filter(members=actor.account)
    grants = Grant.objects.filter(_GRANTS_FOR[action], Q(user=actor.user) | Q(team__in=teams))
    return rows.filter(Q(owner__in=teams) | Q(pk__in=grants.values(model.__name__.lower())))


def list_prefixes(actor: Actor, action: Action = Action.VIEW) -> QuerySet[Prefix]:
    rows = _limit_to_scope(_filter_granted(Prefix, actor, action), actor)
    # Policy and grants affect every environment, so managing needs all of them in scope.
    if action == Action.MANAGE and not actor.covers_environment(Token.EVERY):
        return rows.none()
    return rows


def list_former_prefixes(actor: Actor) -> QuerySet[Prefix]:
    """List what the actor's teams have handed over. They still see the figures of their time."""
    person = list_people().filter(username=actor.name)
    handovers = Handover.objects.filter(from_team__members__in=person)
    return _limit_to_scope(Prefix.objects.filter(pk__in=handovers.values("prefix")), actor)


def _limit_to_scope(rows: QuerySet[Prefix], actor: Actor) -> QuerySet[Prefix]:
    if actor.token and not actor.covers_prefix(Token.EVERY):
        return rows.filter(name__in=actor.token.prefixes)
    return rows


def list_fragments(actor: Actor, action: Action = Action.VIEW) -> QuerySet[Fragment]:
    """A token with a scope can only view, and only the fragments that its prefixes include."""
    rows = _filter_granted(Fragment, actor, action)
    if not actor.is_scoped:
        return rows
    included = Fragment.objects.filter(versions__included_in__prefix__in=list_prefixes(actor))
    return rows.filter(pk__in=included) if action == Action.VIEW else rows.none()


def list_changes(actor: Actor) -> QuerySet[Change]:
    """List the changes to the actor's prefixes, and those that they must approve for a fragment."""
    guarded = Change.objects.filter(guarded_fragments__in=list_fragments(actor, Action.MANAGE))
    visible = Q(environment__prefix__in=list_prefixes(actor))
    return Change.objects.filter(visible | Q(pk__in=guarded))


def is_allowed(actor: Actor, action: Action, subject: Owned) -> bool:
    return _list_allowed(type(subject), actor, action).filter(pk=subject.pk).exists()


def _list_allowed(model: type[Owned], actor: Actor, action: Action) -> QuerySet[Any]:
    return list_prefixes(actor, action) if model is Prefix else list_fragments(actor, action)


def list_holders(action: Action, *subjects: Owned) -> QuerySet[User]:
    """List the people who may do this through a grant or the owning team, and not as admins."""
    on = {f"{kind}__in": [each for each in subjects if each.kind == kind] for kind in _KINDS}
    grants = Grant.objects.filter(_GRANTS_FOR[action], Q(**on, _connector=Q.OR))
    owning = [each.owner_id for each in subjects]
    teams = Team.objects.filter(Q(pk__in=owning) | Q(grants__in=grants))
    return list_people().filter(Q(grants__in=grants) | Q(teams__in=teams)).distinct()


def list_people() -> QuerySet[User]:
    return User.objects.filter(is_active=True).exclude(role=User.Role.AGENT)


def explain_refusal(actor: Actor, action: Action, subject: Owned, environment: str = "") -> str:
    """Say why the action is refused and whom to ask. Return "" if it is allowed."""
    if environment and not actor.covers_environment(environment):
        return _OUT_OF_SCOPE.format(environment)
    if is_allowed(actor, action, subject):
        return ""
    if actor.is_agent:
        return _AGENTS_ONLY
    names = [user.username for user in list_holders(action, subject)[:10]]
    return f"You cannot {action} {subject}. Ask {' or '.join([*names, 'an admin'])}."


def require_access(actor: Actor, action: Action, subject: Owned, environment: str = "") -> None:
    if reason := explain_refusal(actor, action, subject, environment):
        read_action = Action.FETCH if isinstance(subject, Prefix) else Action.VIEW
        if not is_allowed(actor, read_action, subject):
            raise _not_found_error(subject.kind, subject.name)
        raise Forbidden(reason)


def require_scope(actor: Actor, environment: str) -> None:
    if not actor.covers_environment(environment):
        raise Forbidden(_OUT_OF_SCOPE.format(environment))


def require_admin(actor: Actor, task: str) -> None:
    if not actor.is_admin:
        raise Forbidden(f"Only an admin can {task}, and not with a token that has a scope.")


def require_person(actor: Actor) -> None:
    if actor.is_agent:
        raise Forbidden(_AGENTS_ONLY)


def get_prefix(actor: Actor, name: str, action: Action = Action.VIEW) -> Prefix:
    return _get_by_name(Prefix, actor, name, action)


def get_fragment(actor: Actor, name: str, action: Action = Action.VIEW) -> Fragment:
    return _get_by_name(Fragment, actor, name, action)


def _get_by_name(model: type[OwnedT], actor: Actor, name: str, action: Action) -> OwnedT:
    name_is = Q(name=name) if name.isprintable() else Q(pk=None)
    if allowed := get_or_none(_list_allowed(model, actor, action).filter(name_is)):
        return allowed
    subject = model._default_manager.filter(name_is).first()
    if not subject:
        raise _not_found_error(model.__name__.lower(), name)
    require_access(actor, action, subject)
    return subject


def _not_found_error(kind: str, name: str) -> NotFound:
    return NotFound(f"There is no {kind} named {name!r}, or you have no access to it.")
