"""The pages that move an environment without a change."""

from typing import Any

from django import forms
from django.http import HttpResponse

from registry import access, history, prefixes, releases, rollback, versions
from registry.access import Action
from registry.admin.forms import Form, Prose, bound, done, form_page
from registry.admin.site import Request, site
from registry.models import Environment, Release


class MoveForm(Form):
    # The newest release when the form was drawn, so that a second click does nothing.
    expected = forms.ModelChoiceField(Release.objects.all(), widget=forms.HiddenInput)


class RollbackForm(MoveForm):
    reason = Prose(widget=forms.Textarea({"rows": 3, "autofocus": True}))
    let_finish = forms.BooleanField(
        required=False,
        label="Let running conversations finish",
        help_text="They stay on the withdrawn version, and this cannot be changed later. "
        "Otherwise each one moves at its next user turn, and loses its earlier reasoning.",
    )


class CanaryForm(MoveForm):
    percent = forms.IntegerField(
        label="Share of callers, in percent", help_text="At 100 it becomes the live version."
    )


def _environment(request: Request, name: str, environment: str) -> Environment:
    return prefixes.get_environment(
        access.get_prefix(request.actor, name, Action.EDIT), environment
    )


@site.page("prefixes/<name>/environments/<environment>/rollback/", "rollback")
def roll_back(request: Request, name: str, environment: str) -> HttpResponse:
    place = _environment(request, name, environment)
    to = versions.get(request.actor, request.GET["to"]) if request.GET.get("to") else None
    plan = rollback.plan(place, to)

    def perform(**values: Any) -> HttpResponse:
        made = rollback.roll_back(actor=request.actor, environment=place, to=to, **values)
        return done(
            request, f"Rolled {place} back to version {made.version.number}.", "prefix", name
        )

    return form_page(
        request,
        bound(RollbackForm, request, expected=place.latest),
        perform,
        "admin/rollback.html",
        title=f"{'Abort the canary in' if plan.aborts_canary else 'Roll back'} {place}",
        button=f"Roll back to version {plan.to.number}",
        danger=True,
        subject=place.prefix,
        plan=plan,
        others=[version for version in history.rollback_targets(place) if version != plan.to][:20],
        no_going_further=access.why_not(request.actor, Action.MANAGE, place.prefix),
    )


@site.page("prefixes/<name>/environments/<environment>/canary/", "canary")
def raise_canary(request: Request, name: str, environment: str) -> HttpResponse:
    place = _environment(request, name, environment)
    running = releases.running_canary(place)

    def perform(**values: Any) -> HttpResponse:
        made = releases.raise_canary(actor=request.actor, environment=place, **values)
        share = f"{made.canary}%" if made.canary else "all"
        return done(
            request, f"Version {made.version.number} serves {share} of {place}.", "prefix", name
        )

    return form_page(
        request,
        bound(CanaryForm, request, expected=place.latest, percent=100),
        perform,
        title=f"Raise or promote the canary in {place}",
        lead=f"Version {running.version.number} serves {running.canary}% of callers, "
        "and they stay on it.",
        button="Release",
        subject=place.prefix,
    )
