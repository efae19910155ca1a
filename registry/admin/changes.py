"""The list of changes, and the page on which one is reviewed and released."""

from collections.abc import Sequence
from typing import Any

from django import forms
from django.db.models import QuerySet
from django.http import HttpResponse

from prefixledger.errors import BadInput
from registry import access, changes, gate, releases, reviews, sections
from registry.access import Action
from registry.admin.comparison import Comparison
from registry.admin.forms import Form, Prose, bound, done, form_page
from registry.admin.listing import Listing, by, listing
from registry.admin.site import Request, site
from registry.models import Change

VERDICTS = {
    "approve": "Approved.",
    "reject": "Rejected.",
    "comment": "Added your comment.",
    "rebase": "Rebased on what is live. Earlier approvals no longer count.",
    "release": "Released.",
    "canary": "Released as a canary.",
}


@listing(Change, "changes")
class Changes(Listing):
    search_fields = ["reason", "environment__prefix__name", "author__username"]
    list_filter = [
        by("status"),
        by("prefix", "environment__prefix__name"),
        by("environment", "environment__name"),
    ]
    dated = True
    columns = {
        "change": "pk",
        "time": "created_at",
        "prefix": "environment__prefix__name",
        "environment": "environment__name",
        "version": "version__number",
        "status": "status",
        "author": "author__username",
        "reason": "reason",
    }

    def get_queryset(self, request: Any) -> QuerySet[Change]:
        return gate.detailed(access.changes(request.actor))

    def context(self, request: Request, rows: Sequence[Change]) -> dict[str, Any]:
        return {"states": [gate.judge(change) for change in rows]}


class ReviewForm(Form):
    verdict = forms.ChoiceField(choices=VERDICTS)
    revision = forms.IntegerField(widget=forms.HiddenInput)
    comment = Prose(required=False)
    canary = forms.IntegerField(required=False, min_value=1, max_value=99)
    override = forms.CharField(required=False)


@site.page("changes/<int:pk>/", "change")
def review(request: Request, pk: int) -> HttpResponse:
    actor, change = request.actor, changes.get(request.actor, pk)
    state = gate.state(change)

    def perform(verdict: str, **values: Any) -> HttpResponse:
        _act(request, change, verdict, **values)
        return done(request, VERDICTS[verdict], "change", pk)

    def context() -> dict[str, Any]:
        base = change.base.document if change.base else sections.EMPTY
        return {
            "title": f"Change {pk}",
            "state": state,
            "change": state.change,
            "comparison": Comparison.of(request, base, change.version.document, change.forecast),
            "releases": change.releases.all(),
            "no_approving": reviews.why_not_approve(actor, state),
            "has_approved": any(each.given_by == request.user for each in state.approvals),
            "may_reject": reviews.can_reject(actor, state),
            "no_releasing": access.why_not(actor, Action.EDIT, change.prefix),
        }

    form = bound(ReviewForm, request, revision=change.revision, canary=change.canary or 10)
    return form_page(request, form, perform, "admin/change.html", more=context)


def _act(
    request: Request,
    change: Change,
    verdict: str,
    revision: int,
    comment: str,
    canary: int | None,
    override: str,
) -> None:
    target: dict[str, Any] = {"actor": request.actor, "change": change}
    match verdict:
        case "approve":
            reviews.approve(**target, comment=comment, revision=revision)
        case "reject":
            reviews.reject(**target, comment=comment)
        case "comment":
            reviews.comment(**target, comment=comment)
        case "rebase":
            changes.rebase(**target)
        case "release":
            releases.release(**target, override=override)
        case _ if canary:
            releases.release(**target, override=override, canary=canary)
        case _:
            raise BadInput("Give the percentage of callers to start with.", "canary")
    if comment and verdict in ("rebase", "release", "canary"):
        reviews.comment(**target, comment=comment)
