"""Authentication by bearer token, and the checks of role that cover a whole view."""

from typing import Any

from rest_framework import authentication, exceptions, permissions

from registry import access
from registry.accounts import tokens


class BearerAuthentication(authentication.BaseAuthentication):
    def authenticate(self, request: Any) -> tuple[Any, Any]:
        secret = tokens.read_bearer_secret(request.headers.get("Authorization", ""))
        if secret is None:
            raise exceptions.NotAuthenticated("Send a token as 'Authorization: Bearer TOKEN'.")
        token = tokens.authenticate_token(secret)
        if not token:
            raise exceptions.AuthenticationFailed("The token is unknown or revoked.")
        request.actor = access.Actor(token.user, token)
        return token.user, token

    def authenticate_header(self, request: Any) -> str:
        return "Bearer"


class IsPerson(permissions.BasePermission):
    """The default permission. A view that agents may call sets `IsAuthenticated` instead."""

    def has_permission(self, request: Any, view: Any) -> bool:
        access.require_person(request.actor)
        return True


class IsAdmin(IsPerson):
    def has_permission(self, request: Any, view: Any) -> bool:
        super().has_permission(request, view)
        access.require_admin(request.actor, "do this")
        return True
