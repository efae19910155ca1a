"""Releasing a change, and raising or promoting its canary."""

from django.db import transaction
from django.db.models import Max

from registry import access, audit, validation
from registry.access import Action, Actor
from registry.errors import Conflict, GateClosed
from registry.models import AuditEntry, Change, Environment, Release
from registry.notifications import outbox
from registry.prompts import prefixes
from registry.releasing import changes, gate


def release_change(
    *, actor: Actor, change: Change, override: str = "", canary: int | None = None
) -> Release:
    """Release a change. `override` is an admin's reason for passing a closed gate.

    `canary` starts at a different percentage than the one proposed. The approvals cover that too.
    """
    access.require_access(actor, Action.EDIT, change.prefix, change.environment.name)
    if override := override.strip():
        access.require_admin(Actor(actor.user), "override the gate")
    assessed = changes.rerun_checks(change)
    with transaction.atomic():
        environment = prefixes.lock_environment(actor, change.environment)
        state = gate.load_state(change)
        change = state.change
        if state.conflicts or (state.objections and not override):
            raise GateClosed(state.missing)
        if (change.revision, change.base) != (assessed.revision, assessed.environment.live_version):
            raise Conflict(f"Change {change.pk} moved while it was being checked. Read it again.")
        if canary is not None:
            change.canary = changes.clean_canary_percent(environment, canary)
            _require_raise(environment, canary)
        change.status = Change.Status.RELEASED
        change.save(update_fields=["status", "canary"])
        release = Release(
            environment=environment,
            version=change.version,
            canary=change.canary,
            change=change,
            reason=change.reason,
            override=override if state.objections else "",
        )
        return append_release(actor, release, overridden=state.objections)


@transaction.atomic
def raise_canary(
    *, actor: Actor, environment: Environment, percent: int, expected: Release | None = None
) -> Release:
    """The approval that started a canary covers raising it. At 100 it is promoted."""
    environment = lock_at_release(actor, environment, expected)
    running = require_canary(environment)
    _require_raise(environment, percent)
    release = Release(
        environment=environment,
        version=running.version,
        canary=changes.clean_canary_percent(environment, percent),
        change=running.change,
        reason=running.reason,
        override=running.override,
    )
    return append_release(actor, release)


def require_canary(environment: Environment) -> Release:
    if not environment.canary:
        raise Conflict(f"No canary is running in {environment}.")
    return environment.canary


def lock_at_release(
    actor: Actor, environment: Environment, expected: Release | None
) -> Environment:
    """Lock the environment. Refuse if `expected`, which the caller saw, is no longer newest."""
    environment = prefixes.lock_environment(actor, environment)
    if expected and expected != environment.latest:
        raise Conflict(f"{environment} has had another release since you looked. Look again.")
    return environment


def append_release(actor: Actor, release: Release, **facts: object) -> Release:
    """Make a release take effect. The caller holds the lock and has checked access."""
    environment = release.environment
    release.prefix = environment.prefix
    release.number = release.prefix.releases.aggregate(last=Max("number", default=0))["last"] + 1
    release.kind = _choose_kind(release)
    release.previous = environment.live
    release.actor = actor.name
    validation.save_row(release)
    if release.canary:
        environment.canary = release
    else:
        environment.live, environment.canary = release, None
    environment.save(update_fields=["live", "canary"])
    text = release.reason + (f"\nOverride: {release.override}" if release.override else "")
    owners = access.list_holders(Action.MANAGE, release.prefix) if environment.protected else ()
    outbox.announce_entry(_record_release(actor, release, facts), text=text, users=owners)
    return release


def _require_raise(environment: Environment, percent: int) -> None:
    if environment.canary and percent <= (environment.canary.canary or 0):
        raise Conflict(f"The canary is at {environment.canary.canary}%, and can only be raised.")


def _choose_kind(release: Release) -> Release.Kind:
    if release.withdraws:
        return Release.Kind.ROLLBACK
    if release.canary:
        return Release.Kind.CANARY
    return Release.Kind.PROMOTE if release.environment.canary else Release.Kind.RELEASE


def _record_release(actor: Actor, release: Release, facts: dict[str, object]) -> AuditEntry:
    version, env = release.version, release.environment
    action, summary = {
        Release.Kind.RELEASE: ("made", f"released {version} to {env}"),
        Release.Kind.CANARY: ("canary", f"released {version} to {release.canary}% of {env}"),
        Release.Kind.PROMOTE: ("promoted", f"promoted {version} to all of {env}"),
        Release.Kind.ROLLBACK: ("rolled_back", f"rolled {env} back to {version}"),
    }[Release.Kind(release.kind)]
    if release.let_finish:
        summary += ", letting running conversations finish"
    return audit.record_entry(
        actor,
        f"release.{action}",
        summary + (", overriding the gate" if release.override else ""),
        release.prefix,
        release=release.pk,
        environment=env.name,
        version=version.digest,
        canary=release.canary,
        withdraws=release.withdraws and release.withdraws.digest,
        change=release.change_id,
        reason=release.reason,
        override=release.override,
        **facts,
    )
