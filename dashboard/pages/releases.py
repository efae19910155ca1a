"""The list of releases, and the two that need no change: a rollback, and raising a canary."""

from typing import Any

from django import forms
from django.db.models import QuerySet
from django.http import HttpResponse

from dashboard.components.forms import PageForm, TextareaField, redirect_success
from dashboard.components.lists import ListAdmin, filter_by, register_list
from dashboard.pages.versions import get_optional_version
from dashboard.site import AdminRequest, site
from registry import access
from registry.access import Action
from registry.models import Environment, Release
from registry.prompts import prefixes
from registry.releasing import history, releases, rollback


@register_list(Release, "releases")
class ReleaseAdmin(ListAdmin):
    search_fields = ["reason", "prefix__name", "actor"]
    list_filter = [
        filter_by("prefix", "prefix__name"),
        filter_by("environment", "environment__name"),
        filter_by("kind"),
    ]
    filter_by_date = True
    csv_columns = {
        "time": "created_at",
        "prefix": "prefix__name",
        "release": "number",
        "environment": "environment__name",
        "version": "version__number",
        "version_id": "version__digest",
        "kind": "kind",
        "canary": "canary",
        "by": "actor",
        "reason": "reason",
        "override": "override",
    }

    def get_queryset(self, request: Any) -> QuerySet[Release]:
        prefixes = access.list_prefixes(request.actor)
        return load_release_details(Release.objects.filter(prefix__in=prefixes))


def load_release_details(rows: QuerySet[Release]) -> QuerySet[Release]:
    """Load the related rows that a table of releases shows."""
    rows = rows.select_related("prefix", "environment", "version", "previous__version")
    return rows.defer("version__stored", "previous__version__stored").prefetch_related("verdict")


class ExpectedReleaseForm(PageForm):
    # The newest release when the form was drawn, so that a second click does nothing.
    expected = forms.ModelChoiceField(Release.objects.all(), widget=forms.HiddenInput)


class RollbackForm(ExpectedReleaseForm):
    reason = TextareaField(widget=forms.Textarea({"rows": 3, "autofocus": True}))
    let_finish = forms.BooleanField(
        required=False,
        label="Let running conversations finish",
        help_text="They stay on the withdrawn version, and this cannot be changed later. "
        "Otherwise each one moves at its next user turn, and loses its earlier reasoning.",
    )


class CanaryForm(ExpectedReleaseForm):
    percent = forms.IntegerField(
        label="Share of callers, in percent", help_text="At 100 it becomes the live version."
    )


def _get_environment(request: AdminRequest, name: str, environment: str) -> Environment:
    prefix = access.get_prefix(request.actor, name, Action.EDIT)
    return prefixes.get_environment(prefix, environment)


@site.page("prefixes/<name>/environments/<environment>/rollback/", "rollback")
def roll_back(request: AdminRequest, name: str, environment: str) -> HttpResponse:
    target = _get_environment(request, name, environment)
    to = get_optional_version(request, request.GET.get("to"))
    plan = rollback.plan_rollback(target, to)
    form = RollbackForm.bind(request, expected=target.latest)
    if form.is_valid():
        with form.catch_refusals():
            release = rollback.roll_back(
                actor=request.actor, environment=target, to=to, **form.cleaned_data
            )
            message = f"Rolled {target} back to version {release.version.number}."
            return redirect_success(request, message, "prefix", name)
    others = [version for version in history.list_rollback_targets(target) if version != plan.to]
    return form.render_page(
        "dashboard/rollback.html",
        title=f"{'Abort the canary in' if plan.aborts_canary else 'Roll back'} {target}",
        button=f"Roll back to version {plan.to.number}",
        danger=True,
        subject=target.prefix,
        plan=plan,
        others=others[:20],
        manage_refusal=access.explain_refusal(request.actor, Action.MANAGE, target.prefix),
    )


@site.page("prefixes/<name>/environments/<environment>/canary/", "canary")
def raise_canary(request: AdminRequest, name: str, environment: str) -> HttpResponse:
    target = _get_environment(request, name, environment)
    running = releases.require_canary(target)
    form = CanaryForm.bind(request, expected=target.latest, percent=100)
    if form.is_valid():
        with form.catch_refusals():
            release = releases.raise_canary(
                actor=request.actor, environment=target, **form.cleaned_data
            )
            share = f"{release.canary}%" if release.canary else "all"
            message = f"Version {release.version.number} serves {share} of {target}."
            return redirect_success(request, message, "prefix", name)
    title = f"Raise or promote the canary in {target}"
    lead = f"Version {running.version.number} serves {running.canary}% of callers, "
    lead += "and they stay on it."
    return form.render_page(title=title, lead=lead, button="Release", subject=target.prefix)
