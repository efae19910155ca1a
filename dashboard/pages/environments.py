"""Rolling an environment back and raising its canary, neither of which needs a change."""

from typing import Any

from django import forms
from django.http import HttpResponse

from dashboard.components.forms import PageForm, TextareaField, redirect_success
from dashboard.pages.versions import get_optional_version
from dashboard.site import AdminRequest, site
from registry import access
from registry.access import Action
from registry.models import Environment, Release
from registry.prompts import prefixes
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
    prefix = access.get_prefix(request.actor, name, Action.EDIT)
    return prefixes.get_environment(prefix, environment)


@site.page("prefixes/<name>/environments/<environment>/rollback/", "rollback")
def roll_back(request: AdminRequest, name: str, environment: str) -> HttpResponse:
    target = _get_environment(request, name, environment)
    to = get_optional_version(request, request.GET.get("to"))
    plan = rollback.plan_rollback(target, to)

    def perform(**values: Any) -> HttpResponse:
        release = rollback.roll_back(actor=request.actor, environment=target, to=to, **values)
        message = f"Rolled {target} back to version {release.version.number}."
        return redirect_success(request, message, "prefix", name)

    others = [version for version in history.list_rollback_targets(target) if version != plan.to]
    form = RollbackForm.bind(request, expected=target.latest)
    return form.handle(
        perform,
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

    def perform(**values: Any) -> HttpResponse:
        release = releases.raise_canary(actor=request.actor, environment=target, **values)
        share = f"{release.canary}%" if release.canary else "all"
        message = f"Version {release.version.number} serves {share} of {target}."
        return redirect_success(request, message, "prefix", name)

    form = CanaryForm.bind(request, expected=target.latest, percent=100)
    title = f"Raise or promote the canary in {target}"
    lead = f"Version {running.version.number} serves {running.canary}% of callers, "
    lead += "and they stay on it."
    return form.handle(perform, title=title, lead=lead, button="Release", subject=target.prefix)
