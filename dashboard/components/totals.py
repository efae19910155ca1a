"""The four figures at the top of a page, each compared with the period before."""

from typing import Any

from django.template.defaultfilters import pluralize

from dashboard.components.date_range import DateRange
from dashboard.components.formatting import number
from metrics.models import Rollup
from metrics.rollups import figures
from registry.access import Actor
from registry.models import Prefix


def compare_totals(actor: Actor, period: DateRange, prefix: Prefix | None = None) -> dict[str, Any]:
    [now] = figures.query_hit_rate(actor, prefix=prefix, **period.bounds)
    [before] = figures.query_hit_rate(actor, prefix=prefix, **period.previous.bounds)
    # If usage began part-way through the previous period, comparing costs would show a false rise.
    history = figures.filter_visible(Rollup, actor, prefix).days()
    earlier = before if history.filter(start__lte=period.previous.start).exists() else {}
    calls = f"{number(now['requests'])} call{pluralize(now['requests'])}"
    if now["unpriced_requests"]:
        calls += f", {number(now['unpriced_requests'])} of them unpriced"
    money = [
        ("Spend", "cost_usd", "down", calls),
        ("Saving", "saved_usd", "up", "Against no caching"),
        ("Avoidable cost", "avoidable_usd", "down", "Paid for tokens that missed the cache"),
    ]
    return {
        "now": now,
        "hit_rate": compute_change(now, before, "hit_rate"),
        "money": [
            (label, now[key], compute_change(now, earlier, key), good, note)
            for label, key, good, note in money
        ],
    }


def compute_change(now: figures.FigureRow, before: figures.FigureRow, key: str) -> Any:
    return None if None in (now.get(key), before.get(key)) else now[key] - before[key]
