"""Deleting old events while keeping their figures.

A cutoff first refuses new events and is purged later, so that a batch that was accepted just before
it still counts.
"""

from datetime import datetime, timedelta
from time import time

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, Max, OuterRef, Q
from django.utils import timezone

from metrics import locks
from metrics.events.calls import Periods
from metrics.events.pending_rebuilds import PeriodSets, group_periods
from metrics.models import (
    Batch,
    CacheRun,
    Copy,
    Event,
    PendingRebuild,
    RecentTrace,
    RetentionCutoff,
    SplitTrace,
    Upload,
)
from metrics.periods import DAY, QUARTERS_A_DAY, floor_time, quarter_of, start_of

GRACE = timedelta(hours=1)
BATCHES_KEPT = timedelta(days=30)
TRACES_KEPT = timedelta(days=1)
PREVIEWS_KEPT = timedelta(hours=1)


def get_cutoff_quarter(**conditions: bool) -> int:
    """Return the first quarter-hour that still accepts events."""
    return RetentionCutoff.objects.filter(**conditions).aggregate(last=Max("quarter"))["last"] or 0


def get_cutoff_time(earliest: float) -> datetime:
    """Return the cutoff as a time. It is at least a day old, so recent events need no query."""
    return start_of(get_cutoff_quarter() if earliest < time() - DAY else 0)


def drop_purged(periods: Periods) -> PeriodSets:
    """Return the periods that still have the events that a rebuild needs."""
    since = get_cutoff_quarter(purged=True) if periods else 0
    return group_periods((prefix, q) for prefix in periods for q in periods[prefix] if q >= since)


def purge_expired() -> None:
    now = timezone.now()
    _purge_batches(now)
    RecentTrace.objects.filter(received_at__lt=now - TRACES_KEPT).delete()
    if days := settings.EVENT_RETENTION_DAYS:
        edge = floor_time(now - timedelta(days=days), DAY)
        RetentionCutoff.objects.get_or_create(quarter=quarter_of(edge.timestamp()))
    due = RetentionCutoff.objects.filter(purged=False, created_at__lt=now - GRACE)
    if (cutoff := due.order_by("quarter").last()) and _mark_purged(cutoff):
        # The day before the cutoff stays, because it explains the first calls after it.
        Event.objects.filter(quarter__lt=cutoff.quarter - QUARTERS_A_DAY).delete()
        Copy.objects.exclude(Exists(Event.objects.filter(digest=OuterRef("digest")))).delete()
        SplitTrace.objects.filter(received_at__lt=start_of(cutoff.quarter)).delete()
        CacheRun.objects.filter(quarter__lt=cutoff.quarter - QUARTERS_A_DAY).delete()


def _purge_batches(now: datetime) -> None:
    """Delete the old batches that can no longer be voided or restored, and abandoned previews."""
    sealed = Q(latest_event_at__lt=start_of(get_cutoff_quarter())) | Q(latest_event_at=None)
    old = Batch.objects.filter(stored_at__lt=now - BATCHES_KEPT, rebuilds=None, pending_calls=None)
    old.filter(sealed | Q(digests=None, payload=None), buckets=None).only("pk").delete()
    Upload.objects.filter(batches=None, created_at__lt=now - PREVIEWS_KEPT).delete()


@transaction.atomic
def _mark_purged(cutoff: RetentionCutoff) -> bool:
    """Stop rebuilding the periods before a cutoff. Return False if work on them is still queued."""
    locks.pause_pipeline()
    unfinished = Q(stored_at=None) | Q(pending_calls__isnull=False)
    waiting = Batch.objects.filter(unfinished, received_at__lt=cutoff.created_at + GRACE)
    if waiting.exists() or PendingRebuild.objects.filter(quarters__0__lt=cutoff.quarter).exists():
        return False
    RetentionCutoff.objects.filter(quarter__lte=cutoff.quarter).update(purged=True)
    return True
