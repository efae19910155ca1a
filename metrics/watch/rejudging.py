"""Renewing verdicts and advice after a void or a restore. Rollbacks and alerts stand."""

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, Sum

from metrics.events import retention
from metrics.locks import AdvisoryLock
from metrics.models import (
    Batch,
    PendingCalls,
    PendingRebuild,
    PendingVerdicts,
    Rollup,
    StoredAdvice,
    Verdict,
    VerdictOutcome,
)
from metrics.periods import start_of
from metrics.watch import alerts, verdicts
from registry.models import Release


def rejudge_releases() -> None:
    """Judge the releases of each prefix whose figures have caught up with a void or a restore."""
    if Batch.objects.filter(Batch.WAITING, requeued_at__isnull=False).exists():
        return
    busy = PendingVerdicts.objects.filter(
        Exists(PendingCalls.objects.filter(batch=OuterRef("batch")))
        | Exists(PendingRebuild.objects.filter(batch=OuterRef("batch")))
    )
    ready = PendingVerdicts.objects.exclude(prefix_id__in=busy.values("prefix_id"))
    for prefix in ready.values_list("prefix_id", flat=True).distinct():
        with transaction.atomic():
            if not AdvisoryLock.WATCH.try_acquire():
                return
            if pending := list(ready.filter(prefix_id=prefix)):
                _rejudge_prefix(prefix, pending)
                StoredAdvice.objects.filter(prefix=prefix).delete()  # It is worked out again.
                PendingVerdicts.objects.filter(pk__in=[row.pk for row in pending]).delete()


def _rejudge_prefix(prefix: int, pending: list[PendingVerdicts]) -> None:
    affected = Q(verdict__judged_at__gte=min(row.since for row in pending))
    if any(row.restored for row in pending):
        affected |= Q(verdict=None)  # The void may have removed it.
    purged_until = start_of(retention.get_cutoff_quarter(purged=True))
    releases = Release.objects.filter(affected, prefix=prefix, created_at__gte=purged_until)
    days = Rollup.objects.days().filter(prefix=prefix)
    counts = dict(days.values_list("release").annotate(Sum("requests")))
    for release in releases.exclude(previous=None).select_related("previous"):
        if not counts.get(release.pk):
            Verdict.objects.filter(release=release).delete()
            continue
        # No calls are noted as seen, so the watch looks at an unsettled verdict once more.
        verdict = verdicts.judge_release(release, calls=0)
        if verdict.outcome == VerdictOutcome.WORSE:
            alerts.handle_worse_release(verdict)
