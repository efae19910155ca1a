"""The sweep from acknowledged batches to figures. It is safe to run anywhere, twice, or killed."""

import logging
from collections.abc import Callable, Sequence
from datetime import timedelta
from time import monotonic, sleep
from typing import Any, TypeVar

from django.db import connection, transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from metrics.events import pending_rebuilds, storing
from metrics.locks import AdvisoryLock
from metrics.models import Batch, PendingRebuild
from metrics.rollups import rebuilding
from registry import access, audit
from registry.access import Actor

logger = logging.getLogger(__name__)
Work = TypeVar("Work")

STORING_SECONDS = 0.3
"""Batches are stored for this long before a rebuild, which then serves them all at once."""
LINGER_SECONDS = 0.06
EVENTS_PER_STORE = 10_000
BACKLOG_ROWS = 10
"""How much history a rebuild takes on beside new events."""
# Nearly every statement is thousands of small index look-ups in rows too new to have statistics.
PLANNER_SETTINGS = """
    SET LOCAL jit = off; SET LOCAL work_mem = '64MB';
    SET LOCAL enable_bitmapscan = off; SET LOCAL enable_seqscan = off
"""
RETRY_AFTER = timedelta(minutes=1)


def process_all() -> None:
    """Do the due work, until there is none that this process can take."""
    while process_next_batch():
        pass


def process_next_batch(linger: float = 0, call_help: Callable[[], None] | None = None) -> bool:
    """Store for a while, then rebuild. Gives whether there was anything to do.

    Stores begin at least `linger` seconds apart, so that a burst of small batches shares a few.
    `call_help` fetches another worker, to go on storing during the rebuild.
    """
    with AdvisoryLock.INBOX.held() as alone:
        if not alone:
            return False  # Whoever is storing will rebuild; doing it now would only slow them.
        pause, stored = monotonic() + STORING_SECONDS, False
        while (started := monotonic()) < pause and store_next_batches():
            stored = True
            sleep(max(0, started + linger - monotonic()))
    # During a pause, each worker that was called would only call the next.
    if call_help and list_waiting().exists() and AdvisoryLock.EVENTS.is_free():
        call_help()
    return rebuild_next_periods() or stored


def list_waiting() -> QuerySet[Batch]:
    return Batch.objects.filter(Batch.WAITING)


@transaction.atomic
def store_next_batches() -> bool:
    batches = AdvisoryLock.EVENTS.take() and _pick_next_batches()
    if batches and (error := _run_isolated(storing.store_batches, batches)):
        failed = Batch.objects.filter(pk__in=[batch.pk for batch in batches])
        failed.update(attempts=F("attempts") + 1, error=error)
    return bool(batches)


def _pick_next_batches() -> list[Batch]:
    """Small ones are stored together, but one that has failed before goes alone."""
    batches: list[Batch] = []
    events = 0
    for batch in (
        list_waiting().only("accepted", "attempts").order_by("attempts", "received_at")[:200]
    ):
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
    if not AdvisoryLock.FIGURES.take():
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
    rebuilding.rebuild_periods(
        pending_rebuilds.group_periods(
            (row.prefix_id, each) for row in rows for each in row.quarters
        )
    )
    PendingRebuild.objects.filter(pk__in=[row.id for row in rows]).delete()


def _run_isolated(step: Callable[[Work], None], work: Work) -> str:
    """Run a step so that its failure undoes only itself, and name the failure."""
    try:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute(PLANNER_SETTINGS)
            step(work)
    except Exception as error:
        logger.exception("%s failed", step.__name__)
        return type(error).__name__
    return ""
