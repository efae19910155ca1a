"""Creating a prefix, and its settings."""

from django import forms
from django.http import HttpResponse
from django.shortcuts import render

from dashboard.components.forms import PageForm, redirect_success
from dashboard.pages.ownership import NewResourceForm, get_access_context
from dashboard.site import AdminRequest, site
from registry import access
from registry.access import Action
from registry.prompts import prefixes


class PolicyForm(PageForm):
    daily_budget = forms.DecimalField(
        label="Daily budget, in USD",
        required=False,
        help_text="A change forecast to add more than this to the daily bill closes the gate.",
    )
    auto_rollback = forms.BooleanField(
        label="Roll back automatically when the watch finds a release worse", required=False
    )


class EnvironmentForm(PageForm):
    name = forms.CharField()
    protected = forms.BooleanField(
        label="Protected: every change needs an owner's approval", required=False
    )


# This is not under prefixes/, because any word there could be a prefix's name.
@site.page("new-prefix/", "prefix_new")
def add_prefix(request: AdminRequest) -> HttpResponse:
    form = NewResourceForm.bind(request)
    if form.is_valid():
        with form.catch_refusals():
            prefix = prefixes.create_prefix(actor=request.actor, **form.cleaned_data)
            message = f"Created {prefix}. Now give it a document."
            return redirect_success(request, message, "editor", prefix.name)
    return form.render_page(title="New prefix", button="Create", back="prefixes")


@site.page("prefixes/<name>/settings/", "settings")
def show_settings(request: AdminRequest, name: str) -> HttpResponse:
    prefix = access.get_prefix(request.actor, name)
    return render(request, "dashboard/settings.html", get_access_context(request, prefix))


@site.page("prefixes/<name>/policy/", "policy")
def edit_policy(request: AdminRequest, name: str) -> HttpResponse:
    prefix = access.get_prefix(request.actor, name, Action.MANAGE)
    budget = None if prefix.daily_budget is None else f"{prefix.daily_budget.normalize():f}"
    form = PolicyForm.bind(request, daily_budget=budget, auto_rollback=prefix.auto_rollback)
    if form.is_valid():
        with form.catch_refusals():
            prefixes.set_policy(actor=request.actor, prefix=prefix, **form.cleaned_data)
            return redirect_success(request, "Saved the policy.", "settings", name)
    return form.render_page(title="Policy", subject=prefix)


@site.page("prefixes/<name>/environment/", "environment")
def edit_environment(request: AdminRequest, name: str) -> HttpResponse:
    prefix = access.get_prefix(request.actor, name, Action.MANAGE)
    existing = prefix.environments.filter(name=request.GET.get("name"))
    initial = existing.values("name", "protected").first() or {"protected": True}
    form = EnvironmentForm.bind(request, **initial)
    if form.is_valid():
        with form.catch_refusals():
            saved = prefixes.set_environment(
                actor=request.actor, prefix=prefix, **form.cleaned_data
            )
            return redirect_success(request, f"Saved {saved}.", "settings", name)
    return form.render_page(title="Environment", subject=prefix)
