"""Accounts and teams."""

from typing import Any

from django import forms
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404

from prefixledger.errors import BadInput
from registry import access, accounts
from registry.admin.forms import Form, bound, done, form_page
from registry.admin.listing import Listing, by, listing
from registry.admin.site import Request, site
from registry.models import Team, User


@listing(User, "accounts")
class Accounts(Listing):
    search_fields = ["username", "email"]
    list_filter = [by("role")]

    def get_queryset(self, request: Any) -> QuerySet[User]:
        access.require_admin(request.actor, "see the accounts")
        return User.objects.prefetch_related("teams")


@listing(Team, "teams")
class Teams(Listing):
    search_fields = ["name"]

    def get_queryset(self, request: Any) -> QuerySet[Team]:
        return Team.objects.prefetch_related("members")


class AccountForm(Form):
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


class TeamForm(Form):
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
def new_account(request: Request) -> HttpResponse:
    access.require_admin(request.actor, "create an account")

    def perform(**values: str) -> HttpResponse:
        user = accounts.create_user(actor=request.actor, **values)
        return done(request, f"Created the account {user}.", "accounts")

    form = bound(AccountForm, request)
    return form_page(request, form, perform, title="New account", button="Create", back="accounts")


@site.page("accounts/<int:pk>/", "account")
def account(request: Request, pk: int) -> HttpResponse:
    access.require_admin(request.actor, "change an account")
    user = get_object_or_404(User, pk=pk)

    def perform(**values: Any) -> HttpResponse:
        accounts.update_user(actor=request.actor, user=user, **values)
        return done(request, f"Saved {user}.", "accounts")

    form = bound(
        ChangeAccountForm, request, role=user.role, email=user.email, is_active=user.is_active
    )
    return form_page(request, form, perform, title=user.username, back="accounts")


@site.page("teams/new/", "team_new")
@site.page("teams/<int:pk>/", "team")
def team(request: Request, pk: int | None = None) -> HttpResponse:
    access.require_admin(request.actor, "change a team")
    found = None if pk is None else get_object_or_404(Team, pk=pk)
    initial = (
        {"name": found.name, "group": found.group, "members": found.members.all()} if found else {}
    )
    form = bound(TeamForm, request, **initial)
    form.fields["name"].disabled = bool(found)

    def perform(name: str, **values: Any) -> HttpResponse:
        if not found and Team.objects.filter(name=name).exists():
            raise BadInput("There is already a team of this name.", "name")
        accounts.save_team(actor=request.actor, name=name, **values)
        return done(request, f"Saved the team {name}.", "teams")

    return form_page(request, form, perform, title=found or "New team", back="teams")
