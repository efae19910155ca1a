"""Judging each release against its predecessor, or a canary against its control."""

from collections import deque
from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime, timedelta
from itertools import accumulate
from math import inf
from time import monotonic

from django.db import transaction
from django.db.models import F, Q, QuerySet, Sum

from metrics.locks import AdvisoryLock
from metrics.models import Rollup, Verdict
from metrics.periods import quarter_of
from metrics.rollups.accounting import AccountingContext, CostedCall
from metrics.watch import alerts, observations
from metrics.watch.sequential import (
    MIN_UNITS,
    TOLERANCE,
    ReuseComparison,
    VerdictOutcome,
    compare_reuse,
)
from registry import clock
from registry.models import Release

WATCHED_CALLS = 10_000
WATCHED_FOR = timedelta(days=7)
"""The watch reads a release's first calls, up to either limit."""
BASELINE_CALLS = 5_000
MAX_CALLS_READ = 250_000
"""A canary's calls are mixed with its control's, so this limits the work for a tiny canary."""
MIN_GROWTH = 0.05
RECHECK_AFTER = timedelta(minutes=2)


def judge_due_releases(seconds: float = inf) -> None:
    """Judge the newest releases first. Those that do not fit in `seconds` wait for the next run."""
    due, deadline = list(_find_due_releases()), monotonic() + seconds
    for release, calls in due:
        with transaction.atomic():
            if monotonic() > deadline or not AdvisoryLock.WATCH.try_acquire():
                return
            verdict = judge_release(release, calls)
            if verdict.outcome == VerdictOutcome.WORSE:
                alerts.handle_worse_release(verdict)


def judge_release(release: Release, calls: int) -> Verdict:
    quarters, complete = _select_quarters(release)
    comparison = _compare_with_baseline(release, quarters)
    # A worse verdict is final, because people and the automatic rollback have acted on it.
    settled = comparison.outcome is VerdictOutcome.WORSE or complete
    facts = asdict(comparison) | {"calls": calls, "settled": settled, "judged_at": clock.now()}
    return Verdict.objects.update_or_create(release=release, defaults=facts)[0]


def _find_due_releases() -> Iterator[tuple[Release, int]]:
    """Yield each release that has new evidence, with the calls of it and its baseline."""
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
        # The watch reads no more than `WATCHED_CALLS`, so later calls are no new evidence.
        if own := min(counts.get(release.pk, 0), WATCHED_CALLS):
            # More baseline calls matter only while the baseline is small.
            calls = own + min(counts.get(release.previous_id, 0), BASELINE_CALLS // 5)
            last = getattr(release, "verdict", None)
            if not last or _may_have_changed(last, calls - last.calls, own):
                yield release, calls


def _may_have_changed(last: Verdict, new_calls: int, own: int) -> bool:
    """A few more calls cannot overturn many good ones, but they can settle a doubtful verdict."""
    doubtful = last.low is None or last.low < -TOLERANCE
    waited = clock.now() - last.judged_at >= RECHECK_AFTER
    return abs(new_calls) >= MIN_GROWTH * own or bool(new_calls and doubtful and waited)


def _select_quarters(release: Release) -> tuple[list[int], bool]:
    """Return the quarter-hours to compare, and whether the watch has reached its limits."""
    assert release.previous
    rows = Rollup.objects.filter(daily=False, batched=False, prefix=release.prefix_id)
    own = _count_calls(rows.filter(release=release), "start")
    # Neither a few early calls nor calls dated before the release may start the seven days.
    deadline = max(_take_quarters(own, MIN_UNITS)[-1], release.created_at) + WATCHED_FOR
    end = min(_take_quarters(own, WATCHED_CALLS)[-1], deadline)
    everyone = dict(_count_calls(rows.filter(start__range=(own[0][0], end)), "start"))
    to_read = [(start, everyone[start]) for start, _ in own if start <= end]
    watched = _take_quarters(to_read, MAX_CALLS_READ)
    before = rows.filter(
        version=release.previous.version_id,
        release__environment=release.environment_id,
        start__lte=watched[-1],
    ).exclude(release=release)
    baseline = _take_quarters(_count_calls(before, "-start"), BASELINE_CALLS)
    quarters = sorted({quarter_of(start.timestamp()) for start in watched + baseline})
    # A call dated in the future does not show that the watched calls are all in.
    has_later_calls = any(start <= clock.now() for start, _ in own[len(watched) :])
    return quarters, bool(baseline) and has_later_calls


def _count_calls(rollups: QuerySet[Rollup], order: str) -> list[tuple[datetime, int]]:
    counts = rollups.values_list("start").annotate(Sum("requests"))
    return list(counts.order_by(order)[:WATCHED_CALLS])


def _take_quarters(counts: list[tuple[datetime, int]], limit: int) -> list[datetime]:
    """Return the first quarter-hours that together reach `limit` calls."""
    ahead = accumulate((calls for _, calls in counts), initial=0)
    return [start for (start, _), calls in zip(counts, ahead, strict=False) if calls < limit]


def _compare_with_baseline(release: Release, quarters: list[int]) -> ReuseComparison:
    assert release.previous
    before: deque[CostedCall] = deque(maxlen=BASELINE_CALLS)
    after: list[CostedCall] = []
    control = (release.previous.version_id, release.environment.name)
    calls = AccountingContext([release.prefix_id]).cost_calls({release.prefix_id: quarters})
    for costed in filter(observations.has_reusable_tokens, calls):
        if costed.attribution.release == release.pk:
            if len(after) < WATCHED_CALLS:
                after.append(costed)
        elif (costed.attribution.version, costed.attribution.environment) == control:
            before.append(costed)
    ignored = observations.list_ignored_causes(release)
    rates = observations.choose_rates([*before, *after])
    return compare_reuse(
        baseline=observations.list_observations(before, ignored, rates),
        watched=observations.list_observations(after, ignored, rates),
        is_fall_expected=observations.is_fall_expected(release),
    )
