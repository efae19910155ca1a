"""The list of advice, and the button that proposes a piece of it as a change."""

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST

from dashboard.components.forms import redirect_success
from dashboard.components.lists import paginate
from dashboard.site import AdminRequest, site
from metrics.forecasts import advice
from metrics.forecasts.forecast import PERIOD
from registry import access, clock
from registry.access import Action


@site.page("advice/", "advice")
def list_advice(request: AdminRequest) -> HttpResponse:
    now = clock.now()
    week = access.list_prefixes(request.actor), now - PERIOD, now
    ranked = advice.get_advice(*week)
    context = {
        "title": "Advice",
        "page": paginate(request, ranked),
        "pending": advice.count_pending(*week),
        "editable": {prefix.name for prefix in access.list_prefixes(request.actor, Action.EDIT)},
    }
    return render(request, "dashboard/advice.html", context)


@site.page("prefixes/<name>/environments/<environment>/advice/<kind>/", "advice_open")
@require_POST
def apply_advice(request: AdminRequest, name: str, environment: str, kind: str) -> HttpResponse:
    prefix = access.get_prefix(request.actor, name)
    change = advice.open_change(
        actor=request.actor, prefix=prefix, kind=kind, environment=environment
    )
    return redirect_success(request, "Made the edit and proposed it.", "change", change.pk)
