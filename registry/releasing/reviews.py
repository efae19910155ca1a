"""Approving, rejecting and commenting on a change."""

from django.db import transaction

from prefixledger.errors import BadInput
from registry import validation
from registry.access import Actor
from registry.errors import Conflict, Forbidden
from registry.models import Change, Review
from registry.prompts import ownership
from registry.releasing import changes, gate


@transaction.atomic
def approve_change(
    *, actor: Actor, change: Change, comment: str = "", revision: int | None = None
) -> Review:
    """Approve the `revision` that the reviewer read. Refuse if it has been rebased since."""
    state = _lock_change(actor, change)
    changes.require_open(state.change)
    if reason := explain_approval_refusal(actor, state):
        raise Forbidden(reason)
    if (change.revision if revision is None else revision) != state.change.revision:
        raise Conflict(f"Change {change.pk} has been rebased since you read it. Read it again.")
    return _add_review(actor, state.change, Review.Verdict.APPROVE, "approved", comment)


@transaction.atomic
def reject_change(*, actor: Actor, change: Change, comment: str = "") -> Review:
    """Close the change for good. Its own authors may do this too."""
    state = _lock_change(actor, change)
    change = changes.require_open(state.change)
    if not can_reject(actor, state):
        raise Forbidden("Only its authors, and the owners of what it touches, can reject a change.")
    change.status = Change.Status.REJECTED
    change.save(update_fields=["status"])
    return _add_review(actor, change, Review.Verdict.REJECT, "rejected", comment)


@transaction.atomic
def add_comment(*, actor: Actor, change: Change, comment: str) -> Review:
    change = _lock_change(actor, change).change
    if not comment.strip():
        raise BadInput("This field cannot be blank.", "comment")
    return _add_review(actor, change, Review.Verdict.COMMENT, "commented", comment)


def explain_approval_refusal(actor: Actor, state: gate.GateState) -> str:
    """Say why `actor` cannot approve this change, and who can. Return "" if they can."""
    if state.can_approve(actor.account):
        return ""
    if state.is_contributor(actor.account):
        fault = "You saved, proposed or rebased this change, so your approval would not count."
    else:
        fault = "You own nothing that this change touches."
    return " ".join([fault, *state.missing])


def can_reject(actor: Actor, state: gate.GateState) -> bool:
    return state.can_approve(actor.account) or state.is_contributor(actor.account)


def _lock_change(actor: Actor, change: Change) -> gate.GateState:
    ownership.lock_row(change.prefix)
    change = changes.get_change(actor, change.pk)
    prefix, environment = change.prefix.name, change.environment.name
    if not (actor.covers_prefix(prefix) and actor.covers_environment(environment)):
        raise Forbidden("This change is outside this token's scope.")
    return gate.load_state(change)


def _add_review(actor: Actor, change: Change, verdict: str, verb: str, text: str) -> Review:
    review = Review(
        change=change, revision=change.revision, user=actor.account, verdict=verdict, comment=text
    )
    validation.save_row(review)
    facts = {"revision": change.revision, "comment": text}
    changes.announce_step(actor, change, verb, text, change.contributors.all(), **facts)
    return review
