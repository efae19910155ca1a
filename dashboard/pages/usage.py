"""Usage, grouped in any way that the API can group it."""

from typing import Any

from django import forms
from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import render

from dashboard.components.billed import summarize_totals
from dashboard.components.date_range import DateRange
from dashboard.components.forms import PageForm, make_choices
from dashboard.components.lists import paginate
from dashboard.site import AdminRequest, site
from metrics.models import Rollup
from metrics.rollups import figures
from registry import access
from registry.spreadsheet import stream_csv


class GroupingForm(PageForm):
    by = forms.MultipleChoiceField(choices=make_choices(figures.GROUP_COLUMNS), required=False)
    prefix = forms.CharField(required=False)  # type: ignore[assignment]


def _group_usage(request: AdminRequest, period: DateRange) -> tuple[list[str], Any]:
    given = GroupingForm(request.GET).require_valid()
    by = list(dict.fromkeys(given["by"])) or ["model"]
    prefix = access.get_prefix(request.actor, given["prefix"]) if given["prefix"] else None
    rollups = figures.filter_visible(Rollup, request.actor, prefix)
    return by, figures.group_rollups(figures.filter_range(rollups, by, **period.bounds), by)


@site.page("usage/", "usage")
def show_usage(request: AdminRequest) -> HttpResponse:
    period = DateRange.from_request(request)
    by, grouped = _group_usage(request, period)
    page = paginate(request, grouped)
    rows = [
        row | {"labels": [row.get(f"{key}_number", row[key]) for key in by]}
        for row in map(figures.add_rates, page)
    ]
    context = {"title": "Usage", "period": period, "keys": figures.GROUP_COLUMNS.keys(), "by": by}
    context |= {"page": page, "rows": rows, "prefixes": access.list_prefixes(request.actor)}
    if not (rows or request.GET.get("prefix")):
        context["billed"] = summarize_totals(request.actor, **period.bounds, has_calls=False)
    return render(request, "dashboard/usage.html", context)


@site.page("usage.csv", "usage_csv")
def export_usage(request: AdminRequest) -> StreamingHttpResponse:
    rows = [
        figures.add_rates(sums)
        for sums in _group_usage(request, DateRange.from_request(request))[1]
    ]
    return stream_csv("usage.csv", [*rows[:1], *(row.values() for row in rows)])
