"""The filters and tags for times, badges and links, which every template has."""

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

from dashboard.components.formatting import UNKNOWN, is_known, spaced_name, status_colour
from dashboard.site import site
from registry.models import Owned, Version

register = template.Library()
register.filter("registered_apps", lambda request: site.get_app_list(request))


@register.filter
def has_recurring_cost(forecast: dict[str, Any]) -> bool:
    """Whether every call rewrites tokens that none reads, so that no cost is one-off."""
    one_off, running = forecast["one_off_usd"], forecast["per_thousand_calls_usd"]
    rewritten = any(model["rewritten_tokens"] for model in forecast.get("models", [forecast]))
    return rewritten and is_known(one_off) and not Decimal(one_off) and Decimal(running or 0) > 0


@register.filter
def time_tag(time: datetime | None, text: str = "") -> str:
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
def time_ago(time: datetime | None) -> str:
    if not time:
        return UNKNOWN
    span = timesince(time, depth=1)
    return time_tag(time, "just now" if span.startswith("0") else f"{span} ago")


@register.filter
def page_url(row: Model) -> str:
    """Return the URL of a prefix, fragment, version, change, rollout or team."""
    if isinstance(row, Version):
        return reverse("admin:version", args=[row.prefix.name, row.number])
    key = row.name if isinstance(row, Owned) else row.pk
    return reverse(f"admin:{row._meta.model_name}", args=[key])


@register.filter
def badge(status: str) -> str:
    return format_html(
        '<span class="badge {}">{}</span>', status_colour(status), spaced_name(status)
    )


@register.filter
def backticks_to_code(sentence: str) -> str:
    """Escape a message, and turn its `quoted` names into code elements."""
    return mark_safe(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(sentence)))


@register.inclusion_tag("dashboard/parts/nav_link.html", takes_context=True)
def nav_link(context: Any, name: str, label: str, icon: str = "", *args: Any) -> dict[str, Any]:
    """Draw a navigation link. It is marked as current on its own page and those under it."""
    url, here = reverse(f"admin:{name}", args=args), context["request"].path
    current = here == url if name in ("index", "prefix") else here.startswith(url)
    return {"url": url, "label": label, "icon": icon and _render_icon(icon), "current": current}


@cache
def _render_icon(name: str) -> str:
    return str(heroicon_outline(name, size=18))
