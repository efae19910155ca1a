"""Creating a prefix, and its settings."""

from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import render

from registry import access, prefixes
from registry.access import Action
from registry.admin.forms import Form, bound, done, form_page
from registry.admin.ownership import CreateForm, access_of
from registry.admin.site import Request, site


class PolicyForm(Form):
    daily_budget = forms.DecimalField(
        label="Daily budget, in USD",
        required=False,
        help_text="A change forecast to add more than this to the daily bill closes the gate.",
    )
    auto_rollback = forms.BooleanField(
        label="Roll back automatically when the watch finds a release worse", required=False
    )


class EnvironmentForm(Form):
    name = forms.CharField()
    protected = forms.BooleanField(
        label="Protected: every change needs an owner's approval", required=False
    )


# Not under prefixes/, where any word could be a prefix's name.
@site.page("new-prefix/", "prefix_new")
def new(request: Request) -> HttpResponse:
    def perform(**values: str) -> HttpResponse:
        prefix = prefixes.create(actor=request.actor, **values)
        return done(request, f"Created {prefix}. Now give it a document.", "editor", prefix.name)

    form = bound(CreateForm, request)
    return form_page(request, form, perform, title="New prefix", button="Create", back="prefixes")


@site.page("prefixes/<name>/settings/", "settings")
def settings(request: Request, name: str) -> HttpResponse:
    prefix = access.get_prefix(request.actor, name)
    return render(request, "admin/settings.html", access_of(request, prefix))


@site.page("prefixes/<name>/policy/", "policy")
def policy(request: Request, name: str) -> HttpResponse:
    prefix = access.get_prefix(request.actor, name, Action.MANAGE)

    def perform(**values: Any) -> HttpResponse:
        prefixes.set_policy(actor=request.actor, prefix=prefix, **values)
        return done(request, "Saved the policy.", "settings", name)

    budget = None if prefix.daily_budget is None else f"{prefix.daily_budget.normalize():f}"
    form = bound(PolicyForm, request, daily_budget=budget, auto_rollback=prefix.auto_rollback)
    return form_page(request, form, perform, title="Policy", subject=prefix)


@site.page("prefixes/<name>/environment/", "environment")
def environment(request: Request, name: str) -> HttpResponse:
    prefix = access.get_prefix(request.actor, name, Action.MANAGE)

    def perform(**values: Any) -> HttpResponse:
        saved = prefixes.set_environment(actor=request.actor, prefix=prefix, **values)
        return done(request, f"Saved {saved}.", "settings", name)

    existing = prefix.environments.filter(name=request.GET.get("name"))
    initial = existing.values("name", "protected").first() or {"protected": True}
    form = bound(EnvironmentForm, request, **initial)
    return form_page(request, form, perform, title="Environment", subject=prefix)
