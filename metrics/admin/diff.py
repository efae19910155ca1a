"""The diff of any two versions, with what going from one to the other would cost."""

from django.http import HttpResponse
from django.shortcuts import render

from metrics.forecasts.forecast import forecast
from registry import sections, versions
from registry.admin.comparison import Comparison
from registry.admin.site import Request, site

MOST_CHOICES = 200


@site.page("diff/", "diff")
def diff(request: Request) -> HttpResponse:
    after = versions.get(request.actor, request.GET.get("to", ""))
    before = versions.get(request.actor, request.GET["from"]) if request.GET.get("from") else None
    old = before.document if before else None
    expected = forecast(after.prefix, after.document, old).as_json()
    recent = versions.listed(after.prefix).select_related("prefix")[:MOST_CHOICES]
    context = {
        "title": f"{before or 'Nothing'} to {after}",
        "subject": after.prefix,
        "before": before,
        "after": after,
        "choices": dict.fromkeys(filter(None, [*recent, before, after])),
        "forecast": expected,
        "comparison": Comparison.of(request, old or sections.EMPTY, after.document, expected),
    }
    return render(request, "admin/diff.html", context)
