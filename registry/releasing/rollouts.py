"""Bringing one version of a fragment to the prefixes that include it.

Each prefix keeps its own gate, so a rollout is a set of ordinary changes, and one that is refused
does not hold back the others.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet

from prefixledger.documents.document import Document
from prefixledger.errors import BadInput
from registry import access, audit, jobs, validation
from registry.access import Action, Actor
from registry.errors import Conflict, Forbidden, NotFound, Refusal
from registry.models import Change, Environment, FragmentVersion, Prefix, Rollout, Version
from registry.prompts import fragments, ownership, prefixes, versions
from registry.releasing import changes, checks, releases, reviews


@dataclass(frozen=True)
class FragmentUse:
    """A prefix that serves the fragment, and what updating it would do."""

    prefix: Prefix
    pin: str
    checks: list[dict[str, Any]]
    forecast: dict[str, Any] | None


@dataclass(frozen=True)
class FragmentImpact:
    uses: list[FragmentUse]
    # How many other prefixes serve the fragment but are hidden from the reader.
    hidden: int


@dataclass(frozen=True)
class RolloutOutcome:
    prefix: Prefix
    change: Change | None
    refusal: str = ""


def measure_impact(
    actor: Actor, target: FragmentVersion, environment: str = "production"
) -> FragmentImpact:
    """Check and price an update of each prefix to `target`, which may be an unsaved draft."""
    access.require_access(actor, Action.VIEW, target.fragment)
    uses = [_assess_use(env, target) for env in _list_environments(actor, target, environment)]
    total = fragments.list_environments(target.fragment).filter(name=environment).count()
    return FragmentImpact(uses, total - len(uses))


def start_rollout(
    *, actor: Actor, target: FragmentVersion, reason: str, environment: str = "production"
) -> tuple[Rollout, list[RolloutOutcome]]:
    """Open a change for each prefix that is behind. Starting again adds to the same rollout."""
    rollout, behind = prepare_rollout(actor, target, reason, environment)
    outcomes = []
    for env in behind:
        try:
            outcomes.append(RolloutOutcome(env.prefix, open_change(actor, rollout, env, reason)))
        except (BadInput, Refusal) as error:
            outcomes.append(RolloutOutcome(env.prefix, None, str(error)))
    return rollout, outcomes


@transaction.atomic
def prepare_rollout(
    actor: Actor, target: FragmentVersion, reason: str, environment: str
) -> tuple[Rollout, list[Environment]]:
    """Find or create the rollout, and list the environments that are behind."""
    fragment = ownership.lock_subject(actor, Action.VIEW, target.fragment)
    rollout = Rollout(fragment_version=target, environment=environment, reason=reason)
    validation.check_row(rollout)
    serving = _list_environments(actor, target, environment)
    if not (behind := [env for env in serving if _is_behind(env, target)]):
        raise Conflict(f"No prefix that you can see is behind {target} in {environment}.")
    if all(access.explain_refusal(actor, Action.EDIT, env.prefix, env.name) for env in behind):
        raise Forbidden(f"You can edit none of the prefixes that are behind {target}.")
    if earlier := target.rollouts.filter(environment=environment).first():
        return earlier, behind
    rollout.author = actor.account
    rollout.save()
    summary = f"started the rollout of {rollout}"
    audit.record_entry(actor, "fragment.rollout", summary, fragment, rollout=rollout.pk)
    return rollout, behind


def open_change(actor: Actor, rollout: Rollout, env: Environment, reason: str) -> Change:
    """Open the rollout's change for one prefix, or return the one that is open already."""
    access.require_access(actor, Action.EDIT, env.prefix, env.name)
    # Without the lock, two people who start the rollout at once would each open a change.
    with jobs.hold_lock(f"rollout {rollout.pk} in environment {env.pk}"):
        if waiting := rollout.changes.filter(environment=env, status=Change.Status.OPEN).first():
            return waiting
        current = prefixes.get_environment(env.prefix, env.name)
        return _propose_update(actor, rollout, current, reason)


def approve_rollout(*, actor: Actor, rollout: Rollout, comment: str = "") -> list[RolloutOutcome]:
    return _apply_to_open_changes(actor, rollout, partial(reviews.approve_change, comment=comment))


def release_rollout(*, actor: Actor, rollout: Rollout) -> list[RolloutOutcome]:
    return _apply_to_open_changes(actor, rollout, releases.release_change)


def list_open_changes(actor: Actor, rollout: Rollout) -> QuerySet[Change]:
    rows = access.list_changes(actor).filter(rollout=rollout, status=Change.Status.OPEN)
    return rows.select_related("environment__prefix").order_by("pk")


def list_rollouts(actor: Actor) -> QuerySet[Rollout]:
    """A prefix's owners see a rollout that reaches them, though they may not read the fragment."""
    return Rollout.objects.select_related("fragment_version__fragment", "author").filter(
        Q(fragment_version__fragment__in=access.list_fragments(actor))
        | Q(pk__in=access.list_changes(actor).values("rollout"))
    )


def get_rollout(actor: Actor, pk: int) -> Rollout:
    if rollout := list_rollouts(actor).filter(pk=pk).first():
        return rollout
    raise NotFound(f"There is no rollout {pk}, or you have no access to it.")


def _list_environments(
    actor: Actor, target: FragmentVersion, environment: str
) -> QuerySet[Environment]:
    rows = fragments.list_environments(target.fragment).filter(name=environment)
    rows = rows.filter(prefix__in=access.list_prefixes(actor)).prefetch_related("live__version")
    return rows.order_by("prefix__name")


def _get_live_version(env: Environment) -> Version:
    assert env.live
    return env.live.version


def _find_pins(env: Environment, target: FragmentVersion) -> dict[int, int]:
    """Map the index of each live section that includes the fragment to its pinned number."""
    system = _get_live_version(env).document.system
    pins = ((section.include or "").partition("@") for section in system)
    name = target.fragment.name
    return {index: int(pin[2]) for index, pin in enumerate(pins) if pin[0] == name}


def _is_behind(env: Environment, target: FragmentVersion) -> bool:
    return any(number < target.number for number in _find_pins(env, target).values())


def _update_document(env: Environment, target: FragmentVersion) -> Document:
    found = dict.fromkeys(_find_pins(env, target), target)
    return fragments.insert_fragments(_get_live_version(env).document, found)


def _assess_use(env: Environment, target: FragmentVersion) -> FragmentUse:
    pin = f"{target.fragment}@{min(_find_pins(env, target).values())}"
    try:
        version = Version(prefix=env.prefix, stored=_update_document(env, target).dumps())
    except BadInput as error:
        fault = checks.CheckResult("document", str(error), blocks=True, severity="error")
        return FragmentUse(env.prefix, pin, [asdict(fault)], None)
    change = Change(environment=env, version=version, base=_get_live_version(env))
    checks.run_checks(change)
    return FragmentUse(env.prefix, pin, change.checks, change.forecast)


def _propose_update(actor: Actor, rollout: Rollout, env: Environment, reason: str) -> Change:
    target, base = rollout.fragment_version, _get_live_version(env)
    if not _is_behind(env, target):
        raise Conflict(f"{env.prefix} is no longer behind {target} in {env.name}.")
    document = _update_document(env, target)
    message = f"Update to {target} by {target.author}: {target.message}"[:10_000]
    version, _ = versions.save_version(
        actor=actor, prefix=env.prefix, document=document, message=message, base=base
    )
    return changes.propose_change(
        actor=actor,
        version=version,
        environment=env.name,
        reason=reason,
        base=base,
        rollout=rollout,
    )


def _apply_to_open_changes(
    actor: Actor, rollout: Rollout, write: Callable[..., object]
) -> list[RolloutOutcome]:
    outcomes = []
    for change in list_open_changes(actor, rollout):
        try:
            write(actor=actor, change=change)
            outcomes.append(RolloutOutcome(change.prefix, change))
        except (BadInput, Refusal) as error:
            outcomes.append(RolloutOutcome(change.prefix, change, str(error)))
    return outcomes
