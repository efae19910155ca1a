"""The four figures at the top of a page, each against the period before."""

from typing import Any

from django.template.defaultfilters import pluralize

from metrics import figures
from metrics.admin.period import Period
from metrics.models import Rollup
from registry.access import Actor
from registry.models import Prefix
from registry.templatetags.ui import number


def totals(actor: Actor, period: Period, prefix: Prefix | None = None) -> dict[str, Any]:
    [now] = figures.hit_rate(actor, prefix=prefix, **period.span)
    [before] = figures.hit_rate(actor, prefix=prefix, **period.before.span)
    # Money from a period that history only partly covers would show a rise that never was.
    history = figures.visible(Rollup, actor, prefix).days()
    earlier = before if history.filter(start__lte=period.before.start).exists() else {}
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
        "hit_rate": change(now, before, "hit_rate"),
        "money": [
            {"label": label, "value": now[key], "change": change(now, earlier, key)}
            | {"good": good, "note": note}
            for label, key, good, note in money
        ],
    }


def change(now: figures.Row, before: figures.Row, key: str) -> Any:
    return None if None in (now.get(key), before.get(key)) else now[key] - before[key]
