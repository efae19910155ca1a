"""Proposing a version for an environment, and rebasing a proposal onto the live version."""

from collections.abc import Iterable, Iterator
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from prefixledger.documents.document import Document
from prefixledger.errors import BadInput
from registry import access, audit, validation
from registry.access import Action, Actor
from registry.errors import Conflict, NotFound
from registry.models import Change, Environment, Fragment, FragmentVersion, Rollout, User, Version
from registry.notifications import outbox
from registry.prompts import prefixes, sections, versions
from registry.releasing import checks, gate
from registry.rows import get_or_none


class AlreadyLive(Conflict):
    pass


def propose_change(
    *,
    actor: Actor,
    version: Version,
    environment: str,
    reason: str,
    canary: int | None = None,
    base: Version | None = None,
    rollout: Rollout | None = None,
) -> Change:
    """Open a change. Repeating a proposal that is still open returns that one."""
    access.require_access(actor, Action.EDIT, version.prefix, environment)
    if base and base.prefix_id != version.prefix_id:
        raise BadInput(f"is not a version of {version.prefix}", "base")
    target = prefixes.get_environment(version.prefix, environment)
    live = target.live_version
    proposal: dict[str, Any] = {
        "environment": target,
        "version": version,
        "base": live and (base or version.base or live),
        "canary": clean_canary_percent(target, 100 if canary is None else canary),
        "reason": reason,
        "author": actor.account,
        "rollout": rollout,
    }
    change = Change(**proposal)
    validation.check_row(change)
    _check_against_live(change)
    with transaction.atomic():
        prefixes.lock_environment(actor, target)
        alike = Change.objects.filter(status=Change.Status.OPEN, **proposal)
        if same := alike.filter(seen_release=change.seen_release).first():
            alike.filter(pk=same.pk).update(checks=change.checks, forecast=change.forecast)
            return alike.get(pk=same.pk)
        _submit_revision(actor, change, "proposed")
    return change


def rebase_change(*, actor: Actor, change: Change) -> Change:
    """Make the same edits on what is live now. Earlier approvals do not cover the result."""
    access.require_access(actor, Action.EDIT, change.prefix, change.environment.name)
    environment = prefixes.get_environment(change.prefix, change.environment.name)
    state = gate.load_state(change)
    change = require_open(state.change)
    if not state.needs_rebase:
        raise Conflict("Its base is live, so there is nothing to rebase.")
    original, live = change.version, environment.live_version
    merged = sections.merge_documents(*map(_get_document, (change.base, original, live)))
    change.environment, change.base = environment, live
    change.version = Version(prefix=change.prefix, number=original.number, stored=merged.dumps())
    _check_against_live(change)
    with transaction.atomic():
        latest = prefixes.lock_environment(actor, environment).latest
        if latest != environment.latest or not _filter_same_revision(change).exists():
            raise Conflict(f"Change {change.pk} moved while it was being rebased. Try again.")
        change.version, _ = versions.save_version(
            actor=actor,
            prefix=change.prefix,
            base=live,
            document=merged,
            message=original.message,
            author=original.author,
        )
        change.revision += 1
        _submit_revision(actor, change, "rebased")
    return change


def rerun_checks(change: Change) -> Change:
    """Run the checks again, since traffic, prices and the budget can change during review."""
    related = ("version", "environment__prefix", "environment__live__version")
    change = Change.objects.select_related(*related).get(pk=change.pk)
    if change.status == Change.Status.OPEN:
        checks.run_checks(change)
        _filter_same_revision(change).update(checks=change.checks, forecast=change.forecast)
    return change


def get_change(actor: Actor, pk: int) -> Change:
    rows = access.list_changes(actor).select_related("environment__prefix")
    if change := get_or_none(rows, pk=pk):
        return change
    raise NotFound(f"There is no change {pk}, or you have no access to it.")


def require_open(change: Change) -> Change:
    if change.status != Change.Status.OPEN:
        raise Conflict(f"Change {change.pk} has already been {change.status}.")
    return change


def clean_canary_percent(environment: Environment, percent: int) -> int | None:
    """Validate a percentage. Return None for 100, which is a full release."""
    if not 1 <= percent <= 100:
        raise BadInput("must be a percentage from 1 to 100", "canary")
    if percent < 100 and not environment.live:
        raise Conflict(f"A canary needs a control, and nothing is live in {environment} yet.")
    return percent if percent < 100 else None


def announce_step(
    actor: Actor, change: Change, verb: str, text: str, users: Iterable[User], **facts: object
) -> None:
    """Record a step of a change in the audit log, and tell `users` and the destinations."""
    did = "commented on" if verb == "commented" else verb
    action, summary = f"change.{verb}", f"{did} {change}, {change.version} for {change.environment}"
    entry = audit.record_entry(actor, action, summary, change.prefix, change=change.pk, **facts)
    outbox.announce_entry(entry, text=text, link=f"/admin/changes/{change.pk}/", users=users)


def _filter_same_revision(change: Change) -> QuerySet[Change]:
    return Change.objects.filter(pk=change.pk, revision=change.revision, status=Change.Status.OPEN)


def _get_document(version: Version | None) -> Document:
    return version.document if version else sections.EMPTY


def _check_against_live(change: Change) -> None:
    """Run the checks. Call this before locking, so that a rollback never waits for a check."""
    environment, live = change.environment, change.environment.live_version
    if live and live.stored == change.version.stored:
        raise AlreadyLive(f"{live} is already live in {environment}.")
    change.seen_release = environment.latest.pk if environment.latest else 0
    checks.run_checks(change)


def _find_unreviewed_fragments(pins: set[str]) -> Iterator[str]:
    """Yield the fragments whose pinned text no owner saved. An editor could have emptied it."""
    rows = FragmentVersion.objects.select_related("fragment").defer("text")
    for name, _, number in (pin.partition("@") for pin in pins):
        version = rows.get(fragment__name=name, number=int(number))
        if not access.list_holders(Action.MANAGE, version.fragment).filter(pk=version.author_id):
            yield name


def _submit_revision(actor: Actor, change: Change, verb: str) -> None:
    # A change can be released only while its base is live, so it is compared with its base.
    before, after = _get_document(change.base), change.version.document
    change.touched = sections.list_touched(before, after)
    change.save()
    change.contributors.add(actor.account, change.version.author)
    guarded = list(sections.find_reverted_pins(before, after))
    guarded += _find_unreviewed_fragments(sections.find_updated_pins(before, after))
    change.guarded_fragments.set(Fragment.objects.filter(name__in=guarded))
    facts = {
        "environment": change.environment.name,
        "version": change.version.digest,
        "base": change.base and change.base.digest,
        "canary": change.canary,
        "reason": change.reason,
    }
    approvers = [user for each in gate.load_state(change).awaited for user in each.approvers]
    announce_step(actor, change, verb, change.reason, approvers, **facts)
