"""The sweep from acknowledged batches to figures. It is safe to run anywhere, twice, or killed."""

import logging
from collections.abc import Callable, Sequence
from datetime import timedelta
from time import monotonic, sleep
from typing import TypeVar

from django.db import connection, transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from metrics.ingest import dirty, rollups, storing
from metrics.locks import Lock
from metrics.models import Batch, Dirty
from registry import access, audit
from registry.access import Actor

logger = logging.getLogger(__name__)
Work = TypeVar("Work")

STORING_SECONDS = 2
"""Batches are stored for this long before a rebuild, which then serves them all at once."""
EVENTS_A_STORE = 10_000
BACKLOG_ROWS = 10
"""How much history a rebuild takes on beside new events."""
# Nearly every statement is thousands of small index look-ups in rows too new to have statistics.
PLANNING = """
    SET LOCAL jit = off; SET LOCAL work_mem = '64MB';
    SET LOCAL enable_bitmapscan = off; SET LOCAL enable_seqscan = off
"""
RETRY_AFTER = timedelta(minutes=1)


def drain() -> None:
    """Do the due work, until there is none that this process can take."""
    while step():
        pass


def step(linger: float = 0, call_help: Callable[[], None] | None = None) -> bool:
    """Store for a while, then rebuild. Gives whether there was anything to do.

    `linger` is how long to wait for the rest of a burst. `call_help` fetches another worker, to go
    on storing during the rebuild.
    """
    pause, stored = monotonic() + STORING_SECONDS, False
    while monotonic() < pause:
        if not store_next():
            sleep(linger * stored)
            if not (stored and store_next()):
                break
        stored = True
    if waiting().exists():
        if not stored:
            return False  # Whoever is storing will rebuild; doing it now would only slow them.
        if call_help:
            call_help()
    return rebuild_next() or stored


def waiting() -> QuerySet[Batch]:
    return Batch.objects.filter(Batch.WAITING)


@transaction.atomic
def store_next() -> bool:
    batches = Lock.EVENTS.take() and _next_batches()
    if batches and (error := _attempt(storing.store, batches)):
        failed = Batch.objects.filter(pk__in=[batch.pk for batch in batches])
        failed.update(attempts=F("attempts") + 1, error=error)
    return bool(batches)


def _next_batches() -> list[Batch]:
    """Small ones are stored together, but one that has failed before goes alone."""
    batches: list[Batch] = []
    events = 0
    for batch in waiting().only("accepted", "attempts").order_by("attempts", "received_at")[:200]:
        if batches and (batch.attempts or events >= EVENTS_A_STORE):
            break
        batches.append(batch)
        events += batch.accepted
    return batches


@transaction.atomic
def retry(*, actor: Actor, batch: Batch) -> None:
    """Put a batch that was set aside back in the queue."""
    access.require_admin(actor, "retry a batch")
    Batch.objects.filter(pk=batch.pk).update(attempts=0)
    audit.record(actor, "batch.retried", f"retried batch {batch}")


def retry_all() -> None:
    """Give every batch that was set aside one more attempt, in case its trouble has passed."""
    Batch.objects.filter(Batch.SET_ASIDE).update(attempts=Batch.MAX_ATTEMPTS - 1)


@transaction.atomic
def rebuild_next() -> bool:
    if not Lock.FIGURES.take():
        return False
    dirty.note_releases()
    due = Dirty.objects.filter(due_at__lte=timezone.now()).order_by("id")
    rows = [*due.exclude(batch=None), *due.filter(batch=None)[:BACKLOG_ROWS]]
    if rows and _attempt(_rebuild, rows):
        # One prefix that cannot be rebuilt must not hold up the others.
        for prefix in {row.prefix_id for row in rows}:
            own = [row for row in rows if row.prefix_id == prefix]
            if _attempt(_rebuild, own):
                due.filter(prefix_id=prefix).update(due_at=timezone.now() + RETRY_AFTER)
    return bool(rows)


def _rebuild(rows: Sequence[Dirty]) -> None:
    rollups.rebuild(dirty.collect((row.prefix_id, each) for row in rows for each in row.quarters))
    Dirty.objects.filter(pk__in=[row.pk for row in rows]).delete()


def _attempt(step: Callable[[Work], None], work: Work) -> str:
    """Run a step so that its failure undoes only itself, and name the failure."""
    try:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute(PLANNING)
            step(work)
    except Exception as error:
        logger.exception("%s failed", step.__name__)
        return type(error).__name__
    return ""
