"""The diff of any two versions, with what going from one to the other would cost."""

from django.http import HttpResponse
from django.shortcuts import render

from dashboard.components.diff_display import DiffDisplay
from dashboard.pages.versions import get_optional_version
from dashboard.site import AdminRequest, site
from metrics.forecasts.forecast import forecast_change
from registry.prompts import sections, versions

MAX_CHOICES = 200


@site.page("diff/", "diff")
def show_diff(request: AdminRequest) -> HttpResponse:
    after = versions.get_version(request.actor, request.GET.get("to", ""))
    before = get_optional_version(request, request.GET.get("from"))
    old = before.document if before else None
    forecast = forecast_change(after.prefix, after.document, old).as_json()
    recent = versions.list_versions(after.prefix).select_related("prefix")[:MAX_CHOICES]
    context = {
        "title": f"{before or 'Nothing'} to {after}",
        "subject": after.prefix,
        "before": before,
        "after": after,
        "choices": dict.fromkeys(filter(None, [*recent, before, after])),
        "forecast": forecast,
        "comparison": DiffDisplay.from_request(
            request, old or sections.EMPTY, after.document, forecast
        ),
    }
    return render(request, "dashboard/diff.html", context)
