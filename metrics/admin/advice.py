"""Advice, and the one step that turns a piece of it into a change."""

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST

from metrics.forecasts import advice
from metrics.forecasts.forecast import PERIOD
from registry import access, clock
from registry.access import Action
from registry.admin.forms import done
from registry.admin.listing import PAGE
from registry.admin.site import Request, site


@site.page("advice/", "advice")
def listed(request: Request) -> HttpResponse:
    now = clock.now()
    week = access.prefixes(request.actor), now - PERIOD, now
    ranked = advice.advice(*week)
    context = {
        "title": "Advice",
        "page": Paginator(ranked, PAGE).get_page(request.GET.get("p")),
        "awaited": advice.awaited(*week),
        "editable": {prefix.name for prefix in access.prefixes(request.actor, Action.EDIT)},
    }
    return render(request, "admin/advice.html", context)


@site.page("prefixes/<name>/environments/<environment>/advice/<kind>/", "advice_open")
@require_POST
def open_change(request: Request, name: str, environment: str, kind: str) -> HttpResponse:
    prefix = access.get_prefix(request.actor, name)
    change = advice.open_change(
        actor=request.actor, prefix=prefix, kind=kind, environment=environment
    )
    return done(request, "Made the edit and proposed it.", "change", change.pk)
