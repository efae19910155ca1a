"""Forgetting old events while their figures stay.

Days are sealed first and purged later, so that a batch accepted just before the seal still counts.
"""

from datetime import datetime, timedelta
from time import time

from django.conf import settings
from django.db import transaction
from django.db.models import Max
from django.utils import timezone

from metrics import locks
from metrics.events import pending_rebuilds
from metrics.events.calls import Periods
from metrics.models import Batch, Event, PendingRebuild, RetentionCutoff
from metrics.periods import DAY, QUARTERS_A_DAY, floor_time, quarter_of, start_of

GRACE = timedelta(hours=1)
BATCHES_KEPT = timedelta(days=30)


def get_cutoff_quarter(**conditions: bool) -> int:
    """The first quarter that is still open."""
    return RetentionCutoff.objects.filter(**conditions).aggregate(last=Max("quarter"))["last"] or 0


def get_cutoff_time(earliest: float) -> datetime:
    """When the sealed days end. None is under a day old, so a live feed is spared the query."""
    return start_of(get_cutoff_quarter() if earliest < time() - DAY else 0)


def drop_purged(periods: Periods) -> pending_rebuilds.PeriodSets:
    """Those periods that still have the events to be rebuilt from."""
    since = get_cutoff_quarter(purged=True) if periods else 0
    return pending_rebuilds.group_periods(
        (prefix, q) for prefix in periods for q in periods[prefix] if q >= since
    )


def purge_expired() -> None:
    now = timezone.now()
    Batch.objects.filter(stored_at__lt=now - BATCHES_KEPT, dirty=None).only("pk").delete()
    if days := settings.EVENT_RETENTION_DAYS:
        edge = floor_time(now - timedelta(days=days), DAY)
        RetentionCutoff.objects.get_or_create(quarter=quarter_of(edge.timestamp()))
    due = RetentionCutoff.objects.filter(purged=False, created_at__lt=now - GRACE)
    if (seal := due.order_by("quarter").last()) and _mark_purged(seal):
        # The last sealed day stays, since it explains the first calls after it.
        Event.objects.filter(quarter__lt=seal.quarter - QUARTERS_A_DAY).delete()


@transaction.atomic
def _mark_purged(seal: RetentionCutoff) -> bool:
    """Stop rebuilding the periods before a seal, unless their figures still wait for something."""
    locks.pause_pipeline()
    waiting = Batch.objects.filter(stored_at=None, received_at__lt=seal.created_at + GRACE)
    if waiting.exists() or PendingRebuild.objects.filter(quarters__0__lt=seal.quarter).exists():
        return False
    RetentionCutoff.objects.filter(quarter__lte=seal.quarter).update(purged=True)
    return True
