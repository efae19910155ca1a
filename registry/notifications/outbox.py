"""Messages are rows, written in the transaction of whatever they tell of and sent after it."""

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
    """Tell of a recorded write. Its actor needs no email about it."""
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
    """Tell every destination that listens, and email `users`. `link` is a path on this server."""
    url = settings.PUBLIC_URL + (link or (f"/admin/prefixes/{prefix}/" if prefix else "/admin/"))
    listening = list_subscribers(event).filter(Q(prefix=None) | Q(prefix=prefix))
    emails = sorted({user.email for user in users if user.email and user.is_active})
    recipients: list[Destination | str] = [*listening, *emails]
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
    """One message for one destination or email address. A webhook gets `data`; an email, `html`."""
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
    """Those that listen for this event, whatever their prefix."""
    names = [event, event.partition(".")[0]]
    return Destination.objects.filter(Q(events=[]) | Q(events__overlap=names), active=True)
