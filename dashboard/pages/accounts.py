"""Accounts and teams."""

from typing import Any

from django import forms
from django.db.models import QuerySet
from django.forms import model_to_dict
from django.http import HttpResponse
from django.shortcuts import get_object_or_404

from dashboard.components.forms import PageForm, redirect_success
from dashboard.components.lists import ListAdmin, filter_by, register_list
from dashboard.site import AdminRequest, site
from prefixledger.errors import BadInput
from registry import access
from registry.accounts import users
from registry.models import Team, User


@register_list(User, "accounts")
class UserAdmin(ListAdmin):
    search_fields = ["username", "email"]
    list_filter = [filter_by("role")]

    def get_queryset(self, request: Any) -> QuerySet[User]:
        access.require_admin(request.actor, "see the accounts")
        return User.objects.prefetch_related("teams")


@register_list(Team, "teams")
class TeamAdmin(ListAdmin):
    search_fields = ["name"]

    def get_queryset(self, request: Any) -> QuerySet[Team]:
        return Team.objects.prefetch_related("members")


class AccountForm(PageForm):
    username = forms.CharField(widget=forms.TextInput({"autocomplete": "off"}))
    role = forms.ChoiceField(
        choices=User.Role,
        initial=User.Role.MEMBER,
        help_text="A member can use only what is granted. An agent has tokens and no password.",
    )
    email = forms.EmailField(
        required=False,
        widget=forms.EmailInput({"autocomplete": "off"}),
        help_text="For reviews, alerts and reports.",
    )
    password = forms.CharField(
        label="New password",
        required=False,
        strip=False,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
    )


class ChangeAccountForm(AccountForm):
    username = None  # type: ignore[assignment]
    is_active = forms.BooleanField(label="Active: may sign in and use tokens", required=False)


class TeamForm(PageForm):
    name = forms.CharField()
    members = forms.ModelMultipleChoiceField(
        User.objects.exclude(role=User.Role.AGENT),
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )
    group = forms.CharField(
        label="Single sign-on group",
        required=False,
        help_text="People join and leave the team with this group, each time they sign in.",
    )


@site.page("accounts/new/", "account_new")
def add_account(request: AdminRequest) -> HttpResponse:
    access.require_admin(request.actor, "create an account")
    form = AccountForm.bind(request)
    if form.is_valid():
        with form.catch_refusals():
            user = users.create_user(actor=request.actor, **form.cleaned_data)
            return redirect_success(request, f"Created the account {user}.", "accounts")
    return form.render_page(title="New account", button="Create", back="accounts")


@site.page("accounts/<int:pk>/", "account")
def edit_account(request: AdminRequest, pk: int) -> HttpResponse:
    access.require_admin(request.actor, "change an account")
    user = get_object_or_404(User, pk=pk)
    form = ChangeAccountForm.bind(request, **model_to_dict(user, ["role", "email", "is_active"]))
    if form.is_valid():
        with form.catch_refusals():
            users.update_user(actor=request.actor, user=user, **form.cleaned_data)
            return redirect_success(request, f"Saved {user}.", "accounts")
    return form.render_page(title=user.username, back="accounts")


@site.page("teams/new/", "team_new")
@site.page("teams/<int:pk>/", "team")
def edit_team(request: AdminRequest, pk: int | None = None) -> HttpResponse:
    access.require_admin(request.actor, "change a team")
    found = None if pk is None else get_object_or_404(Team, pk=pk)
    initial = model_to_dict(found, ["name", "group", "members"]) if found else {}
    form = TeamForm.bind(request, **initial)
    form.fields["name"].disabled = bool(found)
    if form.is_valid():
        with form.catch_refusals():
            name = form.cleaned_data["name"]
            if not found and Team.objects.filter(name=name).exists():
                raise BadInput("There is already a team of this name.", "name")
            users.save_team(actor=request.actor, **form.cleaned_data)
            return redirect_success(request, f"Saved the team {name}.", "teams")
    return form.render_page(title=found or "New team", back="teams")
