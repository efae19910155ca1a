"""Prefixes, their environments and their policy."""

from decimal import Decimal
from typing import TypedDict, Unpack

from django.db import transaction

from registry import access, audit, validation
from registry.access import Action, Actor
from registry.errors import NotFound
from registry.models import Environment, Prefix
from registry.notifications import outbox
from registry.prompts import ownership
from registry.rows import get_or_none

DEFAULT_ENVIRONMENTS = {"staging": False, Environment.PRODUCTION: True}


class Policy(TypedDict, total=False):
    daily_budget: Decimal | None
    auto_rollback: bool


@transaction.atomic
def create_prefix(*, actor: Actor, name: str, description: str = "", owner: str = "") -> Prefix:
    prefix = ownership.create_subject(actor, Prefix(name=name, description=description), owner)
    for environment, protected in DEFAULT_ENVIRONMENTS.items():
        prefix.environments.create(name=environment, protected=protected)
    return prefix


@transaction.atomic
def set_policy(*, actor: Actor, prefix: Prefix, **policy: Unpack[Policy]) -> Prefix:
    prefix = ownership.lock_subject(actor, Action.MANAGE, prefix)
    changed = {key: value for key, value in policy.items() if getattr(prefix, key) != value}
    if changed:
        before = {key: getattr(prefix, key) for key in changed}
        for key, value in changed.items():
            setattr(prefix, key, value)
        validation.save_row(prefix)
        edits = ", ".join(f"{key} from {before[key]} to {changed[key]}" for key in changed)
        summary = f"changed the policy of {prefix}: {edits}"
        entry = audit.record_entry(
            actor, "policy.changed", summary, prefix, before=before, after=changed
        )
        outbox.announce_entry(entry, users=access.list_holders(Action.MANAGE, prefix))
    return prefix


@transaction.atomic
def set_environment(*, actor: Actor, prefix: Prefix, name: str, protected: bool) -> Environment:
    """Add an environment, or change whether it is protected."""
    prefix = ownership.lock_subject(actor, Action.MANAGE, prefix)
    added = Environment(prefix=prefix, name=name)
    validation.check_row(added)
    environment = prefix.environments.filter(name=name).first() or added
    if environment is added or environment.protected != protected:
        environment.protected = protected
        environment.save()
        summary = f"made {name} of {prefix} {'protected' if protected else 'open to editors'}"
        entry = audit.record_entry(
            actor, "policy.environment", summary, prefix, environment=name, protected=protected
        )
        outbox.announce_entry(entry, users=access.list_holders(Action.MANAGE, prefix))
    return environment


def get_environment(prefix: Prefix, name: str) -> Environment:
    """Read an environment from the database. The caller has already checked access."""
    rows = prefix.environments.select_related("live__version", "canary__version")
    if environment := name.isprintable() and get_or_none(rows, name=name):
        return environment
    known = ", ".join(prefix.environments.values_list("name", flat=True))
    raise NotFound(f"{prefix} has no environment {name!r}. It has {known}.", field="environment")


def lock_environment(actor: Actor, environment: Environment) -> Environment:
    """Check that `actor` may edit the environment, lock its prefix, and read it again."""
    prefix = ownership.lock_subject(actor, Action.EDIT, environment.prefix, environment.name)
    return get_environment(prefix, environment.name)
