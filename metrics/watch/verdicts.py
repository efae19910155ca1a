"""Judging each release against its predecessor, or a canary against its control."""

from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime, timedelta
from itertools import accumulate
from math import inf
from time import monotonic

from django.db import transaction
from django.db.models import F, Q, QuerySet, Sum

from metrics.events.pricing import TokenRates
from metrics.locks import AdvisoryLock
from metrics.models import Rollup, Verdict
from metrics.periods import quarter_of
from metrics.reports.traits import DocumentTraits
from metrics.rollups.accounting import AccountingContext
from metrics.watch import alerts
from metrics.watch.observations import ObservationCollector, list_ignored_causes
from metrics.watch.sequential import TOLERANCE, ReuseComparison, VerdictOutcome, compare_reuse
from registry import clock
from registry.models import Release

WATCHED_CALLS = 10_000
WATCHED_FOR = timedelta(days=7)
"""The watch reads a release's first calls, up to either limit."""
BASELINE_CALLS = 5_000
MAX_CALLS_READ = 250_000
"""A canary's calls lie among its control's, so this bounds the reading for a very small one."""
MIN_GROWTH = 0.05
RECHECK_AFTER = timedelta(minutes=2)


def judge_due_releases(seconds: float = inf) -> None:
    """Newest first. What does not fit in the time waits for the next sweep, and ingest does not."""
    due, deadline = list(_find_due_releases()), monotonic() + seconds
    for release, calls in due:
        with transaction.atomic():
            if monotonic() > deadline or not AdvisoryLock.WATCH.take():
                return
            verdict = judge_release(release, calls)
            if verdict.outcome == VerdictOutcome.WORSE:
                alerts.handle_worse_release(verdict)


def judge_release(release: Release, calls: int) -> Verdict:
    quarters, whole = _select_quarters(release)
    comparison = _compare_with_baseline(release, quarters)
    # A worse verdict stands, since people and the automatic rollback have acted on it.
    settled = comparison.outcome is VerdictOutcome.WORSE or whole
    facts = asdict(comparison) | {"calls": calls, "settled": settled, "judged_at": clock.now()}
    return Verdict.objects.update_or_create(release=release, defaults=facts)[0]


def _find_due_releases() -> Iterator[tuple[Release, int]]:
    """Releases that have new evidence, each with the calls that it and its baseline have had."""
    now = clock.now()
    serving = Q(environment__live=F("pk")) | Q(environment__canary=F("pk"))
    releases = Release.objects.filter(serving | Q(created_at__gte=now - WATCHED_FOR))
    releases = releases.exclude(previous=None).exclude(verdict__settled=True)
    found = list(releases.select_related("verdict", "previous").order_by("-id"))
    days = Rollup.objects.days().filter(
        prefix__in={release.prefix_id for release in found},
        release__in={pk for release in found for pk in (release.pk, release.previous_id)},
    )
    counts = dict(days.values_list("release").annotate(Sum("requests")))
    for release in found:
        if own := counts.get(release.pk):
            # More calls of the baseline are news only while it is small.
            calls = own + min(counts.get(release.previous_id, 0), BASELINE_CALLS // 5)
            last = getattr(release, "verdict", None)
            if not last or _may_have_changed(last, calls - last.calls, own):
                yield release, calls


def _may_have_changed(last: Verdict, fresh: int, own: int) -> bool:
    """A few more calls cannot overturn many good ones, but they can settle a doubtful verdict."""
    doubtful = last.low is None or last.low < -TOLERANCE
    waited = clock.now() - last.judged_at >= RECHECK_AFTER
    return abs(fresh) >= MIN_GROWTH * own or bool(fresh and doubtful and waited)


def _select_quarters(release: Release) -> tuple[list[int], bool]:
    """Where both sides' calls lie, and whether the watch has now seen all that it will."""
    assert release.previous
    rows = Rollup.objects.filter(daily=False, prefix=release.prefix_id)
    own = _count_calls(rows.filter(release=release), "start")
    end = min(_take_quarters(own, WATCHED_CALLS)[-1], own[0][0] + WATCHED_FOR)
    everyone = dict(_count_calls(rows.filter(start__range=(own[0][0], end)), "start"))
    watched = _take_quarters(
        [(start, everyone[start]) for start, _ in own if start <= end], MAX_CALLS_READ
    )
    before = rows.filter(
        version=release.previous.version_id,
        release__environment=release.environment_id,
        start__lte=watched[-1],
    )
    baseline = _take_quarters(
        _count_calls(before.exclude(release=release), "-start"), BASELINE_CALLS
    )
    quarters = sorted({quarter_of(start.timestamp()) for start in watched + baseline})
    return quarters, bool(baseline) and len(watched) < len(own)


def _count_calls(rollups: QuerySet[Rollup], order: str) -> list[tuple[datetime, int]]:
    return list(
        rollups.values_list("start").annotate(Sum("requests")).order_by(order)[:WATCHED_CALLS]
    )


def _take_quarters(counts: list[tuple[datetime, int]], limit: int) -> list[datetime]:
    """The quarters that it takes to reach `limit` calls."""
    ahead = accumulate((calls for _, calls in counts), initial=0)
    return [start for (start, _), calls in zip(counts, ahead, strict=False) if calls < limit]


def _compare_with_baseline(release: Release, quarters: list[int]) -> ReuseComparison:
    assert release.previous
    old, new = (DocumentTraits.of(each.version.document) for each in (release.previous, release))
    excuses = list_ignored_causes(old, new, canary=bool(release.canary))
    rates: dict[str, TokenRates] = {}
    before, after = ObservationCollector(excuses, rates), ObservationCollector(excuses, rates)
    control = (release.previous.version_id, release.environment.name)
    for each in AccountingContext([release.prefix_id]).bookings({release.prefix_id: quarters}):
        if each.place.release == release.pk:
            if after.calls < WATCHED_CALLS:
                after.add(each)
        elif (each.place.version, each.place.environment) == control:
            before.add(each)
    return compare_reuse(before.units(), after.units())
