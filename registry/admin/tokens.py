from datetime import UTC, date, datetime, time
from typing import Any

from django import forms
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import render

from registry import tokens
from registry.admin.forms import Day, Form, Names, bound, confirm, done, form_page
from registry.admin.listing import Listing, by, listing
from registry.admin.site import Request, site
from registry.models import Token, User


@listing(Token, "tokens")
class Tokens(Listing):
    search_fields = ["label", "hint", "user__username"]
    list_filter = [by("account", "user__username"), by("role", "user__role")]

    def get_queryset(self, request: Any) -> QuerySet[Token]:
        return tokens.visible(request.actor)


class TokenForm(Form):
    user = forms.ModelChoiceField(User.objects.filter(is_active=True), label="Account")
    label = forms.CharField(required=False, help_text="Where it will be used.")
    prefixes = Names(
        required=False, help_text="Names, or * for all. An agent's token must give them."
    )
    environments = Names(
        required=False, help_text="Empty means production for an agent, and all for a person."
    )
    expires_at = Day(label="Expires", required=False, help_text="Empty means never.")


@site.page("tokens/new/", "token_new")
def new(request: Request) -> HttpResponse:
    form = bound(TokenForm, request, user=request.user)
    if not request.actor.is_admin:
        form.fields["user"].queryset = User.objects.filter(pk=request.user.pk)

    def issue(expires_at: date | None, **values: Any) -> HttpResponse:
        expiry = datetime.combine(expires_at, time(), UTC) if expires_at else None
        token, secret = tokens.issue(actor=request.actor, expires_at=expiry, **values)
        context = {"title": f"A new token for {token.user}", "secret": secret, "back": "tokens"}
        return render(request, "admin/secret.html", context)

    lead = "An agent needs an account with the role agent, which an admin adds under Accounts."
    return form_page(
        request, form, issue, title="Issue a token", lead=lead, button="Issue", back="tokens"
    )


@site.page("tokens/<int:pk>/revoke/", "token_revoke")
def revoke(request: Request, pk: int) -> HttpResponse:
    token = tokens.get(request.actor, pk)

    def perform() -> HttpResponse:
        tokens.revoke(actor=request.actor, token=token)
        return done(request, f"Revoked {token}", "tokens")

    warning = f"Whatever uses this token of {token.user} is refused within a second."
    return confirm(request, perform, f"Revoke {token}", warning, back="tokens")
