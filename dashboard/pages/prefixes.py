"""The list of prefixes, and each one's own page."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from django.db.models import Exists, OuterRef, QuerySet, Subquery
from django.http import HttpResponse
from django.shortcuts import render

from dashboard.components.billed import summarize_totals
from dashboard.components.charts import ChartMark, chart_hit_rate, draw_sparkline
from dashboard.components.date_range import DateRange
from dashboard.components.formatting import status_colour
from dashboard.components.layout_bar import LayoutBar
from dashboard.components.lists import ListAdmin, filter_by, paginate, register_list
from dashboard.components.totals import compare_totals, compute_change
from dashboard.pages.releases import load_release_details
from dashboard.pages.versions import get_current_version
from dashboard.site import AdminRequest, site
from metrics.models import Rollup
from metrics.rollups import callers, figures
from prefixledger.cache.prompt import Prompt
from registry import access, clock
from registry.access import Action, Actor
from registry.models import Environment, Prefix, Release

RELEASES_PER_PAGE = 10
MAX_MARKS = 100


@register_list(Prefix, "prefixes")
class PrefixAdmin(ListAdmin):
    search_fields = ["name", "description", "owner__name"]
    list_filter = [filter_by("team", "owner__name")]

    def get_queryset(self, request: Any) -> QuerySet[Prefix]:
        return annotate_live_version(access.list_prefixes(request.actor))

    def get_context(self, request: AdminRequest, rows: Sequence[Prefix]) -> dict[str, Any]:
        return {"summaries": summarize_prefixes(request.actor, rows, DateRange.last(7))}


def annotate_live_version(prefixes: QuerySet[Prefix]) -> QuerySet[Prefix]:
    production = Environment.objects.filter(prefix=OuterRef("pk"), name=Environment.PRODUCTION)
    live = Subquery(production.values("live__version__number"))
    return prefixes.select_related("owner").annotate(live=live)


def summarize_prefixes(
    actor: Actor, prefixes: Sequence[Prefix], period: DateRange
) -> list[dict[str, Any]]:
    """Return each prefix's figures, with a sparkline that also covers the previous period."""
    rollups = figures.filter_visible(Rollup, actor).filter(prefix__in=prefixes)

    def sum_over(over: DateRange, *more: str) -> list[figures.FigureRow]:
        keys = ["prefix", *more]
        return figures.sum_rollups(figures.filter_range(rollups, keys, **over.bounds), keys)

    now = {row["prefix"]: row for row in sum_over(period)}
    before = {row["prefix"]: row for row in sum_over(period.previous)}
    both = period.with_previous
    lines = both.group_by_step(sum_over(both, both.grain), "prefix")
    return [
        {
            "prefix": each,
            "row": now.get(each.name),
            "change": compute_change(now.get(each.name, {}), before.get(each.name, {}), "hit_rate"),
            "sparkline": draw_sparkline([row.get("hit_rate") for row in lines.get(each.name, [])]),
        }
        for each in prefixes
    ]


@site.page("prefixes/<name>/", "prefix")
def show_prefix(request: AdminRequest, name: str) -> HttpResponse:
    actor, prefix = request.actor, access.get_prefix(request.actor, name)
    is_new = clock.now() - prefix.created_at < timedelta(days=1)
    period = DateRange.from_request(request, days=1 if is_new else 30)
    within = {"prefix": prefix, **period.bounds}
    over_time = figures.query_hit_rate(actor, ["model", period.grain], **within)
    version, marks = get_current_version(prefix), _mark_releases(prefix, period)
    context = _group_by_release(request, prefix, period) | {
        "subject": prefix,
        "period": period,
        "totals": compare_totals(actor, period, prefix),
        "billed": summarize_totals(actor, **within, has_calls=bool(over_time)),
        "chart": chart_hit_rate("Hit rate by model", period, over_time, marks, "model"),
        "misses": figures.query_misses(actor, **within),
        "environments": _list_environments(prefix),
        "stragglers": callers.find_stragglers(Prefix.objects.filter(pk=prefix.pk)),
        "withdrawn_callers": callers.find_withdrawn_callers(Prefix.objects.filter(pk=prefix.pk)),
        "edit_refusal": access.explain_refusal(actor, Action.EDIT, prefix),
        "version": version,
        "layouts": [LayoutBar(Prompt.from_document(version.document))] if version else [],
    }
    return render(request, "dashboard/prefix.html", context)


def _list_environments(prefix: Prefix) -> QuerySet[Environment]:
    rows = prefix.environments.select_related(
        "live__version", "canary__version", "live__verdict", "canary__verdict"
    )
    earlier = Release.objects.filter(environment=OuterRef("pk"), previous__isnull=False)
    rows = rows.annotate(has_history=Exists(earlier)).order_by("-protected", "pk")
    return rows.defer("live__version__stored", "canary__version__stored")


def _mark_releases(prefix: Prefix, period: DateRange) -> list[ChartMark]:
    made = prefix.releases.filter(created_at__range=(period.start, period.end))
    # Staging's releases would crowd the axis, and they seldom move the line.
    shown = made.filter(environment__protected=True).values_list("created_at", "number", "kind")
    marks = []
    for time, number, kind in reversed(shown[:MAX_MARKS]):
        symbol = "↩" if kind == Release.Kind.ROLLBACK else "R"
        marks.append(ChartMark(period.locate(time), f"{symbol}{number}", status_colour(kind)))
    return marks


def _group_by_release(request: AdminRequest, prefix: Prefix, period: DateRange) -> dict[str, Any]:
    rows, by = defaultdict(list), ["release", "model"]
    for row in figures.query_hit_rate(request.actor, by, prefix=prefix, **period.bounds):
        rows[row["release"]].append(row)
    page = paginate(request, load_release_details(prefix.releases.all()), RELEASES_PER_PAGE)
    return {
        "page": page,
        "releases": [(release, rows[release.pk]) for release in page],
        "unreleased": [] if page.has_next() else rows[None],
    }
