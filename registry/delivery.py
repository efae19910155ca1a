"""Sending what is due in the outbox, at least once."""

import logging
from datetime import timedelta

from django.db import transaction

from registry import channels, clock
from registry.models import Delivery

logger = logging.getLogger(__name__)

# The waits after each failure. The first outlasts a send, so it also covers a killed worker.
WAITS = [timedelta(minutes=minutes) for minutes in (1, 2, 5, 30, 120, 300, 600)]


def send_due() -> None:
    down: set[int | None] = set()
    while delivery := _claim(skipping=down):
        try:
            channels.send(delivery)
        except Exception as error:
            _failed(delivery, error)
            # A dead address costs one timeout a sweep, however many messages wait for it.
            if delivery.destination_id:
                down.add(delivery.destination_id)
        else:
            delivery.status, delivery.error = Delivery.Status.SENT, ""
            delivery.sent_at = clock.now()
        delivery.save(update_fields=["status", "error", "sent_at"])


@transaction.atomic
def _claim(skipping: set[int | None]) -> Delivery | None:
    due = Delivery.objects.filter(status=Delivery.Status.PENDING, due_at__lte=clock.now())
    rows = due.exclude(destination__in=skipping).select_for_update(skip_locked=True)
    if delivery := rows.order_by("due_at", "pk").first():
        delivery.due_at = clock.now() + WAITS[min(delivery.attempts, len(WAITS) - 1)]
        delivery.attempts += 1
        delivery.save(update_fields=["due_at", "attempts"])
    return delivery


def _failed(delivery: Delivery, error: Exception) -> None:
    logger.warning("Delivery %s failed: %s", delivery.pk, type(error).__name__)
    delivery.error = str(error).replace("\0", "")[:500] or type(error).__name__
    if delivery.attempts > len(WAITS):
        delivery.status = Delivery.Status.FAILED
