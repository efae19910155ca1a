"""Turning queued batches into figures. Any step is safe to run twice, or to kill.

One worker at a time stores batches, because copies of a call can name different prefixes. The
figures are then updated prefix by prefix, by as many workers as there are.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from itertools import groupby
from time import monotonic, sleep

from celery import shared_task
from django.db import InterfaceError, OperationalError, connection, transaction
from django.db.models import Case, F, QuerySet, Sum, When
from django.utils import timezone
from psycopg.errors import LockNotAvailable

from metrics import locks
from metrics.events import bulk, pending_calls, pending_rebuilds, storing
from metrics.locks import AdvisoryLock
from metrics.models import Batch, PendingCalls, PendingRebuild
from metrics.rollups import adding, rebuilding
from registry import access, audit, jobs
from registry.access import Actor

logger = logging.getLogger(__name__)

STORING_SECONDS = 0.3
"""Batches are stored for this long, and then added to the figures together."""
LINGER_SECONDS = 0.06
WATCH_SECONDS = 1.5
"""After doing some work, a worker watches for more. That costs less than a message to wake it."""
TASK_SECONDS = 10
"""A task ends after this long even under load, so that its process can be stopped or replaced."""
EVENTS_PER_STORE = 10_000
SMALL_BATCH = 2_000
"""A batch up to this size is likely to be live traffic, so it does not wait for larger ones."""
EVENTS_PER_CLAIM = 5_000
"""A worker takes several prefixes at once only while they have fewer new calls than this."""
MAX_EVENTS_ADDED = 200_000
"""A prefix with a longer queue is rebuilt, which takes less memory."""
RETRY_AFTER = timedelta(seconds=30)
# Nearly every statement is thousands of small index look-ups in rows too new to have statistics.
# The timeout frees the locks of a worker that has frozen, or whose machine has vanished.
STEP_SETTINGS = """
    SET LOCAL idle_in_transaction_session_timeout = '2min';
    SET LOCAL jit = off; SET LOCAL work_mem = '64MB';
    SET LOCAL enable_bitmapscan = off; SET LOCAL enable_seqscan = off
"""
OVER_A_LIMIT = "54"
"""The one class of PostgreSQL's operational errors that a batch's own content can cause."""


@shared_task(base=jobs.RetryingTask)
def ingest_usage() -> None:
    deadline = monotonic() + TASK_SECONDS
    while (process_next_batch(in_worker=True) or _await_rebuild()) and _await_work():
        if monotonic() > deadline:
            jobs.enqueue_task(ingest_usage)
            return


def process_all() -> None:
    """Do all queued work at once, until there is none that this process can take."""
    while process_next_batch():
        pass


def process_next_batch(*, in_worker: bool = False) -> bool:
    """Store batches for a while, then update the figures. Return False if nothing was done.

    A worker waits between stores, so that small batches are stored together, and leaves a rebuild
    until it is due. It also calls a second worker when there is enough work for two.
    """
    stored = _store_for_a_while(linger=in_worker) if _has_batches() else 0
    if in_worker and stored >= EVENTS_PER_CLAIM:
        jobs.enqueue_task(ingest_usage)
    added = add_pending_calls()
    return rebuild_next_periods(hurry=not in_worker) or added or bool(stored)


def _store_for_a_while(*, linger: bool) -> int:
    stored, deadline = 0, monotonic() + STORING_SECONDS
    with AdvisoryLock.INBOX.try_hold() as acquired:
        while acquired and (started := monotonic()) < deadline and (size := store_next_batches()):
            stored += size
            if linger:
                sleep(max(0, started + LINGER_SECONDS - monotonic()))
            if not _has_batches():
                break
    return stored


def list_waiting() -> QuerySet[Batch]:
    return Batch.objects.filter(Batch.WAITING)


_has_batches = bulk.RowCheck(list_waiting())
_has_work = bulk.RowCheck(list_waiting(), PendingCalls.objects.all(), PendingRebuild.objects.all())


def store_next_batches() -> int:
    """Store some waiting batches, and return their size, counting at least one for each."""
    with transaction.atomic():
        groups = list(_pick_next_batches()) if AdvisoryLock.EVENTS.try_acquire() else []
        for batches in groups:
            if error := _run_isolated(storing.store_batches, batches):
                failed = Batch.objects.filter(pk__in=[batch.pk for batch in batches])
                failed.update(attempts=F("attempts") + 1, error=error)
    return sum(batch.accepted or 1 for batches in groups for batch in batches)


def _pick_next_batches() -> Iterator[list[Batch]]:
    """Yield the oldest small batches, the oldest large ones, and then voids and restores.

    Batches that have failed come last, singly.
    """
    lane = Case(
        When(requeued_at__isnull=False, then=2), When(accepted__gt=SMALL_BATCH, then=1), default=0
    )
    waiting = list_waiting().annotate(lane=lane).only("accepted", "attempts", *storing.BATCH_FIELDS)
    in_order = waiting.order_by("attempts", "lane", "received_at")[:500]
    for _, alike in groupby(in_order, lambda batch: (batch.attempts, batch.lane)):
        batches: list[Batch] = []
        events = 0
        for batch in alike:
            if batches and (batch.attempts or events >= EVENTS_PER_STORE):
                break
            batches.append(batch)
            events += batch.accepted
        yield batches


@transaction.atomic
def retry_batch(*, actor: Actor, batch: Batch) -> None:
    """Put a batch that was set aside back in the queue."""
    access.require_admin(actor, "retry a batch")
    Batch.objects.filter(pk=batch.pk).update(attempts=0)
    audit.record_entry(actor, "batch.retried", f"retried batch {batch}")


def retry_failed_batches() -> None:
    """Give every batch that was set aside one more attempt, in case its trouble has passed."""
    Batch.objects.filter(Batch.SET_ASIDE).update(attempts=Batch.MAX_ATTEMPTS - 1)


def add_pending_calls() -> bool:
    """Bring in the new calls and releases of each prefix that no other worker has claimed."""
    queues = PendingCalls.objects.values_list("prefix_id").annotate(calls=Sum("size"))
    shortest_first = dict(queues.order_by("calls"))
    sizes = dict.fromkeys(pending_rebuilds.list_released_prefixes(), 0) | shortest_first
    progress = False
    for group in _group_prefixes(sizes):
        try:
            progress |= _claim_and_add(group)
        except OperationalError as error:
            if not isinstance(error.__cause__, LockNotAvailable) or len(group) == 1:
                raise
            for prefix in group:
                progress |= _claim_and_add([prefix])
    return progress


def _claim_and_add(prefixes: list[int]) -> bool:
    with _claim(prefixes) as claimed:
        if len(claimed) > 1:  # One prefix's locked rows must not hold up the others.
            connection.cursor().execute("SET LOCAL lock_timeout = '500ms'")
        if claimed:
            _add_or_queue(claimed)
    return bool(claimed)


def _group_prefixes(sizes: dict[int, int]) -> Iterator[list[int]]:
    group: list[int] = []
    total = 0
    for prefix, size in sizes.items():
        if group and total + size > EVENTS_PER_CLAIM:
            yield group
            group, total = [], 0
        group.append(prefix)
        total += size
    if group:
        yield group


def _add_or_queue(prefixes: list[int]) -> None:
    """Add the queued calls. A prefix whose calls cannot be added is left to a rebuild."""
    if _run_isolated(_add_queued_calls, prefixes):
        for prefix in prefixes:
            if _run_isolated(_add_queued_calls, [prefix]):
                pending_rebuilds.queue_new_releases([prefix])
                pending_calls.convert_to_rebuilds([prefix])


def _add_queued_calls(prefixes: list[int]) -> None:
    pending_rebuilds.queue_new_releases(prefixes)
    queue = PendingCalls.objects.filter(prefix_id__in=prefixes)
    if queue.aggregate(size=Sum("size", default=0))["size"] > MAX_EVENTS_ADDED:
        pending_calls.convert_to_rebuilds(prefixes)
    added, removed, batch_ids = pending_calls.take_calls(prefixes)
    if added or removed:
        stale = adding.add_calls(added, removed)
        for batch_id in batch_ids:
            pending_rebuilds.queue_periods(stale, batch_id)


def rebuild_next_periods(*, hurry: bool = True) -> bool:
    """Rebuild some periods of one prefix. With `hurry`, it need not be due yet."""
    for prefix in pending_rebuilds.list_prefixes(due_only=not hurry):
        with _claim([prefix]) as claimed:
            if not claimed:
                continue
            # The rebuild reads every stored call, so none may be added again afterwards.
            _add_or_queue(claimed)
            if not _run_isolated(pending_rebuilds.work_off, prefix, rebuilding.rebuild_periods):
                return True
            rows = PendingRebuild.objects.filter(prefix_id=prefix)
            rows.update(due_at=timezone.now() + RETRY_AFTER)
    return False


def _await_work() -> bool:
    """Return whether there is more work. One worker at a time waits a moment for some."""
    if _has_work():
        return True
    deadline = monotonic() + WATCH_SECONDS
    with AdvisoryLock.INBOX.try_hold() as acquired:
        while acquired and monotonic() < deadline and not _has_work():
            sleep(2 * LINGER_SECONDS)
    return _has_work()  # A batch that came while the lock was held has woken nobody.


def _await_rebuild() -> bool:
    """Wait a moment if a rebuild is about to fall due, and return whether one is."""
    now = timezone.now()
    soon = PendingRebuild.objects.filter(due_at__range=(now, now + pending_rebuilds.QUIET))
    if is_soon := soon.exists():
        sleep(2 * LINGER_SECONDS)
    return is_soon


@contextmanager
def _claim(prefixes: list[int]) -> Iterator[list[int]]:
    """Yield the prefixes that were free, in a transaction that sees no later writes.

    Storing goes on meanwhile, and a call must not be seen in the events but missed in the queue.
    """
    with locks.claim_prefixes(prefixes) as claimed:
        is_outermost = not connection.in_atomic_block
        with transaction.atomic():
            if claimed and is_outermost:
                connection.cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield claimed


def _run_isolated(step: Callable[..., None], *arguments: object) -> str:
    """Run a step in a savepoint. Return the name of its exception, or "" if it succeeds.

    Trouble in the database itself, such as a full disk, is raised. The work then stays queued
    without using up its attempts.
    """
    try:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute(STEP_SETTINGS)
            step(*arguments)
    except Exception as error:
        code = getattr(error.__cause__, "sqlstate", None) or ""
        if isinstance(error, InterfaceError | OperationalError) and code[:2] != OVER_A_LIMIT:
            raise
        logger.exception("%s failed", step.__name__)
        return type(error).__name__
    return ""
