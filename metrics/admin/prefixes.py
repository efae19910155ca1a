"""The list of prefixes, and each one's own page."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Exists, OuterRef, QuerySet, Subquery
from django.http import HttpResponse
from django.shortcuts import render

from metrics import callers, figures
from metrics.admin.charts import Mark, sparkline
from metrics.admin.period import Period
from metrics.admin.releases import described
from metrics.admin.totals import change, totals
from metrics.models import Rollup
from prefixledger.prompt import Prompt
from registry import access, clock
from registry.access import Action, Actor
from registry.admin.layout import Layout
from registry.admin.listing import Listing, by, listing
from registry.admin.site import Request, site
from registry.admin.versions import current
from registry.models import Environment, Prefix, Release
from registry.templatetags.ui import colour

RELEASES_A_PAGE = 10
MOST_MARKS = 100


@listing(Prefix, "prefixes")
class Prefixes(Listing):
    search_fields = ["name", "description", "owner__name"]
    list_filter = [by("team", "owner__name")]

    def get_queryset(self, request: Any) -> QuerySet[Prefix]:
        return with_live(access.prefixes(request.actor))

    def context(self, request: Request, rows: Sequence[Prefix]) -> dict[str, Any]:
        return {"summaries": summaries(request.actor, rows, Period.last(7))}


def with_live(prefixes: QuerySet[Prefix]) -> QuerySet[Prefix]:
    production = Environment.objects.filter(prefix=OuterRef("pk"), name=Environment.PRODUCTION)
    live = Subquery(production.values("live__version__number"))
    return prefixes.select_related("owner").annotate(live=live)


def summaries(actor: Actor, prefixes: Sequence[Prefix], period: Period) -> list[dict[str, Any]]:
    """Each prefix's figures, with a sparkline that reaches back over the period before."""
    rollups = figures.visible(Rollup, actor).filter(prefix__in=[prefix.pk for prefix in prefixes])

    def rows(over: Period, *more: str) -> list[figures.Row]:
        keys = ["prefix", *more]
        return figures.rows(figures.within(rollups, keys, **over.span), keys)

    now, before = ({row["prefix"]: row for row in rows(over)} for over in (period, period.before))
    lines = period.doubled.lines(rows(period.doubled, period.doubled.grain), "prefix")
    return [
        {
            "prefix": prefix,
            "row": now.get(prefix.name),
            "change": change(now.get(prefix.name, {}), before.get(prefix.name, {}), "hit_rate"),
            "sparkline": sparkline([row.get("hit_rate") for row in lines.get(prefix.name, [])]),
        }
        for prefix in prefixes
    ]


@site.page("prefixes/<name>/", "prefix")
def overview(request: Request, name: str) -> HttpResponse:
    actor, prefix = request.actor, access.get_prefix(request.actor, name)
    is_new = clock.now() - prefix.created_at < timedelta(days=1)
    period = Period.of(request, days=1 if is_new else 30)
    within = {"prefix": prefix, **period.span}
    over_time = figures.hit_rate(actor, ["model", period.grain], **within)
    version = current(prefix)
    context = {
        "subject": prefix,
        "period": period,
        "totals": totals(actor, period, prefix),
        "chart": period.chart("Hit rate by model", over_time, _marks(prefix, period), "model"),
        "misses": figures.misses(actor, **within),
        "environments": _environments(prefix),
        "stragglers": callers.stragglers(Prefix.objects.filter(pk=prefix.pk)),
        "resisting": callers.resisting(Prefix.objects.filter(pk=prefix.pk)),
        "no_editing": access.why_not(actor, Action.EDIT, prefix),
        "version": version,
        "layouts": [Layout(Prompt.of(version.document))] if version else [],
    }
    return render(request, "admin/prefix.html", context | _by_release(request, prefix, period))


def _environments(prefix: Prefix) -> QuerySet[Environment]:
    rows = prefix.environments.select_related(
        "live__version", "canary__version", "live__verdict", "canary__verdict"
    )
    earlier = Release.objects.filter(environment=OuterRef("pk"), previous__isnull=False)
    rows = rows.annotate(has_history=Exists(earlier)).order_by("-protected", "pk")
    return rows.defer("live__version__stored", "canary__version__stored")


def _marks(prefix: Prefix, period: Period) -> list[Mark]:
    made = prefix.releases.filter(created_at__range=(period.start, period.end))
    # Staging's releases would crowd the axis, and they seldom move the line.
    shown = made.filter(environment__protected=True).values_list("created_at", "number", "kind")
    return [
        Mark(
            period.place(at),
            f"{'↩' if kind == Release.Kind.ROLLBACK else 'R'}{number}",
            colour(kind),
        )
        for at, number, kind in reversed(shown[:MOST_MARKS])
    ]


def _by_release(request: Request, prefix: Prefix, period: Period) -> dict[str, Any]:
    rows = defaultdict(list)
    for row in figures.hit_rate(request.actor, ["release", "model"], prefix=prefix, **period.span):
        rows[row["release"]].append(row)
    page = Paginator(described(prefix.releases.all()), RELEASES_A_PAGE).get_page(
        request.GET.get("p")
    )
    return {
        "page": page,
        "releases": [(release, rows[release.pk]) for release in page],
        "unreleased": [] if page.has_next() else rows[None],
    }
