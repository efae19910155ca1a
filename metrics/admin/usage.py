"""Usage, grouped in any way that the API can group it."""

from typing import Any

from django import forms
from django.core.paginator import Paginator
from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import render

from metrics import figures
from metrics.admin.period import Period
from metrics.models import Rollup
from registry import access
from registry.admin.forms import Form, choices
from registry.admin.listing import PAGE
from registry.admin.site import Request, site
from registry.spreadsheet import download


class Grouping(Form):
    by = forms.MultipleChoiceField(choices=choices(figures.KEYS), required=False)
    prefix = forms.CharField(required=False)  # type: ignore[assignment]


def _grouped(request: Request, period: Period) -> tuple[list[str], Any]:
    given = Grouping(request.GET).require_valid()
    by = list(dict.fromkeys(given["by"])) or ["model"]
    prefix = access.get_prefix(request.actor, given["prefix"]) if given["prefix"] else None
    rollups = figures.visible(Rollup, request.actor, prefix)
    return by, figures.grouped(figures.within(rollups, by, **period.span), by)


@site.page("usage/", "usage")
def usage(request: Request) -> HttpResponse:
    period = Period.of(request)
    by, grouped = _grouped(request, period)
    page = Paginator(grouped, PAGE).get_page(request.GET.get("p"))
    rows = [
        row | {"labels": [row.get(f"{key}_number", row[key]) for key in by]}
        for row in map(figures.finish, page)
    ]
    context = {"title": "Usage", "period": period, "keys": figures.KEYS.keys(), "by": by}
    context |= {"page": page, "rows": rows, "prefixes": access.prefixes(request.actor)}
    return render(request, "admin/usage.html", context)


@site.page("usage.csv", "usage_csv")
def export(request: Request) -> StreamingHttpResponse:
    rows = [figures.finish(sums) for sums in _grouped(request, Period.of(request))[1]]
    return download("usage.csv", [*rows[:1], *(row.values() for row in rows)])
