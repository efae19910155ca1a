"""Approving, rejecting and commenting on a change."""

from django.db import transaction

from prefixledger.errors import BadInput
from registry import audit, changes, gate, outbox, ownership, validation
from registry.access import Actor
from registry.errors import Conflict, Forbidden
from registry.models import Change, Review


@transaction.atomic
def approve(
    *, actor: Actor, change: Change, comment: str = "", revision: int | None = None
) -> Review:
    """`revision` is the one that the reviewer read, so that a rebase cannot slip under them."""
    state = _lock(actor, change)
    changes.require_open(state.change)
    if reason := why_not_approve(actor, state):
        raise Forbidden(reason)
    if (change.revision if revision is None else revision) != state.change.revision:
        raise Conflict(f"Change {change.pk} has been rebased since you read it. Read it again.")
    return _add(actor, state.change, Review.Verdict.APPROVE, "approved", comment)


@transaction.atomic
def reject(*, actor: Actor, change: Change, comment: str = "") -> Review:
    """Close the change for good. Its own authors may do this too."""
    state = _lock(actor, change)
    change = changes.require_open(state.change)
    if not can_reject(actor, state):
        raise Forbidden("Only its authors, and the owners of what it touches, can reject a change.")
    change.status = Change.Status.REJECTED
    change.save(update_fields=["status"])
    return _add(actor, change, Review.Verdict.REJECT, "rejected", comment)


@transaction.atomic
def comment(*, actor: Actor, change: Change, comment: str) -> Review:
    change = _lock(actor, change).change
    if not comment.strip():
        raise BadInput("This field cannot be blank.", "comment")
    return _add(actor, change, Review.Verdict.COMMENT, "commented", comment)


def why_not_approve(actor: Actor, state: gate.State) -> str:
    """Why `actor` cannot approve this change and who can, or "" if they can."""
    if state.counts(actor.account):
        return ""
    fault = (
        "You saved, proposed or rebased this change, so your approval would not count."
        if state.contributed(actor.account)
        else "You own nothing that this change touches."
    )
    return " ".join([fault, *state.missing])


def can_reject(actor: Actor, state: gate.State) -> bool:
    return state.counts(actor.account) or state.contributed(actor.account)


def _lock(actor: Actor, change: Change) -> gate.State:
    ownership.locked(change.prefix)
    change = changes.get(actor, change.pk)
    if not (
        actor.covers_prefix(change.prefix.name)
        and actor.covers_environment(change.environment.name)
    ):
        raise Forbidden("This change is outside this token's scope.")
    return gate.state(change)


def _add(actor: Actor, change: Change, verdict: str, verb: str, text: str) -> Review:
    review = Review(
        change=change, revision=change.revision, user=actor.account, verdict=verdict, comment=text
    )
    validation.save(review)
    did = "commented on" if verdict == Review.Verdict.COMMENT else verb
    summary = f"{did} {change}, {change.version} for {change.environment}"
    facts = {"change": change.pk, "revision": change.revision, "comment": text}
    entry = audit.record(actor, f"change.{verb}", summary, change.prefix, **facts)
    outbox.announce(entry, text=text, link=changes.link(change), users=change.contributors.all())
    return review
