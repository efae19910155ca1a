"""Turning queued batches into figures. Any step is safe to run twice, or to kill."""

import logging
from collections.abc import Callable, Sequence
from datetime import timedelta
from time import monotonic, sleep
from typing import Any, TypeVar

from celery import shared_task
from django.db import connection, transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from metrics.events import pending_rebuilds, storing
from metrics.locks import AdvisoryLock
from metrics.models import Batch, PendingRebuild
from metrics.rollups import rebuilding
from registry import access, audit, jobs
from registry.access import Actor

logger = logging.getLogger(__name__)
Work = TypeVar("Work")

STORING_SECONDS = 0.3
"""Batches are stored for this long, and then one rebuild covers all of them."""
LINGER_SECONDS = 0.06
EVENTS_PER_STORE = 10_000
BACKLOG_ROWS = 10
"""The rows of older pending rebuilds that one step takes on beside those of new batches."""
# Nearly every statement is thousands of small index look-ups in rows too new to have statistics.
PLANNER_SETTINGS = """
    SET LOCAL jit = off; SET LOCAL work_mem = '64MB';
    SET LOCAL enable_bitmapscan = off; SET LOCAL enable_seqscan = off
"""
RETRY_AFTER = timedelta(minutes=1)


@shared_task(base=jobs.RetryingTask)
def ingest_usage() -> None:
    deadline = monotonic() + 60  # Stop even under load, so that other tasks get their turn.
    while monotonic() < deadline and process_next_batch(in_worker=True):
        pass


def process_all() -> None:
    """Do the due work, until there is none that this process can take."""
    while process_next_batch():
        pass


def process_next_batch(*, in_worker: bool = False) -> bool:
    """Store batches for a while, then rebuild. Return False if there was nothing to do.

    A worker waits between stores, so that small batches are stored together. It also queues a
    second worker, which goes on storing during the rebuild.
    """
    with AdvisoryLock.INBOX.try_hold() as acquired:
        if not acquired:
            return False  # The worker that is storing will also rebuild.
        deadline, stored = monotonic() + STORING_SECONDS, False
        while (started := monotonic()) < deadline and store_next_batches():
            stored = True
            if in_worker:
                sleep(max(0, started + LINGER_SECONDS - monotonic()))
    # While the pipeline is paused, each worker that was queued would only queue the next.
    if in_worker and list_waiting().exists() and AdvisoryLock.EVENTS.is_free():
        jobs.enqueue_task(ingest_usage)
    return rebuild_next_periods() or stored


def list_waiting() -> QuerySet[Batch]:
    return Batch.objects.filter(Batch.WAITING)


@transaction.atomic
def store_next_batches() -> bool:
    batches = AdvisoryLock.EVENTS.try_acquire() and _pick_next_batches()
    if batches and (error := _run_isolated(storing.store_batches, batches)):
        failed = Batch.objects.filter(pk__in=[batch.pk for batch in batches])
        failed.update(attempts=F("attempts") + 1, error=error)
    return bool(batches)


def _pick_next_batches() -> list[Batch]:
    """Pick small batches to store together. One that has failed before is stored alone."""
    batches: list[Batch] = []
    events = 0
    waiting = list_waiting().only("accepted", "attempts").order_by("attempts", "received_at")
    for batch in waiting[:200]:
        if batches and (batch.attempts or events >= EVENTS_PER_STORE):
            break
        batches.append(batch)
        events += batch.accepted
    return batches


@transaction.atomic
def retry_batch(*, actor: Actor, batch: Batch) -> None:
    """Put a batch that was set aside back in the queue."""
    access.require_admin(actor, "retry a batch")
    Batch.objects.filter(pk=batch.pk).update(attempts=0)
    audit.record_entry(actor, "batch.retried", f"retried batch {batch}")


def retry_failed_batches() -> None:
    """Give every batch that was set aside one more attempt, in case its trouble has passed."""
    Batch.objects.filter(Batch.SET_ASIDE).update(attempts=Batch.MAX_ATTEMPTS - 1)


@transaction.atomic
def rebuild_next_periods() -> bool:
    if not AdvisoryLock.FIGURES.try_acquire():
        return False
    pending_rebuilds.queue_new_releases()
    due = PendingRebuild.objects.filter(due_at__lte=timezone.now()).order_by("id")
    work = due.values_list("id", "prefix_id", "quarters", named=True)
    rows = [*work.exclude(batch=None), *work.filter(batch=None)[:BACKLOG_ROWS]]
    if rows and _run_isolated(_rebuild_pending, rows):
        # One prefix that cannot be rebuilt must not hold up the others.
        for prefix in {row.prefix_id for row in rows}:
            own = [row for row in rows if row.prefix_id == prefix]
            if _run_isolated(_rebuild_pending, own):
                due.filter(prefix_id=prefix).update(due_at=timezone.now() + RETRY_AFTER)
    return bool(rows)


def _rebuild_pending(rows: Sequence[Any]) -> None:
    pairs = ((row.prefix_id, quarter) for row in rows for quarter in row.quarters)
    rebuilding.rebuild_periods(pending_rebuilds.group_periods(pairs))
    PendingRebuild.objects.filter(pk__in=[row.id for row in rows]).delete()


def _run_isolated(step: Callable[[Work], None], work: Work) -> str:
    """Run a step in a savepoint. Return the name of its exception, or "" if it succeeds."""
    try:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute(PLANNER_SETTINGS)
            step(work)
    except Exception as error:
        logger.exception("%s failed", step.__name__)
        return type(error).__name__
    return ""
