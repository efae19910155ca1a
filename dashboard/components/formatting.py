"""Figures and names as text. An unknown figure is shown as a dash, and never as a zero.

Pages call these functions directly, and every template has them as filters.
"""

import json
import re
from decimal import Decimal
from typing import Any

from django import template

from prefixledger import money

register = template.Library()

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
def compact_number(value: Any) -> str:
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
def hit_rate_tokens(row: Any) -> str:
    """Show the read tokens and the input tokens that a row's hit rate comes from."""
    if not row or row["hit_rate"] is None:
        return ""
    return f"{compact_number(row['read_tokens'])} of {compact_number(row['input_tokens'])}"


def describe_hit_rate(row: Any) -> str:
    return f"{hit_rate(row)} ({hit_rate_tokens(row)})".removesuffix(" ()")


@register.filter
def percentage_points(value: Any) -> str:
    """Show a change in a rate, such as +1.5 pts."""
    if not is_known(value):
        return UNKNOWN
    return f"{value * 100:+z.1f} pts".replace("+0.0", "0.0").replace("-", MINUS)


@register.filter
def usd(value: Any, plus: str = "") -> str:
    if not is_known(value):
        return UNKNOWN
    amount = Decimal(value)
    if abs(amount) < 10_000:
        return money.format_usd(amount, plus).replace("-", MINUS)
    return money.format_usd(amount.to_integral(), plus).removesuffix(".00").replace("-", MINUS)


@register.filter
def token_price(value: Any) -> str:
    """Show a price per million tokens, with every decimal place that it has."""
    if not is_known(value):
        return UNKNOWN
    return "$" + re.sub(r"0{1,4}$", "", f"{value:,.6f}")


@register.filter
def change_colour(change: Any, good: str = "down") -> str:
    """Pick the colour for a change in a figure. `good` is "up" if a rise is welcome."""
    if not is_known(change) or not Decimal(change):
        return "muted"
    return "good" if (Decimal(change) > 0) == (good == "up") else "bad"


@register.filter
def status_colour(status: str) -> str:
    return next((name for name, statuses in COLOURS.items() if status in statuses), "muted")


@register.filter
def spaced_name(name: object) -> str:
    return str(name).replace("_", " ")


@register.filter
def pretty_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False, default=str)
