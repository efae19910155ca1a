"""Bearer tokens. Only a hash is stored, so a secret can be shown just once."""

import hashlib
import secrets
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet

from prefixledger.errors import BadInput
from registry import access, audit, clock, validation
from registry.access import Actor
from registry.errors import Conflict, Forbidden, NotFound, Refusal
from registry.models import Environment, Token, User
from registry.models.ownership import validate_name
from registry.rows import get_or_none

# A token's last use is saved at most this often, so that most requests write nothing.
LAST_USE_INTERVAL = timedelta(minutes=1)
CACHED_USE_INTERVAL = timedelta(minutes=9)


class TokenExpired(Refusal):
    """It has its own error code, because an agent keeps its copy only after this refusal."""

    status = 401

    def __init__(self, token: Token) -> None:
        when = f"{token.expires_at:%Y-%m-%d at %H:%M %Z}"
        super().__init__(f"The token {token} expired on {when}. Replace it with a new one.")
        self.token = token


@transaction.atomic
def issue_token(
    *,
    actor: Actor,
    user: User,
    prefixes: Sequence[str] = (),
    environments: Sequence[str] = (),
    expires_at: datetime | None = None,
    label: str = "",
) -> tuple[Token, str]:
    """Return a new token and its secret. An agent's token must name its prefixes, or `*`."""
    if user != actor.user or actor.is_agent or actor.token:
        # A member's token cannot issue another, or revoking a leaked one would not end the leak.
        access.require_admin(actor, "issue this token (members issue their own in the admin)")
    if not user.is_active:
        raise Conflict(f"The account {user} is deactivated.")
    is_agent = user.role == User.Role.AGENT
    if is_agent and not prefixes:
        raise BadInput("name the prefixes that this agent uses, or * for all", "prefixes")
    if expires_at and expires_at <= clock.now():
        raise BadInput("is in the past", "expires_at")
    secret = f"pl_{secrets.token_urlsafe(32)}"
    token = Token(
        user=user,
        label=label,
        digest=hash_secret(secret),
        hint=secret[:9],
        prefixes=_clean_scope(prefixes or [Token.EVERY], "prefixes"),
        environments=_clean_scope(
            environments or [Environment.PRODUCTION if is_agent else Token.EVERY], "environments"
        ),
        expires_at=expires_at,
    )
    validation.save_row(token)
    audit.record_entry(
        actor,
        "token.issued",
        f"issued the token {token} to {user}",
        token=token.pk,
        user=user.username,
        prefixes=token.prefixes,
        environments=token.environments,
        expires_at=expires_at,
    )
    return token, secret


@transaction.atomic
def revoke_token(*, actor: Actor, token: Token) -> Token:
    token = get_token(actor, token.pk)
    if actor.is_scoped and token != actor.token:
        raise Forbidden("A token with a scope can revoke only itself.")
    if not token.revoked_at:
        token.revoked_at = clock.now()
        token.save(update_fields=["revoked_at"])
        summary = f"revoked the token {token} of {token.user}"
        audit.record_entry(actor, "token.revoked", summary, token=token.pk)
    return token


def list_tokens(actor: Actor) -> QuerySet[Token]:
    rows = Token.objects.select_related("user")
    return rows if actor.is_admin else rows.filter(user=actor.account)


def get_token(actor: Actor, pk: int) -> Token:
    if token := list_tokens(actor).filter(pk=pk).first():
        return token
    raise NotFound(f"There is no token {pk}, or it is not yours.")


def authenticate_token(secret: str) -> Token | None:
    """Return the valid token with this secret. Raise `TokenExpired` if it has merely expired."""
    token = get_or_none(Token.objects.select_related("user"), digest=hash_secret(secret))
    if not token or token.revoked_at or not token.user.is_active:
        return None
    now = clock.now()
    if not token.last_used_at or now - token.last_used_at >= LAST_USE_INTERVAL:
        Token.objects.filter(pk=token.pk).update(last_used_at=now)
    if token.status == "expired":
        raise TokenExpired(token)
    return token


@transaction.atomic
def record_use(ids: Sequence[int]) -> None:
    """Save the last use of the tokens whose fetches were answered from the cache."""
    now = clock.now()
    due = Token.objects.filter(pk__in=ids).exclude(last_used_at__gt=now - CACHED_USE_INTERVAL)
    # Skipping locked rows keeps two web processes from deadlocking.
    unlocked = due.select_for_update(skip_locked=True, no_key=True)
    Token.objects.filter(pk__in=unlocked).update(last_used_at=now)


def read_bearer_secret(authorization: str) -> str | None:
    """Return the secret in an Authorization header, or None if it has another scheme."""
    scheme, _, secret = authorization.partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


def hash_secret(secret: str) -> str:
    # The secret is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _clean_scope(names: Sequence[str], field: str) -> list[str]:
    for name in set(names) - {Token.EVERY}:
        try:
            validate_name(name)
        except ValidationError as error:
            raise BadInput(f"{name!r} is not a name. {error.messages[0]}", field) from None
    return list(dict.fromkeys(names))
