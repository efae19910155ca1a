"""The sweep from acknowledged batches to figures. It is safe to run anywhere, twice, or killed."""

import logging
from collections.abc import Callable, Sequence
from datetime import timedelta
from time import monotonic, sleep
from typing import Any, TypeVar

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

STORING_SECONDS = 0.3
"""Batches are stored for this long before a rebuild, which then serves them all at once."""
LINGER_SECONDS = 0.06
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

    Stores begin at least `linger` seconds apart, so that a burst of small batches shares a few.
    `call_help` fetches another worker, to go on storing during the rebuild.
    """
    with Lock.INBOX.held() as alone:
        if not alone:
            return False  # Whoever is storing will rebuild; doing it now would only slow them.
        pause, stored = monotonic() + STORING_SECONDS, False
        while (started := monotonic()) < pause and store_next():
            stored = True
            sleep(max(0, started + linger - monotonic()))
    # During a pause, each worker that was called would only call the next.
    if call_help and waiting().exists() and Lock.EVENTS.is_free():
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
    work = due.values_list("id", "prefix_id", "quarters", named=True)
    rows = [*work.exclude(batch=None), *work.filter(batch=None)[:BACKLOG_ROWS]]
    if rows and _attempt(_rebuild, rows):
        # One prefix that cannot be rebuilt must not hold up the others.
        for prefix in {row.prefix_id for row in rows}:
            own = [row for row in rows if row.prefix_id == prefix]
            if _attempt(_rebuild, own):
                due.filter(prefix_id=prefix).update(due_at=timezone.now() + RETRY_AFTER)
    return bool(rows)


def _rebuild(rows: Sequence[Any]) -> None:
    rollups.rebuild(dirty.collect((row.prefix_id, each) for row in rows for each in row.quarters))
    Dirty.objects.filter(pk__in=[row.id for row in rows]).delete()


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
