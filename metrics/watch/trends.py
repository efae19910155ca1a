"""Alerts that no release explains: a drop in reuse, and a swing in spend."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import chain
from typing import NamedTuple

from django.db import transaction
from django.db.models import Sum

from metrics import periods
from metrics.locks import AdvisoryLock
from metrics.models import Alert, Miss, Rollup
from metrics.rollups import figures
from metrics.watch import alerts
from metrics.watch.outliers import list_outliers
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
REUSE_FIGURES = ("requests", "hit_requests", "read_tokens", "reusable_tokens")
ReuseSums = dict[tuple[int, str], dict[str, int]]
"""One prefix's `REUSE_FIGURES`, by release and model."""


class Fall(NamedTuple):
    calls: int
    part: int
    whole: int
    expected: float
    """What `part` would be at the earlier rate."""


@transaction.atomic
def check_trends() -> None:
    AdvisoryLock.WATCH.acquire()
    now = clock.now()
    # Each search starts after the alerts of the one before it are saved, and so repeats none.
    trends = chain(_find_drops(now, HOUR, "hour"), _find_drops(now, DAY, "day"), _find_swings(now))
    for kind, pk, summary, text in trends:
        prefix = Prefix.objects.get(pk=pk)
        alerts.send_alert(kind, prefix, f"{prefix}: {summary}", text)


def _list_alerted(kind: Alert.Kind, now: datetime) -> set[int]:
    recent = Alert.objects.filter(kind=kind, created_at__gt=now - ALERT_COOLDOWN)
    return set(recent.values_list("prefix", flat=True))


def _find_drops(now: datetime, window: timedelta, name: str) -> Iterator[Trend]:
    """Compare each release with its own last week on the same model, to rule out releases."""
    start = periods.floor_time(now - window)
    usual, recent = _sum_reuse(start - WEEK, start), _sum_reuse(start, now)
    for prefix in (recent.keys() & usual.keys()) - _list_alerted(Alert.Kind.DROP, now):
        before, after = usual[prefix], recent[prefix]
        # One huge call can hide a fall in tokens, but not a fall in the calls that read any.
        if not (_find_fall(before, after) or _find_fall(before, after, "hit_requests", "requests")):
            continue
        _subtract_outliers(before, prefix, start - WEEK, start)
        _subtract_outliers(after, prefix, start, now)
        if fall := _find_fall(before, after):
            rates = f"from {fall.expected / fall.whole:.0%} to {fall.part / fall.whole:.0%}"
            causes = figures.sum_misses(Miss.objects.between(start, now).filter(prefix=prefix))
            cause = max(causes, key=lambda row: row["tokens"])["cause"]
            text = (
                f"In the last {name}, {fall.calls:,} calls read {fall.part:,} of {fall.whole:,} "
                f"reusable tokens. The commonest cause of a miss was {cause}."
            )
            yield Alert.Kind.DROP, prefix, f"reuse rate fell {rates} with no release", text


def _find_fall(
    before: ReuseSums, after: ReuseSums, part: str = "read_tokens", whole: str = "reusable_tokens"
) -> Fall | None:
    """Return the sums that show a large fall in the rate `part / whole`, if there is one."""
    pairs = [
        (usual, row)
        for key, row in after.items()
        if (usual := before.get(key)) and usual["requests"] >= MIN_CALLS and usual[whole] > 0
    ]
    fall = Fall(
        calls=sum(row["requests"] for _, row in pairs),
        part=sum(row[part] for _, row in pairs),
        whole=sum(row[whole] for _, row in pairs),
        expected=sum(row[whole] * usual[part] / usual[whole] for usual, row in pairs),
    )
    is_large = fall.expected - fall.part >= MIN_DROP * fall.whole > 0
    return fall if fall.calls >= MIN_CALLS and is_large else None


def _sum_reuse(start: datetime, end: datetime) -> dict[int, ReuseSums]:
    rows = Rollup.objects.between(start, end).filter(release__isnull=False, reusable_tokens__gt=0)
    sums = rows.values_list("prefix", "release", "model").annotate(
        *(Sum(name) for name in REUSE_FIGURES)
    )
    found: defaultdict[int, ReuseSums] = defaultdict(dict)
    for prefix, release, model, *values in sums:
        found[prefix][release, model] = dict(zip(REUSE_FIGURES, values, strict=True))
    return found


def _subtract_outliers(sums: ReuseSums, prefix: int, start: datetime, end: datetime) -> None:
    for outlier in list_outliers(prefix, start, end, "reusable_tokens"):
        if row := sums.get((outlier["release_id"], outlier["model"])):
            for name in REUSE_FIGURES:
                row[name] -= outlier[name]


def _find_swings(now: datetime) -> Iterator[Trend]:
    end = periods.floor_time(now)
    earlier, alerted = _sum_spend(end - 2 * DAY, end - DAY), _list_alerted(Alert.Kind.SPEND, now)
    for prefix, after in _sum_spend(end - DAY, end).items():
        before = None if prefix in alerted else earlier.get(prefix)
        # Calls that gain or lose a price would look like a swing.
        if not before or not figures.is_coverage_steady(before, after, "unpriced_requests"):
            continue
        calls, usual_calls = (day["requests"] - day["unpriced_requests"] for day in (after, before))
        cost, usual = after["cost_usd"], before["cost_usd"]
        steady = usual_calls >= MIN_CALLS and abs(calls / usual_calls - 1) <= STEADY_VOLUME
        if not (steady and max(cost, usual) >= MIN_SPEND and _is_swing(cost, usual)):
            continue
        # A huge call is real spend, so the alert counts it. But alone it is no trend.
        if _is_swing(
            cost - _price_outliers(prefix, end), usual - _price_outliers(prefix, end - DAY)
        ):
            summary = f"spend {'rose' if cost > usual else 'fell'} by {abs(cost / usual - 1):.0%}"
            text = (
                f"The last day cost {format_usd(cost)} for {calls:,} calls, "
                f"and the day before {format_usd(usual)} for {usual_calls:,}."
            )
            if before["unpriced_requests"] or after["unpriced_requests"]:
                text += " Calls with no known price are left out of both."
            yield Alert.Kind.SPEND, prefix, f"{summary} at steady volume", text


def _is_swing(cost: Decimal, usual: Decimal) -> bool:
    return usual > 0 and abs(cost / usual - 1) > MIN_SWING


def _price_outliers(prefix: int, end: datetime) -> Decimal:
    rows = list_outliers(prefix, end - DAY, end, "cost_usd")
    return sum((row["cost_usd"] for row in rows), Decimal())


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
