"""Where notifications go. Only admins manage destinations, since the server connects to them."""

import base64
import secrets
from collections.abc import Sequence

from django.core.exceptions import ValidationError
from django.core.validators import URLValidator, validate_email
from django.db import transaction
from django.db.models import QuerySet

from prefixledger.errors import BadInput
from registry import access, audit, clock, jobs, validation
from registry.access import Actor
from registry.errors import Conflict
from registry.models import Backoff, Delivery, Destination, Prefix
from registry.notifications import outbox, tasks
from registry.notifications.delivery import end_backoff

EVENT_FAMILIES = {
    "change": ("proposed", "rebased", "approved", "rejected", "commented"),
    "release": ("made", "canary", "promoted", "rolled_back"),
    "policy": ("changed", "environment", "owner"),
    "grant": ("added", "removed"),
    "fragment": ("saved", "taken_back"),
    "watch": (),
    "report": (),
}


@transaction.atomic
def create_destination(
    *,
    actor: Actor,
    name: str,
    channel: str,
    address: str,
    prefix: Prefix | None = None,
    events: Sequence[str] = (),
) -> Destination:
    """Create a destination. The caller shows a webhook's `secret` now, and never again."""
    access.require_admin(actor, "set destinations")
    destination = Destination(
        name=name, channel=channel, address=address, prefix=prefix, events=list(events)
    )
    if channel == Destination.Channel.WEBHOOK:
        destination.secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    _validate_destination(destination)
    validation.save_named_row(destination)
    summary = f"added the destination {name} ({channel}, {destination.shown_address})"
    audit.record_entry(
        actor, "destination.added", summary, prefix=prefix and prefix.name, events=events
    )
    return destination


@transaction.atomic
def set_active(*, actor: Actor, destination: Destination, active: bool) -> Destination:
    access.require_admin(actor, "set destinations")
    destination.active = active
    destination.save(update_fields=["active"])
    end_backoff(destination.pk)
    summary = f"switched the destination {destination} {'on' if active else 'off'}"
    audit.record_entry(actor, "destination.switched", summary, name=destination.name, active=active)
    return destination


@transaction.atomic
def send_test(*, actor: Actor, destination: Destination) -> Delivery:
    access.require_admin(actor, "test a destination")
    entry = audit.record_entry(actor, "destination.tested", f"sent a test message to {destination}")
    end_backoff(destination.pk)
    return outbox.queue_message(
        destination, event=entry.action, subject=str(entry), text="It arrived."
    )


@transaction.atomic
def retry_delivery(*, actor: Actor, delivery: Delivery) -> Delivery:
    """Send a message again now. One that has already failed for good gets one more attempt."""
    unsent = list_deliveries(actor).filter(pk=delivery.pk).exclude(status=Delivery.Status.SENT)
    if not unsent.update(status=Delivery.Status.PENDING, due_at=clock.now()):
        raise Conflict("That message has already been sent.")
    audit.record_entry(actor, "delivery.retried", f"retried {delivery}", delivery=delivery.pk)
    end_backoff(delivery.destination_id)
    jobs.enqueue_task(tasks.deliver)
    delivery.refresh_from_db()
    return delivery


def list_destinations(actor: Actor) -> QuerySet[Destination]:
    access.require_admin(actor, "see destinations")
    return Destination.objects.select_related("prefix", "backoff")


def get_mail_backoff(actor: Actor) -> Backoff | None:
    access.require_admin(actor, "see destinations")
    return Backoff.objects.filter(destination=None).first()


def list_deliveries(actor: Actor) -> QuerySet[Delivery]:
    access.require_admin(actor, "see or retry deliveries")
    return Delivery.objects.select_related("prefix", "destination__backoff")


def _validate_destination(destination: Destination) -> None:
    validation.check_row(destination)
    is_email = destination.channel == Destination.Channel.EMAIL
    try:
        (validate_email if is_email else URLValidator(["http", "https"]))(destination.address)
    except ValidationError as error:
        raise BadInput(error.messages[0], "address") from None
    for event in destination.events:
        family = event.partition(".")[0]
        names = [family, *(f"{family}.{verb}" for verb in EVENT_FAMILIES.get(family, ()))]
        known = names if family in EVENT_FAMILIES else list(EVENT_FAMILIES)
        if event not in known:
            raise BadInput(f"{event!r} is not one of {', '.join(known)}", "events")
