"""Filters and tags that every page has. A figure that is unknown is a dash, never a zero."""

import json
from decimal import Decimal
from typing import Any

from django import template
from django.urls import reverse

register = template.Library()

UNKNOWN = "\N{EM DASH}"
MINUS = "\N{MINUS SIGN}"

Figure = Decimal | float | str | None


def known(value: Figure) -> bool:
    # A template hands a filter "" for a variable that it cannot find.
    return value is not None and value != ""


def sign(value: Decimal | float, plus: str = "") -> str:
    return MINUS if value < 0 else plus if value > 0 else ""


@register.filter
def number(value: Any) -> str:
    return f"{round(value):,}" if known(value) else UNKNOWN


@register.filter
def compact(value: Any) -> str:
    if not known(value):
        return UNKNOWN
    for size, suffix in ((10**12, "T"), (10**9, "B"), (10**6, "M"), (10**3, "k")):
        if abs(value) >= max(size * 0.99995, 10_000):
            return f"{value / size:.1f}{suffix}"
    return number(value)


@register.filter
def percent(value: Any) -> str:
    if not known(value):
        return UNKNOWN
    return "<0.1%" if 0 < value < 0.0005 else f"{value:.1%}"


@register.filter
def points(value: Any) -> str:
    """A change in a rate."""
    if not known(value):
        return UNKNOWN
    rounded = round(value * 100, 1)
    return f"{sign(rounded, '+')}{abs(rounded):.1f} pts"


@register.filter
def usd(value: Any, plus: str = "") -> str:
    """Money, with more places where cents would hide it. `plus` is the sign of a rise."""
    if not known(value):
        return UNKNOWN
    amount = Decimal(value)
    size = abs(amount)
    if 0 < size < Decimal("0.00005"):
        return f"{sign(amount, plus)}<$0.0001"
    places = 0 if size >= 1000 else 4 if 0 < size < Decimal("0.01") else 2
    return f"{sign(amount, plus)}${size:,.{places}f}"


@register.filter
def tone(change: Any, good: str = "down") -> str:
    """The colour of a change, given which way is good."""
    if not known(change) or not Decimal(change):
        return "muted"
    return "good" if (Decimal(change) > 0) == (good == "up") else "bad"


@register.filter
def words(name: object) -> str:
    return str(name).replace("_", " ")


@register.filter
def pretty_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False, default=str)


@register.inclusion_tag("admin/parts/link.html", takes_context=True)
def link(context: Any, name: str, label: str, icon: str = "", *args: Any) -> dict[str, Any]:
    """A link in the navigation, which is current on the pages under it too."""
    url, here = reverse(f"admin:{name}", args=args), context["request"].path
    exact = name == "index" or bool(args)
    current = here == url if exact else here.startswith(url)
    return {"url": url, "label": label, "icon": icon, "current": current}
