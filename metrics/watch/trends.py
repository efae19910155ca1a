"""Alerts that no release explains: a drop in reuse, and a swing in spend."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from decimal import Decimal

from django.db import transaction
from django.db.models import Sum

from metrics import periods
from metrics.locks import AdvisoryLock
from metrics.models import Alert, Miss, Rollup
from metrics.rollups import figures
from metrics.watch import alerts
from prefixledger.money import format_usd
from registry import clock
from registry.models import Prefix

HOUR, DAY, WEEK = timedelta(hours=1), timedelta(days=1), timedelta(days=7)
MIN_CALLS = 200
MIN_DROP = 0.15
MIN_SWING = Decimal("0.3")
STEADY_VOLUME = 0.1
MIN_SPEND = 1
ALERT_COOLDOWN = timedelta(days=2)
"""A lasting change is detected for this long, and should raise only one alert."""

Trend = tuple[Alert.Kind, int, str, str]
"""The kind of alert, a prefix's id, a summary, and a sentence with the figures."""


@transaction.atomic
def check_trends() -> None:
    AdvisoryLock.WATCH.acquire()
    now = clock.now()
    recent = Alert.objects.filter(created_at__gt=now - ALERT_COOLDOWN)
    alerted = set(recent.values_list("kind", "prefix"))
    trends = [*_find_drops(now, HOUR, "hour"), *_find_drops(now, DAY, "day"), *_find_swings(now)]
    for kind, pk, summary, text in trends:
        if (kind, pk) not in alerted:
            alerted.add((kind, pk))
            prefix = Prefix.objects.get(pk=pk)
            alerts.send_alert(kind, prefix, f"{prefix}: {summary}", text)


def _find_drops(now: datetime, window: timedelta, name: str) -> Iterator[Trend]:
    """Compare each release with its own last week on the same model, to rule out releases."""
    start = periods.floor_time(now - window)
    before, after = _sum_reuse(start - WEEK, start), _sum_reuse(start, now)
    compared = defaultdict(list)
    for key, row in after.items():
        if (usual := before.get(key)) and usual["calls"] >= MIN_CALLS:
            row["expected"] = row["reusable"] * usual["read"] / usual["reusable"]
            compared[row["prefix"]].append(row)
    for prefix, rows in compared.items():
        count = sum(row["calls"] for row in rows)
        read = sum(row["read"] for row in rows)
        reusable = sum(row["reusable"] for row in rows)
        expected = sum(row["expected"] for row in rows)
        if count >= MIN_CALLS and (expected - read) / reusable >= MIN_DROP:
            fall = f"from {expected / reusable:.0%} to {read / reusable:.0%}"
            causes = figures.sum_misses(Miss.objects.between(start, now).filter(prefix=prefix))
            cause = max(causes, key=lambda row: row["tokens"])["cause"]
            text = (
                f"In the last {name}, {count:,} calls read {read:,} of {reusable:,} reusable "
                f"tokens. The commonest cause of a miss was {cause}."
            )
            yield Alert.Kind.DROP, prefix, f"reuse rate fell {fall} with no release", text


def _sum_reuse(start: datetime, end: datetime) -> dict[tuple, figures.FigureRow]:
    rows = Rollup.objects.between(start, end).filter(release__isnull=False, reusable_tokens__gt=0)
    sums = rows.values("prefix", "release", "model").annotate(
        calls=Sum("requests"), read=Sum("read_tokens"), reusable=Sum("reusable_tokens")
    )
    return {(row["prefix"], row["release"], row["model"]): dict(row) for row in sums}


def _find_swings(now: datetime) -> Iterator[Trend]:
    end = periods.floor_time(now)
    earlier = _sum_spend(end - 2 * DAY, end - DAY)
    for prefix, after in _sum_spend(end - DAY, end).items():
        before = earlier.get(prefix)
        # Calls that gain or lose a price would look like a swing.
        if not before or not figures.is_coverage_steady(before, after, "unpriced_requests"):
            continue
        calls, usual_calls = (day["requests"] - day["unpriced_requests"] for day in (after, before))
        cost, usual = after["cost_usd"], before["cost_usd"]
        steady = usual_calls >= MIN_CALLS and abs(calls / usual_calls - 1) <= STEADY_VOLUME
        if steady and usual and abs(cost / usual - 1) > MIN_SWING and max(cost, usual) >= MIN_SPEND:
            summary = f"spend {'rose' if cost > usual else 'fell'} by {abs(cost / usual - 1):.0%}"
            text = (
                f"The last day cost {format_usd(cost)} for {calls:,} calls, "
                f"and the day before {format_usd(usual)} for {usual_calls:,}."
            )
            if before["unpriced_requests"] or after["unpriced_requests"]:
                text += " Calls with no known price are left out of both."
            yield Alert.Kind.SPEND, prefix, f"{summary} at steady volume", text


def _sum_spend(start: datetime, end: datetime) -> dict[int, figures.FigureRow]:
    rows = Rollup.objects.between(start, end).filter(prefix__isnull=False, batched=False)
    sums = rows.values_list("prefix").annotate(
        Sum("requests"), Sum("unpriced_requests"), Sum("cost_usd")
    )
    return {
        prefix: {"requests": calls, "unpriced_requests": unpriced, "cost_usd": cost}
        for prefix, calls, unpriced, cost in sums
        if cost is not None
    }
