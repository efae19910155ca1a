"""The weekly report as a page, with a waterfall from last week's number to this week's."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import truncatechars
from msgspec import json

from metrics import figures
from metrics.admin.charts import Chart, Series
from metrics.models import Rollup
from metrics.reports import editions, tables
from metrics.reports.formats import FORMATS
from metrics.reports.report import Mover, Report
from metrics.reports.scope import Scope
from metrics.reports.weeks import Week
from registry import access
from registry.admin.forms import Form
from registry.admin.site import Request, site
from registry.errors import NotFound
from registry.models import Team
from registry.templatetags.ui import percent, points, usd, words

MOST_STEPS = 5


class ScopeForm(Form):
    prefix = forms.CharField(required=False)  # type: ignore[assignment]
    team = forms.CharField(required=False)
    revision = forms.IntegerField(required=False, min_value=1, max_value=10**9)


@site.page("reports/", "reports")
@site.page("reports/<week>/", "report")
def page(request: Request, week: str = "") -> HttpResponse:
    chosen = Week.parse(week) if week else _latest(request)
    scope, report = _read(request, chosen)
    readable = access.prefixes(request.actor)
    context = {
        "title": report.title,
        "report": report,
        "week": chosen,
        "earlier": chosen.plus(-1),
        "later": chosen.plus(1) if report.complete else None,
        "editions": editions.kept(scope, chosen).defer("content"),
        "prefixes": readable,
        "teams": Team.objects.filter(pk__in=readable.values("owner")),
        "endings": ["csv", "md", "json"],
        "waterfalls": _waterfalls(report) if report.movers else [],
        "sections": [
            (table, [zip(row, table.columns, strict=True) for row in table.rows])
            for table in tables.tables(report)
        ],
    }
    return render(request, "admin/report.html", context)


@site.page("reports/<slug:week>.<ending>", "report_file")
def file(request: Request, week: str, ending: str) -> HttpResponse:
    if ending not in ("json", *FORMATS):
        raise NotFound(f"A report comes as .json, .{', .'.join(FORMATS)}.")
    _, report = _read(request, Week.parse(week))
    if ending == "json":
        return HttpResponse(json.encode(report), content_type="application/json")
    return FORMATS[ending].response(report)


def _latest(request: Request) -> Week:
    """The last whole week, or this one while there is nothing earlier."""
    current = Week.parse("current")
    earlier = figures.visible(Rollup, request.actor).filter(daily=False, start__lt=current.start)
    return current.plus(-1) if earlier.exists() else current


def _read(request: Request, week: Week) -> tuple[Scope, Report]:
    given = ScopeForm(request.GET).require_valid()
    scope = Scope.named(request.actor, team=given["team"], prefix=given["prefix"])
    return scope, editions.report(scope, week, given["revision"])


def _waterfalls(report: Report) -> list[Chart]:
    found = [
        _waterfall("Hit rate", report, report.hit_rate, "hit_rate_change", percent, points),
        _waterfall("Spend", report, report.cost_usd, "cost_change_usd", usd, lambda n: usd(n, "+")),
    ]
    return [chart for chart in found if chart]


def _waterfall(
    title: str,
    report: Report,
    figure: Any,
    key: str,
    level: Callable[[Any], str],
    step: Callable[[Any], str],
) -> Chart | None:
    if figure.change is None:
        return None
    movers = [mover for mover in report.movers if getattr(mover, key)]
    movers.sort(key=lambda mover: -abs(getattr(mover, key)))
    steps = [(_name(mover), getattr(mover, key)) for mover in movers[:MOST_STEPS]]
    if movers[MOST_STEPS:]:
        steps.append(("All others", figure.change - sum(size for _, size in steps)))
    sizes = [size for _, size in steps]
    series = Series(
        title,
        [float(value) for value in (figure.previous, *sizes, figure.value)],
        [level(figure.previous), *map(step, sizes), level(figure.value)],
    )
    labels = ["The week before", *(name for name, _ in steps), "This week"]
    return Chart(
        f"{title}, from last week to this",
        "Step",
        labels,
        [series],
        kind="waterfall",
        unit="usd" if level is usd else "percent",
        legend=False,
    )


def _name(mover: Mover) -> str:
    what = f"Release {mover.release_number}" if mover.release else words(mover.kind).capitalize()
    return f"{what}, {truncatechars(mover.prefix, 20)}" if mover.prefix else what
