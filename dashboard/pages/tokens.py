"""API tokens: listing, issuing and revoking them."""

from datetime import UTC, datetime, time
from typing import Any

from django import forms
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import render

from dashboard.components.forms import DatePickerField, PageForm, redirect_success
from dashboard.components.lists import ListAdmin, filter_by, register_list
from dashboard.site import AdminRequest, site
from registry.accounts import tokens
from registry.models import Token, User


@register_list(Token, "tokens")
class TokenAdmin(ListAdmin):
    search_fields = ["label", "hint", "user__username"]
    list_filter = [filter_by("account", "user__username"), filter_by("role", "user__role")]

    def get_queryset(self, request: Any) -> QuerySet[Token]:
        return tokens.list_tokens(request.actor)


class NameListField(forms.CharField):
    """A list of names, separated by commas or spaces."""

    def clean(self, value: Any) -> list[str]:
        return super().clean(value).replace(",", " ").split()


class TokenForm(PageForm):
    user = forms.ModelChoiceField(User.objects.filter(is_active=True), label="Account")
    label = forms.CharField(required=False, help_text="Where it will be used.")
    prefixes = NameListField(
        required=False, help_text="Names, or * for all. An agent's token must give them."
    )
    environments = NameListField(
        required=False, help_text="Empty means production for an agent, and all for a person."
    )
    expires_at = DatePickerField(label="Expires", required=False, help_text="Empty means never.")

    def clean_expires_at(self) -> datetime | None:
        day = self.cleaned_data["expires_at"]
        return datetime.combine(day, time(), UTC) if day else None


@site.page("tokens/new/", "token_new")
def add_token(request: AdminRequest) -> HttpResponse:
    form = TokenForm.bind(request, user=request.user)
    if not request.actor.is_admin:
        form.fields["user"].queryset = User.objects.filter(pk=request.user.pk)  # type: ignore[attr-defined]
    if form.is_valid():
        with form.catch_refusals():
            token, secret = tokens.issue_token(actor=request.actor, **form.cleaned_data)
            context = {"title": f"A new token for {token.user}", "secret": secret, "back": "tokens"}
            return render(request, "dashboard/secret.html", context)
    lead = "An agent needs an account with the role agent, which an admin adds under Accounts."
    return form.render_page(title="Issue a token", lead=lead, button="Issue", back="tokens")


@site.page("tokens/<int:pk>/revoke/", "token_revoke")
def revoke_token(request: AdminRequest, pk: int) -> HttpResponse:
    token = tokens.get_token(request.actor, pk)
    form = PageForm.bind(request)
    if form.is_valid():
        with form.catch_refusals():
            tokens.revoke_token(actor=request.actor, token=token)
            return redirect_success(request, f"Revoked {token}", "tokens")
    warning = f"Whatever uses this token of {token.user} is refused within a second."
    return form.render_confirmation(f"Revoke {token}", warning, back="tokens")
