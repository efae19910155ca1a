"""Alerts that no release explains: a drop in reuse, and a swing in spend."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from decimal import Decimal

from django.db import transaction
from django.db.models import F, Sum

from metrics import figures, periods
from metrics.locks import Lock
from metrics.models import Alert, Miss, Rollup
from metrics.watch import alerts
from prefixledger.money import usd
from registry import clock
from registry.models import Prefix

HOUR, DAY, WEEK = timedelta(hours=1), timedelta(days=1), timedelta(days=7)
LEAST_CALLS = 200
DROP = 0.15
SWING = Decimal("0.3")
STEADY_VOLUME = 0.1
LEAST_SPEND = 1
REST = timedelta(days=2)
"""A lasting change stays in both windows for this long, and should be told once."""

Finding = tuple[int, str, str]
"""A prefix's id, what happened to it, and the figures."""


@transaction.atomic
def sweep() -> None:
    Lock.WATCH.wait()
    now = clock.now()
    told = set(Alert.objects.filter(created_at__gt=now - REST).values_list("kind", "prefix"))
    findings = {
        Alert.Kind.DROP: [*_drops(now, HOUR, "hour"), *_drops(now, DAY, "day")],
        Alert.Kind.SPEND: list(_swings(now)),
    }
    for kind, found in findings.items():
        for pk, news, text in found:
            if (kind, pk) not in told:
                told.add((kind, pk))
                prefix = Prefix.objects.get(pk=pk)
                alerts.send(kind, prefix, f"{prefix}: {news}", text)


def _drops(now: datetime, window: timedelta, name: str) -> Iterator[Finding]:
    """Each release is compared with itself on the same model, so no release can be the reason."""
    start = periods.floor(now - window)
    before, after = _reuse(start - WEEK, start), _reuse(start, now)
    compared = defaultdict(list)
    for key, row in after.items():
        if (usual := before.get(key)) and usual["calls"] >= LEAST_CALLS:
            row["expected"] = row["reusable"] * usual["read"] / usual["reusable"]
            compared[row["prefix"]].append(row)
    for prefix, rows in compared.items():
        count = sum(row["calls"] for row in rows)
        got = sum(row["read"] for row in rows)
        whole = sum(row["reusable"] for row in rows)
        expected = sum(row["expected"] for row in rows)
        if count >= LEAST_CALLS and (expected - got) / whole >= DROP:
            news = (
                f"reuse rate fell from {expected / whole:.0%} to {got / whole:.0%} with no release"
            )
            text = f"In the last {name}, {count:,} calls read {got:,} of {whole:,} reusable tokens."
            yield prefix, news, text + _chief_cause(prefix, start, now)


def _reuse(start: datetime, end: datetime) -> dict[tuple, figures.Row]:
    rows = Rollup.objects.between(start, end).filter(release__isnull=False, reusable_tokens__gt=0)
    sums = rows.values("prefix", "release", "model").annotate(
        calls=Sum("requests"), read=Sum("read_tokens"), reusable=Sum("reusable_tokens")
    )
    return {(row["prefix"], row["release"], row["model"]): dict(row) for row in sums}


def _chief_cause(prefix: int, start: datetime, end: datetime) -> str:
    causes = figures.miss_rows(Miss.objects.between(start, end).filter(prefix=prefix))
    chief = max(causes, key=lambda row: row["tokens"])
    return f" The commonest cause of a miss was {chief['cause']}."


def _swings(now: datetime) -> Iterator[Finding]:
    end = periods.floor(now)
    before = _spend(end - 2 * DAY, end - DAY)
    for prefix, (calls, cost) in _spend(end - DAY, end).items():
        usual_calls, usual = before.get(prefix, (0, Decimal(0)))
        steady = usual_calls >= LEAST_CALLS and abs(calls / usual_calls - 1) <= STEADY_VOLUME
        if steady and usual and abs(cost / usual - 1) > SWING and max(cost, usual) >= LEAST_SPEND:
            news = f"spend {'rose' if cost > usual else 'fell'} by {abs(cost / usual - 1):.0%}"
            text = (
                f"The last day cost {usd(cost)} for {calls:,} calls, "
                f"and the day before {usd(usual)} for {usual_calls:,}."
            )
            yield prefix, f"{news} at steady volume", text


def _spend(start: datetime, end: datetime) -> dict[int, tuple[int, Decimal]]:
    """Of priced calls only, so that a model with no price never looks like a saving."""
    rows = Rollup.objects.between(start, end).filter(prefix__isnull=False, cost_usd__isnull=False)
    sums = rows.values_list("prefix").annotate(
        priced=Sum(F("requests") - F("unpriced_requests")), cost=Sum("cost_usd")
    )
    return {prefix: (calls, cost) for prefix, calls, cost in sums}
