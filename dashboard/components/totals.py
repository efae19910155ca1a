"""The four figures at the top of a page, each compared with the period before."""

from typing import Any

from django.template.defaultfilters import pluralize

from dashboard.components.date_range import DateRange
from dashboard.components.formatting import number
from metrics.models import Rollup
from metrics.rollups import figures
from registry.access import Actor
from registry.models import Prefix

# Each card's label, field, welcome direction and note, and the counts of calls that it leaves out.
_MONEY_CARDS = [
    ("Spend", "cost_usd", "down", "{calls}", ["unpriced_requests"]),
    (
        "Saving",
        "saved_usd",
        "up",
        "Against no caching",
        ["unpriced_requests", "unreported_requests"],
    ),
    (
        "Avoidable cost",
        "avoidable_usd",
        "down",
        "Paid for tokens that missed the cache",
        ["unpriced_requests", "unmeasured_requests"],
    ),
]
_UNKNOWNS = {
    "unpriced_requests": "with no known price",
    "unreported_requests": "with no cache counts",
    "unmeasured_requests": "with no version or no cache counts",
}


def compare_totals(actor: Actor, period: DateRange, prefix: Prefix | None = None) -> dict[str, Any]:
    [now] = figures.query_hit_rate(actor, prefix=prefix, **period.bounds)
    [before] = figures.query_hit_rate(actor, prefix=prefix, **period.previous.bounds)
    # If usage began part-way through the previous period, comparing costs would show a false rise.
    history = figures.filter_visible(Rollup, actor, prefix).days()
    is_whole = history.filter(start__lte=period.previous.start).exists()
    money = []
    for label, key, good, note, counts in _MONEY_CARDS:
        comparable = is_whole and figures.is_coverage_steady(before, now, *counts)
        change = compute_change(now, before, key) if comparable else None
        gaps = [f"{_count_calls(now[count])} {_UNKNOWNS[count]}" for count in counts if now[count]]
        note = note.format(calls=_count_calls(now["requests"]))
        money.append((label, now[key], change, good, note, gaps))
    comparable = figures.is_coverage_steady(before, now, "unreported_requests")
    hit_rate = compute_change(now, before, "hit_rate") if comparable else None
    return {"now": now, "hit_rate": hit_rate, "money": money}


def _count_calls(count: int) -> str:
    return f"{number(count)} call{pluralize(count)}"


def compute_change(now: figures.FigureRow, before: figures.FigureRow, key: str) -> Any:
    return None if None in (now.get(key), before.get(key)) else now[key] - before[key]
