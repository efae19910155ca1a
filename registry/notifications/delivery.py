"""Sends the outbox's messages when they are due, each at least once."""

import logging
from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet

from registry import clock
from registry.models import Delivery
from registry.notifications import channels

logger = logging.getLogger(__name__)

# The delay after each failure. The first is longer than a send, so it also covers a killed worker.
RETRY_DELAYS = [timedelta(minutes=minutes) for minutes in (1, 2, 5, 30, 120, 300, 600)]
LOG_RETENTION = timedelta(days=90)


def send_due_messages() -> None:
    reachable = Delivery.objects.all()
    while delivery := _claim_delivery(reachable):
        try:
            channels.send_delivery(delivery)
        except Exception as error:
            _record_failure(delivery, error)
            # Skip its other messages, so that a dead address costs only one timeout per run.
            if delivery.destination or isinstance(error, TimeoutError):
                reachable = reachable.exclude(destination=delivery.destination)
        else:
            delivery.status, delivery.error = Delivery.Status.SENT, ""
            delivery.sent_at = clock.now()
        delivery.save(update_fields=["status", "error", "sent_at"])


def purge_delivery_log() -> None:
    finished = Delivery.objects.exclude(status=Delivery.Status.PENDING)
    finished.filter(due_at__lt=clock.now() - LOG_RETENTION).delete()


@transaction.atomic
def _claim_delivery(deliveries: QuerySet[Delivery]) -> Delivery | None:
    due = deliveries.filter(status=Delivery.Status.PENDING, due_at__lte=clock.now())
    if delivery := due.select_for_update(skip_locked=True).order_by("due_at", "pk").first():
        delivery.due_at = clock.now() + RETRY_DELAYS[min(delivery.attempts, len(RETRY_DELAYS) - 1)]
        delivery.attempts += 1
        delivery.save(update_fields=["due_at", "attempts"])
    return delivery


def _record_failure(delivery: Delivery, error: Exception) -> None:
    logger.warning("Delivery %s failed: %s", delivery.pk, type(error).__name__)
    delivery.error = str(error).replace("\0", "")[:500] or type(error).__name__
    if delivery.attempts > len(RETRY_DELAYS):
        delivery.status = Delivery.Status.FAILED
