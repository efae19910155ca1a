"""Who owns a prefix or a fragment, and who else may use it."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import register_converter
from django.urls.converters import StringConverter

from dashboard.components.forms import PageForm, TextareaField, make_choices, redirect_success
from dashboard.site import AdminRequest, site
from registry import access
from registry.access import Action
from registry.models import Grant, Owned, Team
from registry.prompts import ownership

GETTERS: dict[str, Callable[..., Owned]] = {
    "prefixes": access.get_prefix,
    "fragments": access.get_fragment,
}


class CollectionConverter(StringConverter):
    regex = "|".join(GETTERS)


register_converter(CollectionConverter, "owned")


class OwnerForm(PageForm):
    description = TextareaField(required=False)
    owner = forms.ChoiceField(
        label="Owning team",
        choices=lambda: make_choices(Team.objects.all()),
        help_text="Its members approve changes and decide who else has access.",
    )


class NewResourceForm(OwnerForm):
    name = forms.CharField(help_text="Lower-case letters, digits, dots, dashes and underscores.")
    owner = forms.ChoiceField(
        label="Owning team",
        choices=lambda: make_choices(Team.objects.all(), "A team of my own"),
        required=False,
    )
    field_order = ["name"]


class GrantForm(PageForm):
    user = forms.ModelChoiceField(
        access.list_people(), label="Account", required=False, empty_label="None"
    )
    team = forms.ModelChoiceField(
        Team.objects.all(), label="Or team", required=False, empty_label="None"
    )
    role = forms.ChoiceField(
        choices=Grant.Role,
        help_text="A viewer reads. An editor also saves, proposes, releases and rolls back. "
        "An owner also approves.",
    )
    section = forms.CharField(
        required=False, help_text="To own just one part: the name of a system section, or tools."
    )


def get_access_context(request: AdminRequest, subject: Owned) -> dict[str, Any]:
    """Return the context for dashboard/parts/access.html."""
    return {
        "subject": subject,
        "collection": "fragments" if subject.kind == "fragment" else "prefixes",
        "grants": Grant.objects.filter(**{subject.kind: subject}).select_related("user", "team"),
        "manage_refusal": access.explain_refusal(request.actor, Action.MANAGE, subject),
        "edit_refusal": access.explain_refusal(request.actor, Action.EDIT, subject),
    }


def _redirect_saved(request: AdminRequest, subject: Owned, message: str) -> HttpResponse:
    if not access.is_allowed(request.actor, Action.VIEW, subject):
        message = f"{message} You no longer have access to {subject}."
        return redirect_success(request, message, "index")
    page = "fragment" if subject.kind == "fragment" else "settings"
    return redirect_success(request, message, page, subject.name)


@site.page("<owned:collection>/<name>/owner/", "owner")
def edit_owner(request: AdminRequest, collection: str, name: str) -> HttpResponse:
    subject = GETTERS[collection](request.actor, name, Action.MANAGE)
    form = OwnerForm.bind(request, description=subject.description, owner=subject.owner.name)
    if form.is_valid():
        with form.catch_refusals():
            ownership.update_subject(actor=request.actor, subject=subject, **form.cleaned_data)
            return _redirect_saved(request, subject, "Saved.")
    return form.render_page(title="Description and owner", subject=subject)


@site.page("<owned:collection>/<name>/grants/new/", "grant")
def add_grant(request: AdminRequest, collection: str, name: str) -> HttpResponse:
    subject = GETTERS[collection](request.actor, name, Action.MANAGE)
    form = GrantForm.bind(request)
    if subject.kind == "fragment":
        del form.fields["section"]
    if form.is_valid():
        with form.catch_refusals():
            given = ownership.grant_role(actor=request.actor, subject=subject, **form.cleaned_data)
            return _redirect_saved(request, subject, f"Granted {given}.")
    return form.render_page(title="Grant access", button="Grant", subject=subject)


@site.page("<owned:collection>/<name>/grants/<int:pk>/remove/", "grant_remove")
def remove_grant(request: AdminRequest, collection: str, name: str, pk: int) -> HttpResponse:
    subject = GETTERS[collection](request.actor, name, Action.MANAGE)
    given = get_object_or_404(Grant, pk=pk, **{subject.kind: subject})
    form = PageForm.bind(request)
    if form.is_valid():
        with form.catch_refusals():
            ownership.revoke_grant(actor=request.actor, grant=given)
            return _redirect_saved(request, subject, f"Removed the grant {given}.")
    warning = f"This takes the role {given.role} away from {given.holder}."
    return form.render_confirmation("Remove a grant", warning, subject=subject)
