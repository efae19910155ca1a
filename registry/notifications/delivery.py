"""Sends the outbox's messages when they are due, each at least once.

One worker at a time serves a destination, so one that hangs takes only that worker. In this module,
a destination of None is the mail server, which takes the email that is addressed to people.
"""

import logging
from collections.abc import Callable
from datetime import timedelta

from django.db import transaction
from django.db.models import Min, QuerySet

from registry import clock, jobs
from registry.models import Backoff, Delivery
from registry.notifications import channels

logger = logging.getLogger(__name__)

# The delay after each failure. The first is longer than a send, so it also covers a killed worker.
RETRY_DELAYS = [timedelta(minutes=minutes) for minutes in (1, 2, 5, 30, 120, 300, 600)]
# How long a destination that is down is left alone, after each failure in a row.
BACKOFF_DELAYS = [timedelta(minutes=minutes) for minutes in (1, 2, 5, 15)]
GIVE_UP_AFTER = sum(RETRY_DELAYS, timedelta())
LOG_RETENTION = timedelta(days=90)


def send_due_messages(wake: Callable[[], None] = lambda: None) -> None:
    """Send what is due. `wake` asks another worker to serve the other destinations meanwhile."""
    jobs.process_due_keys("destination", _list_due_destinations, _send_next_message, wake)


def end_backoff(destination_id: int | None) -> None:
    """Let the next message be tried now. If it fails too, the back-off goes on growing."""
    Backoff.objects.filter(destination=destination_id).update(retry_at=clock.now())


def purge_delivery_log() -> None:
    finished = Delivery.objects.exclude(status=Delivery.Status.PENDING)
    finished.filter(due_at__lt=clock.now() - LOG_RETENTION).delete()


def _list_due_messages() -> QuerySet[Delivery]:
    due = Delivery.objects.filter(status=Delivery.Status.PENDING, due_at__lte=clock.now())
    for backoff in Backoff.objects.filter(retry_at__gt=clock.now()):
        due = due.exclude(destination=backoff.destination_id)
    return due


def _list_due_destinations() -> list[int | None]:
    groups = _list_due_messages().values_list("destination").annotate(since=Min("due_at"))
    return [destination_id for destination_id, _ in groups.order_by("since")]


def _send_next_message(destination_id: int | None) -> None:
    if not (delivery := _claim_delivery(destination_id)):
        return
    try:
        channels.send_delivery(delivery)
    except Exception as error:
        _record_failure(delivery, error)
    else:
        delivery.status, delivery.error, delivery.sent_at = Delivery.Status.SENT, "", clock.now()
        delivery.save(update_fields=["status", "error", "sent_at"])
        Backoff.objects.filter(destination=destination_id).delete()


@transaction.atomic
def _claim_delivery(destination_id: int | None) -> Delivery | None:
    due = _list_due_messages().filter(destination=destination_id).select_related("destination")
    if delivery := due.select_for_update(of=["self"]).order_by("due_at", "pk").first():
        delivery.due_at = clock.now() + _pick_delay(RETRY_DELAYS, delivery.attempts)
        delivery.attempts += 1
        delivery.save(update_fields=["due_at", "attempts"])
    return delivery


@transaction.atomic
def _record_failure(delivery: Delivery, error: Exception) -> None:
    logger.warning("Delivery %s failed: %s", delivery.pk, type(error).__name__)
    delivery.error = str(error).replace("\0", "")[:500] or type(error).__name__
    if delivery.attempts > len(RETRY_DELAYS):
        delivery.status = Delivery.Status.FAILED
    delivery.save(update_fields=["status", "error"])
    if isinstance(error, channels.DestinationDown):
        _extend_backoff(delivery)


def _extend_backoff(failed: Delivery) -> None:
    backoff, _ = Backoff.objects.get_or_create(destination=failed.destination)
    backoff.retry_at = clock.now() + _pick_delay(BACKOFF_DELAYS, backoff.failures)
    backoff.failures += 1
    backoff.error = failed.error
    backoff.save()
    # Waiting uses up no attempts, so without this a dead destination's queue would only grow.
    if backoff.since < (cutoff := clock.now() - GIVE_UP_AFTER):
        waiting = Delivery.objects.filter(destination=failed.destination, created_at__lt=cutoff)
        waiting = waiting.filter(status=Delivery.Status.PENDING).exclude(pk=failed.pk)
        waiting.update(status=Delivery.Status.FAILED, error=failed.error)


def _pick_delay(delays: list[timedelta], failures: int) -> timedelta:
    return delays[min(failures, len(delays) - 1)]
