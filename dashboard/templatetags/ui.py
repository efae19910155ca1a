"""Filters and tags that every page has. A figure that is unknown is a dash, never a zero."""

import json
import re
from datetime import datetime
from decimal import Decimal
from functools import cache
from typing import Any

from django import template
from django.db.models import Model
from django.template.defaultfilters import date
from django.urls import reverse
from django.utils.html import escape, format_html
from django.utils.safestring import mark_safe
from django.utils.timesince import timesince
from django.utils.timezone import localtime
from heroicons.templatetags.heroicons import heroicon_outline

from dashboard.site import site
from prefixledger import money
from registry.models import Owned, Version

register = template.Library()
register.filter("registered_apps", lambda request: site.get_app_list(request))

UNKNOWN = "\N{EM DASH}"
MINUS = "\N{MINUS SIGN}"
COLOURS = {
    "good": {"active", "released", "sent", "better", "approve", "added", "done"},
    "warn": {"warning", "pending", "canary", "expired", "silent", "queued", "moved"},
    "bad": {"error", "failed", "worse", "reject", "rejected", "rollback", "removed", "withdrawn"},
    "accent": {"open", "promote", "admin", "owner", "changed"},
}


def is_known(value: object) -> bool:
    # A template hands a filter "" for a variable that it cannot find.
    return value is not None and value != ""


@register.filter
def number(value: Any) -> str:
    return f"{round(value):,}" if is_known(value) else UNKNOWN


@register.filter
def compact(value: Any) -> str:
    if not is_known(value):
        return UNKNOWN
    for size, suffix in ((10**12, "T"), (10**9, "B"), (10**6, "M"), (10**3, "k")):
        if abs(value) >= max(size * 0.99995, 10_000):
            return f"{value / size:.1f}{suffix}"
    return number(value)


@register.filter
def percent(value: Any) -> str:
    if not is_known(value):
        return UNKNOWN
    return "<0.1%" if 0 < value < 0.0005 else f"{value:.1%}"


@register.filter
def hit_rate(row: Any) -> str:
    if row and row["hit_rate"] is None and row["unreported_requests"]:
        return "not reported"
    return percent(row["hit_rate"] if row else None)


@register.filter
def sums(row: Any) -> str:
    """The two sums behind a row's hit rate."""
    if not row or row["hit_rate"] is None:
        return ""
    return f"{compact(row['read_tokens'])} of {compact(row['input_tokens'])}"


def describe_hit_rate(row: Any) -> str:
    return f"{hit_rate(row)} ({sums(row)})".removesuffix(" ()")


@register.filter
def points(value: Any) -> str:
    """A change in a rate."""
    if not is_known(value):
        return UNKNOWN
    return f"{value * 100:+z.1f} pts".replace("+0.0", "0.0").replace("-", MINUS)


@register.filter
def usd(value: Any, plus: str = "") -> str:
    if not is_known(value):
        return UNKNOWN
    amount = Decimal(value)
    text = (
        money.format_usd(amount, plus)
        if abs(amount) < 10_000
        else money.format_usd(amount.to_integral(), plus)[:-3]
    )
    return text.replace("-", MINUS)


@register.filter
def rate(value: Any) -> str:
    """A price per million tokens, with every place that it has."""
    if not is_known(value):
        return UNKNOWN
    return "$" + re.sub(r"0{1,4}$", "", f"{value:,.6f}")


@register.filter
def tone(change: Any, good: str = "down") -> str:
    """The colour of a change, given which way is good."""
    if not is_known(change) or not Decimal(change):
        return "muted"
    return "good" if (Decimal(change) > 0) == (good == "up") else "bad"


@register.filter
def recurs(forecast: dict[str, Any]) -> bool:
    """Whether tokens are rewritten that no later call reads, which leaves no one-off cost."""
    one_off, running = forecast["one_off_usd"], forecast["per_thousand_calls_usd"]
    rewritten = any(model["rewritten_tokens"] for model in forecast.get("models", [forecast]))
    return rewritten and is_known(one_off) and not Decimal(one_off) and Decimal(running or 0) > 0


@register.filter
def moment(time: datetime | None, text: str = "") -> str:
    if not time:
        return UNKNOWN
    local = localtime(time)
    return format_html(
        '<time datetime="{}" title="{}">{}</time>',
        local.isoformat(),
        date(local, "j M Y, H:i:s T"),
        text or date(local, "j M Y, H:i"),
    )


@register.filter
def ago(time: datetime | None) -> str:
    if not time:
        return UNKNOWN
    span = timesince(time, depth=1)
    return moment(time, "just now" if span.startswith("0") else f"{span} ago")


@register.filter
def address(row: Model) -> str:
    """The page of a prefix, fragment, version, change, rollout or team."""
    if isinstance(row, Version):
        return reverse("admin:version", args=[row.prefix.name, row.number])
    key = row.name if isinstance(row, Owned) else row.pk
    return reverse(f"admin:{row._meta.model_name}", args=[key])


@register.filter
def colour(status: str) -> str:
    return next((name for name, statuses in COLOURS.items() if status in statuses), "muted")


@register.filter
def badge(status: str) -> str:
    return format_html('<span class="badge {}">{}</span>', colour(status), words(status))


@register.filter
def words(name: object) -> str:
    return str(name).replace("_", " ")


@register.filter
def coded(sentence: str) -> str:
    """A message whose `quoted` names are set as code."""
    return mark_safe(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(sentence)))


@register.filter
def pretty_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False, default=str)


@register.inclusion_tag("dashboard/parts/nav_link.html", takes_context=True)
def link(context: Any, name: str, label: str, icon: str = "", *args: Any) -> dict[str, Any]:
    """A link in the navigation, which is current on the pages under it too."""
    url, here = reverse(f"admin:{name}", args=args), context["request"].path
    current = here == url if name in ("index", "prefix") else here.startswith(url)
    return {"url": url, "label": label, "icon": icon and _render_icon(icon), "current": current}


@cache
def _render_icon(name: str) -> str:
    return str(heroicon_outline(name, size=18))
