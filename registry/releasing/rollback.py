"""Rollback. It needs a reason, but no approval and no worker."""

from dataclasses import dataclass

from django.db import transaction

from registry import access
from registry.access import Action, Actor
from registry.errors import Conflict, Forbidden
from registry.models import Environment, Fragment, Release, Version
from registry.notifications import outbox
from registry.prompts import sections
from registry.releasing import history, releases


@dataclass(frozen=True)
class RollbackPlan:
    to: Version
    # The canary's version, the live one, or both in that order.
    withdraws: list[Version]
    aborts_canary: bool
    # Only an owner may go further back than the default target.
    needs_owner: bool
    # The pins, by fragment name, that callers would stop receiving.
    takes_back: dict[str, str]
    # The newest release when this was planned, to pass as `expected`.
    latest_release: Release | None


def plan_rollback(environment: Environment, to: Version | None = None) -> RollbackPlan:
    """Work out what a rollback would do. `to` must be one of `history.list_rollback_targets`."""
    targets = history.list_rollback_targets(environment)
    if not targets:
        raise Conflict(
            f"{environment} of {environment.prefix} has no earlier version to return to."
        )
    to = to or targets[0]
    if to not in targets:
        raise Conflict(
            f"A rollback returns only to an earlier version that {environment} has fully served "
            f"and not withdrawn, and {to} is not one. Propose it as a change."
        )
    served = [release.version for release in (environment.canary, environment.live) if release]
    withdraws = [version for version in served if version != to]
    takes_back = {
        name: pin
        for version in reversed(withdraws)
        for name, pin in sections.find_reverted_pins(version.document, to.document).items()
    }
    needs_owner = to != targets[0]
    return RollbackPlan(
        to, withdraws, bool(environment.canary), needs_owner, takes_back, environment.latest
    )


@transaction.atomic
def roll_back(
    *,
    actor: Actor,
    environment: Environment,
    reason: str,
    to: Version | None = None,
    expected: Release | None = None,
    let_finish: bool = False,
) -> Release:
    """Roll back, unless the newest release is no longer `expected`, as after a second click.

    Running conversations move at their next user turn, unless `let_finish` is set.
    """
    environment = releases.lock_at_release(actor, environment, expected)
    plan = plan_rollback(environment, to)
    if plan.needs_owner and (
        refusal := access.explain_refusal(Actor(actor.user), Action.MANAGE, environment.prefix)
    ):
        raise Forbidden(f"Only an owner can go further back than the default. {refusal}")
    replacements = [*plan.withdraws[1:], plan.to]
    for withdrawn, version in zip(plan.withdraws, replacements, strict=True):
        release = Release(
            environment=environment,
            version=version,
            withdraws=withdrawn,
            reason=reason,
            let_finish=let_finish,
        )
        releases.append_release(actor, release, takes_back=list(plan.takes_back.values()))
    for fragment in Fragment.objects.filter(name__in=plan.takes_back):
        _notify_fragment_owners(fragment, plan.takes_back[fragment.name], release)
    return release


@transaction.atomic
def abort_canary(
    *,
    actor: Actor,
    environment: Environment,
    reason: str,
    expected: Release | None = None,
    let_finish: bool = False,
) -> Release:
    """Roll back a running canary, and refuse if there is none."""
    releases.require_canary(releases.lock_at_release(actor, environment, expected))
    return roll_back(actor=actor, environment=environment, reason=reason, let_finish=let_finish)


def _notify_fragment_owners(fragment: Fragment, pin: str, release: Release) -> None:
    outbox.announce_event(
        event="fragment.taken_back",
        prefix=release.prefix,
        subject=f"{release.actor} took {pin} out of {release.prefix} in {release.environment}",
        text=f"It was a rollback to {release.version}. Reason: {release.reason}",
        users=access.list_holders(Action.MANAGE, fragment),
        data={"fragment": pin, "release": release.pk},
    )
