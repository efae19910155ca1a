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
from metrics.accounting.calls import Periods
from metrics.ingest import dirty
from metrics.models import Batch, Dirty, Event, Seal
from metrics.periods import DAY, QUARTERS_A_DAY, floor, quarter_of, start_of

GRACE = timedelta(hours=1)
BATCHES_KEPT = timedelta(days=30)


def sealed_before(**conditions: bool) -> int:
    """The first quarter that is still open."""
    return Seal.objects.filter(**conditions).aggregate(last=Max("quarter"))["last"] or 0


def open_since(earliest: float) -> datetime:
    """When the sealed days end. None is under a day old, so a live feed is spared the query."""
    return start_of(sealed_before() if earliest < time() - DAY else 0)


def unpurged(periods: Periods) -> dirty.PeriodSets:
    """Those periods that still have the events to be rebuilt from."""
    since = sealed_before(purged=True) if periods else 0
    return dirty.collect((prefix, q) for prefix in periods for q in periods[prefix] if q >= since)


def sweep() -> None:
    now = timezone.now()
    Batch.objects.filter(stored_at__lt=now - BATCHES_KEPT, dirty=None).only("pk").delete()
    if days := settings.EVENT_RETENTION_DAYS:
        edge = floor(now - timedelta(days=days), DAY)
        Seal.objects.get_or_create(quarter=quarter_of(edge.timestamp()))
    due = Seal.objects.filter(purged=False, created_at__lt=now - GRACE)
    if (seal := due.order_by("quarter").last()) and _close(seal):
        # The last sealed day stays, since it explains the first calls after it.
        Event.objects.filter(quarter__lt=seal.quarter - QUARTERS_A_DAY).delete()


@transaction.atomic
def _close(seal: Seal) -> bool:
    """Stop rebuilding the periods before a seal, unless their figures still wait for something."""
    locks.pause()
    waiting = Batch.objects.filter(stored_at=None, received_at__lt=seal.created_at + GRACE)
    if waiting.exists() or Dirty.objects.filter(quarters__0__lt=seal.quarter).exists():
        return False
    Seal.objects.filter(quarter__lte=seal.quarter).update(purged=True)
    return True
