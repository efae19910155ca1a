"""Sending what is due in the outbox, at least once."""

import logging
from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet

from registry import channels, clock
from registry.models import Delivery

logger = logging.getLogger(__name__)

# The waits after each failure. The first outlasts a send, so it also covers a killed worker.
WAITS = [timedelta(minutes=minutes) for minutes in (1, 2, 5, 30, 120, 300, 600)]
LOG_KEPT = timedelta(days=90)


def send_due() -> None:
    reachable = Delivery.objects.all()
    while delivery := _claim(reachable):
        try:
            channels.send(delivery)
        except Exception as error:
            _failed(delivery, error)
            # A dead address costs one timeout a sweep, however many messages wait for it.
            if delivery.destination or isinstance(error, TimeoutError):
                reachable = reachable.exclude(destination=delivery.destination)
        else:
            delivery.status, delivery.error = Delivery.Status.SENT, ""
            delivery.sent_at = clock.now()
        delivery.save(update_fields=["status", "error", "sent_at"])


def prune() -> None:
    finished = Delivery.objects.exclude(status=Delivery.Status.PENDING)
    finished.filter(due_at__lt=clock.now() - LOG_KEPT).delete()


@transaction.atomic
def _claim(among: QuerySet[Delivery]) -> Delivery | None:
    due = among.filter(status=Delivery.Status.PENDING, due_at__lte=clock.now())
    if delivery := due.select_for_update(skip_locked=True).order_by("due_at", "pk").first():
        delivery.due_at = clock.now() + WAITS[min(delivery.attempts, len(WAITS) - 1)]
        delivery.attempts += 1
        delivery.save(update_fields=["due_at", "attempts"])
    return delivery


def _failed(delivery: Delivery, error: Exception) -> None:
    logger.warning("Delivery %s failed: %s", delivery.pk, type(error).__name__)
    delivery.error = str(error).replace("\0", "")[:500] or type(error).__name__
    if delivery.attempts > len(WAITS):
        delivery.status = Delivery.Status.FAILED
