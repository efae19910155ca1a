"""The diff of any two versions, with what going from one to the other would cost."""

from django.http import HttpResponse
from django.shortcuts import render

from dashboard.components.diff_display import DiffDisplay
from dashboard.site import AdminRequest, site
from metrics.forecasts.forecast import forecast_change
from registry.prompts import sections, versions

MAX_CHOICES = 200


@site.page("diff/", "diff")
def show_diff(request: AdminRequest) -> HttpResponse:
    after = versions.get_version(request.actor, request.GET.get("to", ""))
    before = (
        versions.get_version(request.actor, request.GET["from"])
        if request.GET.get("from")
        else None
    )
    old = before.document if before else None
    expected = forecast_change(after.prefix, after.document, old).as_json()
    recent = versions.list_versions(after.prefix).select_related("prefix")[:MAX_CHOICES]
    context = {
        "title": f"{before or 'Nothing'} to {after}",
        "subject": after.prefix,
        "before": before,
        "after": after,
        "choices": dict.fromkeys(filter(None, [*recent, before, after])),
        "forecast": expected,
        "comparison": DiffDisplay.of(request, old or sections.EMPTY, after.document, expected),
    }
    return render(request, "dashboard/diff.html", context)
