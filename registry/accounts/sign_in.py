"""Adapters for django-allauth. Sign-up is closed, and a user's groups decide their teams."""

from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.socialaccount import signals
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from django.conf import settings
from django.db import transaction
from django.dispatch import receiver
from django.http import HttpRequest

from registry import audit
from registry.access import Actor
from registry.accounts import users
from registry.models import User


class AccountAdapter(DefaultAccountAdapter):
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    @transaction.atomic
    def set_password(self, user: User, password: str) -> None:
        super().set_password(user, password)
        audit.record_entry(
            Actor(user), "user.changed", "changed their password", user=user.username
        )


class OidcAdapter(DefaultSocialAccountAdapter):
    """Anyone who signs in through the identity provider becomes a member with no grants."""

    def is_open_for_signup(self, request: HttpRequest, sociallogin: Any) -> bool:
        return True

    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> None:
        if sociallogin.is_existing:
            users.sync_teams(user=sociallogin.user, groups=_read_groups(sociallogin))

    @transaction.atomic
    def save_user(self, request: HttpRequest, sociallogin: Any, form: Any = None) -> User:
        user = super().save_user(request, sociallogin, form)
        users.record_new_user(Actor(user), user)
        users.sync_teams(user=user, groups=_read_groups(sociallogin))
        return user


# allauth's adapter has no hook for these two writes.
@receiver(signals.social_account_added)
def _record_linking(sociallogin: Any, **_: Any) -> None:
    _record_link("linked", sociallogin.account)


@receiver(signals.social_account_removed)
def _record_unlinking(socialaccount: Any, **_: Any) -> None:
    _record_link("unlinked", socialaccount)


def _record_link(verb: str, identity: Any) -> None:
    user, summary = identity.user, f"{verb} the single sign-on identity {identity.uid}"
    facts = {"user": user.username, "subject": identity.uid}
    audit.record_entry(Actor(user), f"user.{verb}", summary, **facts)


def _read_groups(sociallogin: Any) -> list[str]:
    """Some providers put groups only in the ID token, and some send a lone group as a string."""
    given = sociallogin.account.extra_data
    claims = given.get("id_token", {}) | given.get("userinfo", {})
    groups = claims.get(settings.OIDC_GROUPS_CLAIM)
    return groups if isinstance(groups, list) else [groups] if isinstance(groups, str) else []
