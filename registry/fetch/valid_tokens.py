"""A web process's copy of every valid token, so that no agent's first fetch needs a query."""

import math
import time
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import psycopg

from registry.models import Token, User

# The field that finds the tokens of each kind of topic that `audit.record_entry` announces.
TOPIC_FIELDS = {"token": "pk", "user": "user__username"}
COLUMNS = "digest", "pk", "user__username", "user__role", "prefixes", "environments", "expires_at"


class ValidToken(NamedTuple):
    pk: int
    username: str
    audience: Hashable
    prefixes: frozenset[str]
    until: float

    def covers_prefix(self, name: str) -> bool:
        return name in self.prefixes or Token.EVERY in self.prefixes


def get_audience(role: str, username: str, environments: Sequence[str]) -> Hashable:
    """Tokens of one audience get the same response to a fetch of a prefix that they all cover."""
    return role, username if role == User.Role.MEMBER else None, tuple(environments)


class ValidTokens:
    def __init__(self) -> None:
        self.by_digest: dict[str, ValidToken] = {}

    def get(self, digest: str) -> ValidToken | None:
        token = self.by_digest.get(digest)
        return token if token and time.time() < token.until else None

    def reload_all(self, connection: psycopg.Connection) -> None:
        self.by_digest = _load_tokens(connection)

    def reload_topic(self, connection: psycopg.Connection, topic: str) -> None:
        """Read one token again, or one account's. If that fails, they stop being valid here."""
        kind, _, name = topic.partition(" ")
        kept = {
            digest: token
            for digest, token in self.by_digest.items()
            if name != (token.username if kind == "user" else str(token.pk))
        }
        try:
            kept |= _load_tokens(connection, **{TOPIC_FIELDS[kind]: name})
        finally:
            self.by_digest = kept


def _load_tokens(connection: psycopg.Connection, **lookup: Any) -> dict[str, ValidToken]:
    rows = Token.objects.filter(revoked_at=None, user__is_active=True, **lookup).order_by()
    found = connection.execute(*rows.values_list(*COLUMNS).query.sql_with_params()).fetchall()
    return {
        digest: ValidToken(
            pk,
            username,
            get_audience(role, username, environments),
            frozenset(prefixes),
            expiry.timestamp() if expiry else math.inf,
        )
        for digest, pk, username, role, prefixes, environments, expiry in found
    }
