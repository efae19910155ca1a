"""The weekly report as a page, with a waterfall from last week's number to this week's."""

from datetime import datetime
from functools import partial
from typing import Any, Literal

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import truncatechars
from msgspec import json

from dashboard.components.billed import summarize_totals
from dashboard.components.charts import Chart, ChartSeries
from dashboard.components.formatting import percent, percentage_points, spaced_name, usd
from dashboard.components.forms import PageForm
from dashboard.site import AdminRequest, site
from metrics.models import Rollup
from metrics.reports import revisions, snapshots, tables
from metrics.reports.formats import FORMATS
from metrics.reports.schema import Mover, Report
from metrics.reports.scope import ReportScope, list_teams
from metrics.reports.weeks import Week
from metrics.rollups import figures
from registry import access
from registry.errors import NotFound

MAX_STEPS = 5
# For each unit: the title, the report's field, a mover's field, and how to show a level and a step.
WATERFALLS: dict[Literal["percent", "usd"], tuple[Any, ...]] = {
    "percent": ("Hit rate", "hit_rate", "hit_rate_change", percent, percentage_points),
    "usd": ("Spend", "cost_usd", "cost_change_usd", usd, partial(usd, plus="+")),
}


class ReportScopeForm(PageForm):
    prefix = forms.CharField(required=False)  # type: ignore[assignment]
    team = forms.CharField(required=False)
    revision = forms.IntegerField(required=False, min_value=1, max_value=10**9)
    fresh = forms.BooleanField(required=False)


@site.page("reports/", "reports")
@site.page("reports/<week>/", "report")
def show_report(request: AdminRequest, week: str = "") -> HttpResponse:
    chosen = Week.parse(week) if week else _get_latest_week(request)
    scope, given = _read_query(request)
    kept = revisions.list_revisions(scope, chosen).defer("content")
    as_of: datetime | None
    if number := given["revision"]:
        report = revisions.get_report(scope, chosen, number)
        as_of = kept.get(revision=number).created_at
    else:
        report, as_of = snapshots.get_recent_report(scope, chosen, fresh=given["fresh"])
    waterfalls = [_make_waterfall(report, unit) for unit in WATERFALLS if report.movers]
    context = {
        "title": report.title,
        "report": report,
        "week": chosen,
        "earlier": chosen.plus(-1),
        "later": chosen.plus(1) if report.complete else None,
        "revisions": kept,
        "as_of": as_of,
        "prefixes": access.list_prefixes(request.actor),
        "teams": list_teams(request.actor),
        "extensions": ["csv", "md", "json"],
        "waterfalls": [chart for chart in waterfalls if chart],
        "sections": [
            (table, [zip(row, table.columns, strict=True) for row in table.rows])
            for table in tables.build_tables(report)
        ],
    }
    if not (given["team"] or given["prefix"]):
        has_calls = report.requests.value > 0
        context["billed"] = summarize_totals(
            request.actor, chosen.start, chosen.end, has_calls=has_calls
        )
    return render(request, "dashboard/report.html", context)


@site.page("reports/<slug:week>.<ending>", "report_file")
def download_report(request: AdminRequest, week: str, ending: str) -> HttpResponse:
    if ending not in ("json", *FORMATS):
        raise NotFound(f"A report comes as .json, .{', .'.join(FORMATS)}.")
    scope, given = _read_query(request)
    report = revisions.get_report(scope, Week.parse(week), given["revision"])
    if ending == "json":
        return HttpResponse(json.encode(report), content_type="application/json")
    return FORMATS[ending].response(report)


def _get_latest_week(request: AdminRequest) -> Week:
    """Return the last complete week, or the current one if there is no earlier usage."""
    current = Week.parse("current")
    rollups = figures.filter_visible(Rollup, request.actor)
    earlier = rollups.filter(daily=False, start__lt=current.start)
    return current.plus(-1) if earlier.exists() else current


def _read_query(request: AdminRequest) -> tuple[ReportScope, dict[str, Any]]:
    given = ReportScopeForm(request.GET).require_valid()
    scope = ReportScope.from_names(request.actor, team=given["team"], prefix=given["prefix"])
    return scope, given


def _make_waterfall(report: Report, unit: Literal["percent", "usd"]) -> Chart | None:
    """Chart how each mover took the hit rate or the spend from last week's value to this week's."""
    title, field, key, level, step = WATERFALLS[unit]
    figure = getattr(report, field)
    if figure.change is None:
        return None
    movers = [mover for mover in report.movers if getattr(mover, key)]
    movers.sort(key=lambda mover: -abs(getattr(mover, key)))
    steps = [(_label_mover(mover), getattr(mover, key)) for mover in movers[:MAX_STEPS]]
    if movers[MAX_STEPS:]:
        steps.append(("All others", figure.change - sum(size for _, size in steps)))
    sizes = [size for _, size in steps]
    series = ChartSeries(
        title,
        [float(value) for value in (figure.previous, *sizes, figure.value)],
        [level(figure.previous), *map(step, sizes), level(figure.value)],
    )
    labels = ["The week before", *(name for name, _ in steps), "This week"]
    heading = f"{title}, from last week to this"
    return Chart(heading, "Step", labels, [series], kind="waterfall", unit=unit, legend=False)


def _label_mover(mover: Mover) -> str:
    what = (
        f"Release {mover.release_number}" if mover.release else spaced_name(mover.kind).capitalize()
    )
    return f"{what}, {truncatechars(mover.prefix, 20)}" if mover.prefix else what
