"""The outbox. A message is saved in its event's transaction, and is sent after the commit."""

from collections.abc import Iterable
from typing import Any

from django.conf import settings
from django.db.models import Q, QuerySet

from registry import jobs
from registry.models import AuditEntry, Delivery, Destination, Prefix, User
from registry.notifications import tasks


def announce_entry(
    entry: AuditEntry, *, text: str = "", link: str = "", users: Iterable[User] = ()
) -> None:
    """Announce the write that `entry` records. The person who made it gets no email."""
    announce_event(
        event=entry.action,
        prefix=entry.prefix,
        subject=str(entry),
        text=text,
        link=link,
        users=[user for user in users if user.username != entry.actor],
        data={"actor": entry.actor, **entry.data},
    )


def announce_event(
    *,
    event: str,
    prefix: Prefix | None,
    subject: str,
    text: str = "",
    link: str = "",
    users: Iterable[User] = (),
    data: dict[str, Any] | None = None,
) -> list[Delivery]:
    """Queue a message for each subscriber, and an email for `users`. `link` is a local path."""
    url = settings.PUBLIC_URL + (link or (f"/admin/prefixes/{prefix}/" if prefix else "/admin/"))
    subscribers = list_subscribers(event).filter(Q(prefix=None) | Q(prefix=prefix))
    emails = sorted({user.email for user in users if user.email and user.is_active})
    recipients: list[Destination | str] = [*subscribers, *emails]
    body = f"{text}\n\n{url}".lstrip()
    facts = {"prefix": prefix and prefix.name, "url": url, **(data or {})}
    return [
        queue_message(to, event=event, prefix=prefix, subject=subject, text=body, data=facts)
        for to in recipients
    ]


def queue_message(
    to: Destination | str,
    *,
    event: str,
    subject: str,
    text: str,
    html: str = "",
    prefix: Prefix | None = None,
    data: dict[str, Any] | None = None,
) -> Delivery:
    """Queue a message for a destination or an email address. Only webhooks receive `data`."""
    delivery = Delivery.objects.create(
        destination=None if isinstance(to, str) else to,
        recipient=str(to),
        event=event,
        prefix=prefix,
        subject=" ".join(subject.split()),
        text=text,
        html=html,
        data=data or {},
    )
    jobs.enqueue_task(tasks.deliver)
    return delivery


def list_subscribers(event: str) -> QuerySet[Destination]:
    """List the active destinations that subscribe to this event, for any prefix."""
    names = [event, event.partition(".")[0]]
    return Destination.objects.filter(Q(events=[]) | Q(events__overlap=names), active=True)
