"""The first page: this week against the last, what needs attention, and the dearest prefixes."""

from datetime import timedelta
from typing import Any

from django.db.models import F, Q, Sum
from django.http import HttpResponse
from django.shortcuts import render

from metrics import callers, figures
from metrics.admin.charts import Mark
from metrics.admin.period import Period
from metrics.admin.prefixes import summaries, with_live
from metrics.admin.releases import described
from metrics.admin.totals import totals
from metrics.forecasts import advice
from metrics.ingest import sources
from metrics.models import Alert, Rollup
from registry import access, clock, gate
from registry.access import Action, Actor
from registry.admin.site import Request, site
from registry.models import Prefix, Release

MOST_PREFIXES = 12
MOST_OF_A_KIND = 3
ALERTS_LAST = timedelta(days=2)


@site.page("", "index")
def overview(request: Request) -> HttpResponse:
    actor, period = request.actor, Period.of(request)
    shown = period.doubled
    over_time = figures.hit_rate(actor, [shown.grain], **shown.span)
    context = {
        "title": "Overview",
        "period": period,
        "totals": totals(actor, period),
        "chart": shown.chart("Hit rate", over_time, [Mark(0.5, "This period")]),
        "attention": _attention(actor),
        "summaries": summaries(actor, _dearest(actor, period), period),
        "count": access.prefixes(actor).count(),
        "steps": None if over_time else _steps(request),
    }
    return render(request, "admin/overview.html", context)


def _dearest(actor: Actor, period: Period) -> list[Prefix]:
    rollups = figures.visible(Rollup, actor).between(period.start, period.end)
    spend = dict(rollups.values_list("prefix").annotate(cost=Sum("cost_usd", default=0)))
    prefixes = with_live(access.prefixes(actor))
    return sorted(prefixes, key=lambda prefix: -spend.get(prefix.pk, 0))[:MOST_PREFIXES]


def _attention(actor: Actor) -> dict[str, Any]:
    prefixes = access.prefixes(actor)
    serving = Q(environment__live=F("pk")) | Q(environment__canary=F("pk"))
    worse = Release.objects.filter(serving, prefix__in=prefixes, verdict__outcome="worse")
    alerts = Alert.objects.filter(
        prefix__in=prefixes, release=None, created_at__gte=clock.now() - ALERTS_LAST
    )
    feeds = sources.feeds(actor)
    return {
        "worse": described(worse),
        "editable": set(access.prefixes(actor, Action.EDIT).values_list("pk", flat=True)),
        "resisting": callers.resisting(prefixes)[:MOST_OF_A_KIND],
        "reviews": gate.waiting_for(actor),
        "alerts": alerts.select_related("prefix")[:MOST_OF_A_KIND],
        "feeds": [feed for feed in feeds if feed["silent"] or feed["set_aside"]][:MOST_OF_A_KIND],
        "advice": advice.stored(prefixes)[:1],
    }


def _steps(request: Request) -> dict[str, Any] | None:
    """What a new install has done so far, until its first usage arrives."""
    if figures.visible(Rollup, request.actor).exists():
        return None
    prefixes = access.prefixes(request.actor)
    return {
        "url": request.build_absolute_uri("/").rstrip("/"),
        "prefix": prefixes.first(),
        "saved": prefixes.filter(versions__isnull=False).exists(),
        "released": prefixes.filter(releases__isnull=False).exists(),
    }
