"""Bringing one version of a fragment to the prefixes that include it.

Each prefix keeps its own gate, so a rollout is a set of ordinary changes, and one that is refused
does not hold back the others.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet

from prefixledger.document import Document
from prefixledger.errors import BadInput
from registry import (
    access,
    audit,
    changes,
    checks,
    fragments,
    includes,
    ownership,
    releases,
    reviews,
    validation,
    versions,
)
from registry.access import Action, Actor
from registry.errors import Conflict, Forbidden, NotFound, Refusal
from registry.models import Change, Environment, FragmentVersion, Prefix, Rollout, Version


@dataclass(frozen=True)
class Use:
    """A prefix that serves the fragment, and what updating it would do."""

    prefix: Prefix
    pin: str
    checks: list[dict[str, Any]]
    forecast: dict[str, Any] | None


@dataclass(frozen=True)
class Impact:
    uses: list[Use]
    # How many more prefixes serve it that the reader may not see.
    hidden: int


@dataclass(frozen=True)
class Outcome:
    prefix: Prefix
    change: Change | None
    refusal: str = ""


def impact(actor: Actor, target: FragmentVersion, environment: str = "production") -> Impact:
    """`target` may be a `fragments.draft`."""
    access.require(actor, Action.VIEW, target.fragment)
    uses = [_use(place, target) for place in _places(actor, target, environment)]
    total = fragments.serving(target.fragment).filter(name=environment).count()
    return Impact(uses, total - len(uses))


def start(
    *, actor: Actor, target: FragmentVersion, reason: str, environment: str = "production"
) -> tuple[Rollout, list[Outcome]]:
    """Open a change for each prefix that is behind. Starting again adds to the same rollout."""
    with transaction.atomic():
        fragment = ownership.lock(actor, Action.VIEW, target.fragment)
        rollout = Rollout(fragment_version=target, environment=environment, reason=reason)
        validation.check(rollout)
        behind = [
            place
            for place in _places(actor, target, environment)
            if any(number < target.number for number in _pins(place, target).values())
        ]
        if not behind:
            raise Conflict(f"No prefix that you can see is behind {target} in {environment}.")
        if all(access.why_not(actor, Action.EDIT, each.prefix, environment) for each in behind):
            raise Forbidden(f"You can edit none of the prefixes that are behind {target}.")
        if earlier := target.rollouts.filter(environment=environment).first():
            rollout = earlier
        else:
            rollout.author = actor.account
            rollout.save()
            summary = f"started the rollout of {rollout}"
            audit.record(actor, "fragment.rollout", summary, fragment, rollout=rollout.pk)
    return rollout, [
        _attempt(each.prefix, None, _open, actor, rollout, each, reason) for each in behind
    ]


def approve(*, actor: Actor, rollout: Rollout, comment: str = "") -> list[Outcome]:
    return _for_each_open(
        actor, rollout, lambda change: reviews.approve(actor=actor, change=change, comment=comment)
    )


def release(*, actor: Actor, rollout: Rollout) -> list[Outcome]:
    return _for_each_open(
        actor, rollout, lambda change: releases.release(actor=actor, change=change)
    )


def visible(actor: Actor) -> QuerySet[Rollout]:
    """A prefix's owners see a rollout that reaches them, though they may not read the fragment."""
    return Rollout.objects.select_related("fragment_version__fragment", "author").filter(
        Q(fragment_version__fragment__in=access.fragments(actor))
        | Q(pk__in=access.changes(actor).values("rollout"))
    )


def get(actor: Actor, pk: int) -> Rollout:
    if rollout := visible(actor).filter(pk=pk).first():
        return rollout
    raise NotFound(f"There is no rollout {pk}, or you have no access to it.")


def _places(actor: Actor, target: FragmentVersion, environment: str) -> QuerySet[Environment]:
    rows = fragments.serving(target.fragment).filter(name=environment)
    rows = rows.filter(prefix__in=access.prefixes(actor)).prefetch_related("live__version")
    return rows.order_by("prefix__name")


def _live(place: Environment) -> Version:
    assert place.live
    return place.live.version


def _pins(place: Environment, target: FragmentVersion) -> dict[int, int]:
    """The fragment's pinned number at each index among the live system sections."""
    pins = ((section.include or "").partition("@") for section in _live(place).document.system)
    name = target.fragment.name
    return {index: int(pin[2]) for index, pin in enumerate(pins) if pin[0] == name}


def _updated(place: Environment, target: FragmentVersion) -> Document:
    found = dict.fromkeys(_pins(place, target), target)
    return includes.with_fragments(_live(place).document, found)


def _use(place: Environment, target: FragmentVersion) -> Use:
    pin = f"{target.fragment}@{min(_pins(place, target).values())}"
    try:
        version = Version(prefix=place.prefix, stored=_updated(place, target).dumps())
    except BadInput as error:
        fault = checks.Check("document", str(error), blocks=True, severity="error")
        return Use(place.prefix, pin, [asdict(fault)], None)
    change = Change(environment=place, version=version, base=_live(place))
    checks.assess(change)
    return Use(place.prefix, pin, change.checks, change.forecast)


def _open(actor: Actor, rollout: Rollout, place: Environment, reason: str) -> Change:
    access.require(actor, Action.EDIT, place.prefix, place.name)
    if waiting := rollout.changes.filter(environment=place, status=Change.Status.OPEN).first():
        return waiting
    target, base = rollout.fragment_version, _live(place)
    version, _ = versions.save(
        actor=actor,
        prefix=place.prefix,
        document=_updated(place, target),
        message=f"Update to {target} by {target.author}: {target.message}"[:10_000],
        base=base,
    )
    return changes.propose(
        actor=actor,
        version=version,
        environment=place.name,
        reason=reason,
        base=base,
        rollout=rollout,
    )[0]


def _for_each_open(
    actor: Actor, rollout: Rollout, act: Callable[[Change], object]
) -> list[Outcome]:
    rows = access.changes(actor).filter(rollout=rollout, status=Change.Status.OPEN).order_by("pk")
    rows = rows.select_related("environment__prefix")
    return [_attempt(change.prefix, change, act, change) for change in rows]


def _attempt(prefix: Prefix, change: Change | None, act: Callable[..., Any], *args: Any) -> Outcome:
    try:
        result = act(*args)
    except (BadInput, Refusal) as error:
        return Outcome(prefix, change, str(error))
    return Outcome(prefix, change or result)
