"""The home page: the totals, what needs attention, and the prefixes that cost the most."""

from datetime import timedelta
from typing import Any

from django.db.models import F, Q, Sum
from django.http import HttpResponse
from django.shortcuts import render

from dashboard.components.billed import summarize_totals
from dashboard.components.charts import ChartMark, chart_hit_rate
from dashboard.components.date_range import DateRange
from dashboard.components.totals import compare_totals
from dashboard.pages.prefixes import annotate_live_version, summarize_prefixes
from dashboard.pages.releases import load_release_details
from dashboard.site import AdminRequest, site
from metrics.forecasts import advice
from metrics.models import Alert, Rollup
from metrics.receiving import sources
from metrics.rollups import callers, figures
from registry import access, clock
from registry.access import Action, Actor
from registry.models import Prefix, Release
from registry.releasing import gate

MAX_PREFIXES = 12
MAX_PER_KIND = 3
ALERT_MAX_AGE = timedelta(days=2)


@site.page("", "index")
def show_overview(request: AdminRequest) -> HttpResponse:
    actor, period = request.actor, DateRange.from_request(request)
    shown = period.with_previous
    over_time = figures.query_hit_rate(actor, [shown.grain], **shown.bounds)
    totals = compare_totals(actor, period)
    context = {
        "title": "Overview",
        "period": period,
        "totals": totals,
        "billed": summarize_totals(actor, **period.bounds, has_calls=totals["now"]["requests"] > 0),
        "chart": chart_hit_rate("Hit rate", shown, over_time, [ChartMark(0.5, "This period")]),
        "attention": _find_problems(actor),
        "summaries": summarize_prefixes(actor, _list_costliest(actor, period), period),
        "count": access.list_prefixes(actor).count(),
        "setup": None if over_time else _get_setup_progress(request),
    }
    return render(request, "dashboard/overview.html", context)


def _list_costliest(actor: Actor, period: DateRange) -> list[Prefix]:
    rollups = figures.filter_visible(Rollup, actor).between(period.start, period.end)
    spend = dict(rollups.values_list("prefix").annotate(cost=Sum("cost_usd", default=0)))
    prefixes = annotate_live_version(access.list_prefixes(actor))
    return sorted(prefixes, key=lambda prefix: -spend.get(prefix.pk, 0))[:MAX_PREFIXES]


def _find_problems(actor: Actor) -> dict[str, Any]:
    prefixes = access.list_prefixes(actor)
    serving = Q(environment__live=F("pk")) | Q(environment__canary=F("pk"))
    worse = Release.objects.filter(serving, prefix__in=prefixes, verdict__outcome="worse")
    alerts = Alert.objects.filter(
        prefix__in=prefixes, release=None, created_at__gte=clock.now() - ALERT_MAX_AGE
    )
    feeds = sources.list_feeds(actor)
    return {
        "worse": load_release_details(worse),
        "editable": set(access.list_prefixes(actor, Action.EDIT).values_list("pk", flat=True)),
        "withdrawn_callers": callers.find_withdrawn_callers(prefixes)[:MAX_PER_KIND],
        "reviews": gate.list_awaiting_review(actor),
        "alerts": alerts.select_related("prefix")[:MAX_PER_KIND],
        "feeds": [feed for feed in feeds if feed["silent"] or feed["set_aside"]][:MAX_PER_KIND],
        "advice": advice.list_stored_advice(prefixes)[:1],
    }


def _get_setup_progress(request: AdminRequest) -> dict[str, Any] | None:
    """Return the setup steps that a new install has done, or None once usage has arrived."""
    if figures.filter_visible(Rollup, request.actor).exists():
        return None
    prefixes = access.list_prefixes(request.actor)
    return {
        "url": request.build_absolute_uri("/").rstrip("/"),
        "prefix": prefixes.first(),
        "saved": prefixes.filter(versions__isnull=False).exists(),
        "released": prefixes.filter(releases__isnull=False).exists(),
    }
