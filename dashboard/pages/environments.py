"""The pages that move an environment without a change."""

from typing import Any

from django import forms
from django.http import HttpResponse

from dashboard.components.forms import (
    PageForm,
    TextareaField,
    bind_form,
    handle_form,
    redirect_success,
)
from dashboard.site import AdminRequest, site
from registry import access
from registry.access import Action
from registry.models import Environment, Release
from registry.prompts import prefixes, versions
from registry.releasing import history, releases, rollback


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
    return prefixes.get_environment(
        access.get_prefix(request.actor, name, Action.EDIT), environment
    )


@site.page("prefixes/<name>/environments/<environment>/rollback/", "rollback")
def roll_back(request: AdminRequest, name: str, environment: str) -> HttpResponse:
    place = _get_environment(request, name, environment)
    to = versions.get_version(request.actor, request.GET["to"]) if request.GET.get("to") else None
    plan = rollback.plan_rollback(place, to)

    def perform(**values: Any) -> HttpResponse:
        made = rollback.roll_back(actor=request.actor, environment=place, to=to, **values)
        return redirect_success(
            request, f"Rolled {place} back to version {made.version.number}.", "prefix", name
        )

    return handle_form(
        request,
        bind_form(RollbackForm, request, expected=place.latest),
        perform,
        "dashboard/rollback.html",
        title=f"{'Abort the canary in' if plan.aborts_canary else 'Roll back'} {place}",
        button=f"Roll back to version {plan.to.number}",
        danger=True,
        subject=place.prefix,
        plan=plan,
        others=[version for version in history.list_rollback_targets(place) if version != plan.to][
            :20
        ],
        no_going_further=access.explain_refusal(request.actor, Action.MANAGE, place.prefix),
    )


@site.page("prefixes/<name>/environments/<environment>/canary/", "canary")
def raise_canary(request: AdminRequest, name: str, environment: str) -> HttpResponse:
    place = _get_environment(request, name, environment)
    running = releases.require_canary(place)

    def perform(**values: Any) -> HttpResponse:
        made = releases.raise_canary(actor=request.actor, environment=place, **values)
        share = f"{made.canary}%" if made.canary else "all"
        return redirect_success(
            request, f"Version {made.version.number} serves {share} of {place}.", "prefix", name
        )

    return handle_form(
        request,
        bind_form(CanaryForm, request, expected=place.latest, percent=100),
        perform,
        title=f"Raise or promote the canary in {place}",
        lead=f"Version {running.version.number} serves {running.canary}% of callers, "
        "and they stay on it.",
        button="Release",
        subject=place.prefix,
    )
