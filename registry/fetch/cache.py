"""The fetch cache: WSGI middleware that repeats the fetch views' responses without Django.

It makes no access decisions. A view calls `mark_reusable`, which names the response's audience: the
tokens that have the same access. Once a view has accepted a token, that token gets its audience's
cached responses. An entry lasts until PostgreSQL announces a write to its prefix, or a write that
names no subject.
"""

import math
import select
import threading
import time
from collections.abc import Callable, Hashable, Iterable
from contextlib import closing, suppress
from functools import partial
from typing import Any, NamedTuple
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import psycopg
from django.http import QueryDict

from registry import audit
from registry.access import Actor
from registry.fetch.serving import RunningCanary
from registry.models import Prefix

# Where `mark_reusable` leaves its marks in the WSGI environ.
REUSABLE_UNTIL = "prefixledger.reusable_until"
AUDIENCE = "prefixledger.audience"
SUBJECT = "prefixledger.subject"
SIDE = "prefixledger.side"

OUTAGE_SECONDS = 310  # Five minutes, counted from a last contact a little before the outage.
REFRESH_SECONDS = 600  # The view records a token's last use, so it must run now and then.
BUDGET_BYTES = 192 * 2**20
ENTRY_BYTES = 300  # An estimate of what Python adds to each stored string.
POLL_SECONDS = 0.25

CacheKey = tuple[str, str, str]  # Token, path and query.


def mark_reusable(
    environ: WSGIEnvironment, actor: Actor, prefix_id: int, canary: RunningCanary | None
) -> None:
    """Let the cache repeat the response to this request, for as long as the token is valid."""
    expiry = actor.token.expires_at if actor.token else None
    environ[REUSABLE_UNTIL] = expiry.timestamp() if expiry else math.inf
    environ[SUBJECT] = audit.get_topic(Prefix(pk=prefix_id))
    environ[AUDIENCE] = actor.audience
    environ[SIDE] = partial(_get_canary_side, canary)


class CachedResponse(NamedTuple):
    etag: str
    headers: tuple[tuple[str, str], ...]
    body: bytes | None  # None if the view only had to say "not modified".


class CacheEntry(NamedTuple):
    response: CachedResponse
    until: float
    subject: str
    writes: int  # How many writes had been announced when the view began.


class ResponseStore:
    """The responses that were cached since the last write that could have changed any of them."""

    def __init__(self) -> None:
        self.audiences: dict[Hashable, object] = {}
        self.tokens: dict[str, tuple[object, float, float]] = {}
        self.entries: dict[Hashable, CacheEntry] = {}
        self.sides: dict[Hashable, Callable[[str], Hashable]] = {}
        self.interned: dict[CachedResponse, CachedResponse] = {}  # Equal responses share store.
        self.last_write: dict[str, int] = {}
        self.writes = self.size = 0

    def invalidate(self, subject: str) -> None:
        self.last_write[subject] = self.writes + 1
        self.writes += 1

    def get(self, token: str, path: str, query: str, last_contact: float) -> CachedResponse | None:
        try:
            audience, token_until, refresh_at = self.tokens[token]
            if not (entry := self.entries.get((audience, path, query))):
                masked = audience, path, _mask_key(query)
                entry = self.entries[masked, self.sides[masked](query)]
        except KeyError:
            return None
        response, until, subject, writes = entry
        # No refresh falls due during an outage, because `last_contact` stands still.
        fresh = time.time() < min(token_until, until, last_contact + OUTAGE_SECONDS)
        current = self.last_write.get(subject, 0) <= writes
        return response if fresh and current and last_contact < refresh_at else None

    def put(
        self, key: CacheKey, response: CachedResponse, marks: WSGIEnvironment, writes: int
    ) -> None:
        (token, path, query), until = key, marks[REUSABLE_UNTIL]
        # A plain object stands for the audience, whose hundreds of names would be slow to hash.
        audience = self.audiences.setdefault(marks.get(AUDIENCE, token), object())
        entry_key: Hashable = audience, path, query
        if (get_side := marks.get(SIDE)) and (masked := _mask_key(query)) != query:
            self.sides[audience, path, masked] = get_side
            entry_key = (audience, path, masked), get_side(query)
        if token not in self.tokens:
            self.size += ENTRY_BYTES + len(token)
        if entry_key not in self.entries:
            self.size += 2 * ENTRY_BYTES + len(path) + len(query)
        if response not in self.interned:
            self.size += len(response.body or b"")
            self.size += sum(ENTRY_BYTES + len(value) for _, value in response.headers)
        self.tokens[token] = audience, until, time.time() + REFRESH_SECONDS
        response = self.interned.setdefault(response, response)
        self.entries[entry_key] = CacheEntry(response, until, marks[SUBJECT], writes)


class FetchCache:
    def __init__(self, application: WSGIApplication) -> None:
        self.application = application
        self.store = ResponseStore()
        self.connection: psycopg.Connection | None = None
        self.last_contact = 0.0

    def __call__(self, environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        if environ["REQUEST_METHOD"] != "GET":
            return self._forward_write(environ, start)
        token = environ.get("HTTP_AUTHORIZATION", "")
        key = token, environ["PATH_INFO"], environ["QUERY_STRING"]
        if cached := self.store.get(*key, self.last_contact):
            etag, headers, body = cached
            known = environ.get("HTTP_IF_NONE_MATCH")
            if known and (etag in known or known == "*"):
                start("304 Not Modified", [h for h in headers if not h[0].startswith("Content-")])
                return []
            if body is not None:
                start("200 OK", list(headers))
                return [body]
        return self._fetch_and_store(key, environ, start)

    def invalidate(self, subject: str = "") -> None:
        if subject:
            self.store.invalidate(subject)
        else:
            self.store = ResponseStore()

    def _forward_write(self, environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        response = self.application(environ, start)
        with suppress(psycopg.Error):
            self._catch_up()  # So that the writer's next fetch already sees its write.
        return response

    def _fetch_and_store(
        self, key: CacheKey, environ: WSGIEnvironment, start: StartResponse
    ) -> Iterable[bytes]:
        # Read first, so that a write made while the view runs invalidates its response.
        store = self.store
        writes = store.writes
        response: Any = self.application(environ, start)
        if environ.get(REUSABLE_UNTIL) and response.status_code in (200, 304):
            body = response.content if response.status_code == 200 else None
            cached = CachedResponse(response["ETag"], tuple(response.items()), body)
            store.put(key, cached, environ, writes)
            if store.size > BUDGET_BYTES:
                self.invalidate()
        return response

    def listen(self, database: dict[str, Any]) -> None:
        """Follow the database's writes for as long as the process lives."""
        threading.Thread(target=self._reconnect, args=[database], daemon=True).start()

    def _reconnect(self, database: dict[str, Any]) -> None:
        while True:
            with suppress(psycopg.Error), closing(psycopg.connect(**database)) as connection:
                self._follow_writes(connection)
            time.sleep(POLL_SECONDS)

    def _follow_writes(self, connection: psycopg.Connection) -> None:
        connection.autocommit = True
        connection.add_notify_handler(lambda notice: self.invalidate(notice.payload))
        connection.execute(f"LISTEN {audit.CHANNEL}")
        self.invalidate()  # Writes made while it was disconnected were not announced to it.
        self.connection = connection
        poller = select.poll()
        poller.register(connection, select.POLLIN)
        while True:
            self._catch_up()
            poller.poll(POLL_SECONDS * 1000)

    def _catch_up(self) -> None:
        """PostgreSQL delivers every pending notification before it answers a query."""
        if self.connection:
            self.connection.execute("SELECT 1")
            self.last_contact = time.time()


def _mask_key(query: str) -> str:
    """Replace the canary key with a space, which no real query string contains."""
    return "&".join(["key= " if each.startswith("key=") else each for each in query.split("&")])


def _get_canary_side(canary: RunningCanary | None, query: str) -> Hashable:
    """Queries that differ only in their key share a response if this is equal for them."""
    if not canary:
        return None
    key = QueryDict(query.encode("latin-1")).get("key", "")
    return canary.release, bool(key), canary.includes_key(key)
