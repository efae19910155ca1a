"""The list of changes, and the page on which one is reviewed and released."""

from collections.abc import Sequence
from typing import Any

from django import forms
from django.db.models import QuerySet
from django.http import HttpResponse

from dashboard.components.diff_display import DiffDisplay
from dashboard.components.forms import PageForm, TextareaField, redirect_success
from dashboard.components.lists import ListAdmin, filter_by, register_list
from dashboard.site import AdminRequest, site
from prefixledger.errors import BadInput
from registry import access
from registry.access import Action, Actor
from registry.models import Change
from registry.prompts import sections
from registry.releasing import changes, gate, releases, reviews

SUCCESS_MESSAGES = {
    "approve": "Approved.",
    "reject": "Rejected.",
    "comment": "Added your comment.",
    "rebase": "Rebased on what is live. Earlier approvals no longer count.",
    "release": "Released.",
    "canary": "Released as a canary.",
}


@register_list(Change, "changes")
class ChangeAdmin(ListAdmin):
    search_fields = ["reason", "environment__prefix__name", "author__username"]
    list_filter = [
        filter_by("status"),
        filter_by("prefix", "environment__prefix__name"),
        filter_by("environment", "environment__name"),
    ]
    filter_by_date = True
    csv_columns = {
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
        return gate.prefetch_details(access.list_changes(request.actor))

    def get_context(self, request: AdminRequest, rows: Sequence[Change]) -> dict[str, Any]:
        return {"states": [gate.evaluate_change(change) for change in rows]}


class ReviewForm(PageForm):
    verdict = forms.ChoiceField(choices=SUCCESS_MESSAGES)
    revision = forms.IntegerField(widget=forms.HiddenInput)
    comment = TextareaField(required=False)
    canary = forms.IntegerField(required=False, min_value=1, max_value=99)
    override = forms.CharField(required=False)


@site.page("changes/<int:pk>/", "change")
def review_change(request: AdminRequest, pk: int) -> HttpResponse:
    actor, change = request.actor, changes.get_change(request.actor, pk)
    state = gate.load_state(change)
    form = ReviewForm.bind(request, revision=change.revision, canary=change.canary or 10)
    if form.is_valid():
        with form.catch_refusals():
            _apply_verdict(actor, change, form.cleaned_data)
            message = SUCCESS_MESSAGES[form.cleaned_data["verdict"]]
            return redirect_success(request, message, "change", pk)
    base = change.base.document if change.base else sections.EMPTY
    proposed = change.version.document
    return form.render_page(
        "dashboard/change.html",
        title=f"Change {pk}",
        state=state,
        change=state.change,
        comparison=DiffDisplay.from_request(request, base, proposed, change.forecast),
        releases=change.releases.all(),
        approve_refusal=reviews.explain_approval_refusal(actor, state),
        has_approved=any(each.given_by == request.user for each in state.approvals),
        may_reject=reviews.can_reject(actor, state),
        release_refusal=access.explain_refusal(actor, Action.EDIT, change.prefix),
    )


def _apply_verdict(actor: Actor, change: Change, given: dict[str, Any]) -> None:
    target: dict[str, Any] = {"actor": actor, "change": change}
    verdict, comment = given["verdict"], given["comment"]
    match verdict:
        case "approve":
            reviews.approve_change(**target, comment=comment, revision=given["revision"])
        case "reject":
            reviews.reject_change(**target, comment=comment)
        case "comment":
            reviews.add_comment(**target, comment=comment)
        case "rebase":
            changes.rebase_change(**target)
        case "release":
            releases.release_change(**target, override=given["override"])
        case _ if given["canary"]:
            releases.release_change(**target, override=given["override"], canary=given["canary"])
        case _:
            raise BadInput("Give the percentage of callers to start with.", "canary")
    if comment and verdict in ("rebase", "release", "canary"):
        reviews.add_comment(**target, comment=comment)
