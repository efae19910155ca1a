"""Who owns a prefix or a fragment, and who else may use it."""

from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import register_converter
from django.urls.converters import StringConverter

from registry import access, ownership
from registry.access import Action
from registry.admin.forms import Form, Prose, bound, choices, confirm, done, form_page
from registry.admin.site import Request, site
from registry.models import Grant, Owned, Team

FINDERS: dict[str, Any] = {"prefixes": access.get_prefix, "fragments": access.get_fragment}


class Collection(StringConverter):
    regex = "|".join(FINDERS)


register_converter(Collection, "owned")


class OwnerForm(Form):
    description = Prose(required=False)
    owner = forms.ChoiceField(
        label="Owning team",
        choices=lambda: choices(Team.objects.all()),
        help_text="Its members approve changes and decide who else has access.",
    )


class CreateForm(OwnerForm):
    name = forms.CharField(help_text="Lower-case letters, digits, dots, dashes and underscores.")
    owner = forms.ChoiceField(
        label="Owning team",
        choices=lambda: choices(Team.objects.all(), "A team of my own"),
        required=False,
    )
    field_order = ["name"]


class GrantForm(Form):
    user = forms.ModelChoiceField(
        access.people(), label="Account", required=False, empty_label="None"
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
        required=False,
        help_text="To own just one part: the name of a system section, or tools.",
    )


def access_of(request: Request, subject: Owned) -> dict[str, Any]:
    """The context of admin/parts/access.html."""
    return {
        "subject": subject,
        "collection": "fragments" if subject.kind == "fragment" else "prefixes",
        "grants": Grant.objects.filter(**{subject.kind: subject}).select_related("user", "team"),
        "no_managing": access.why_not(request.actor, Action.MANAGE, subject),
        "no_editing": access.why_not(request.actor, Action.EDIT, subject),
    }


def _managed(request: Request, collection: str, name: str) -> Owned:
    return FINDERS[collection](request.actor, name, Action.MANAGE)


def _saved(request: Request, subject: Owned, message: str) -> HttpResponse:
    if not access.allows(request.actor, Action.VIEW, subject):
        return done(request, f"{message} You no longer have access to {subject}.", "index")
    page = "fragment" if subject.kind == "fragment" else "settings"
    return done(request, message, page, subject.name)


@site.page("<owned:collection>/<name>/owner/", "owner")
def owner(request: Request, collection: str, name: str) -> HttpResponse:
    subject = _managed(request, collection, name)

    def perform(**values: str) -> HttpResponse:
        ownership.update(actor=request.actor, subject=subject, **values)
        return _saved(request, subject, "Saved.")

    form = bound(OwnerForm, request, description=subject.description, owner=subject.owner.name)
    return form_page(request, form, perform, title="Description and owner", subject=subject)


@site.page("<owned:collection>/<name>/grants/new/", "grant")
def grant(request: Request, collection: str, name: str) -> HttpResponse:
    subject = _managed(request, collection, name)

    def perform(**values: Any) -> HttpResponse:
        given = ownership.grant(actor=request.actor, subject=subject, **values)
        return _saved(request, subject, f"Granted {given}.")

    form = bound(GrantForm, request)
    if subject.kind == "fragment":
        del form.fields["section"]
    return form_page(request, form, perform, title="Grant access", button="Grant", subject=subject)


@site.page("<owned:collection>/<name>/grants/<int:pk>/remove/", "grant_remove")
def revoke(request: Request, collection: str, name: str, pk: int) -> HttpResponse:
    subject = _managed(request, collection, name)
    given = get_object_or_404(Grant, pk=pk, **{subject.kind: subject})

    def perform() -> HttpResponse:
        ownership.revoke(actor=request.actor, grant=given)
        return _saved(request, subject, f"Removed the grant {given}.")

    warning = f"This takes the role {given.role} away from {given.holder}."
    return confirm(request, perform, "Remove a grant", warning, subject=subject)
