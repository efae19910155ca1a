"""The fetch cache, which repeats the fetch views' responses without Django.

A view calls `mark_reusable`, which names the response's prefix and audience. The cache then gives
the response to every valid token that is in that audience and covers that prefix. It never refuses
a fetch itself. An entry lasts until PostgreSQL announces a write to one of its topics.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Hashable
from functools import partial
from typing import NamedTuple
from wsgiref.types import WSGIEnvironment

from django.http import QueryDict

from registry import audit
from registry.access import Actor
from registry.accounts.tokens import hash_secret, read_bearer_secret
from registry.fetch.serving import RunningCanary
from registry.fetch.valid_tokens import ValidTokens, get_audience
from registry.models import Prefix, User

REUSE = "prefixledger.reuse"  # Where `mark_reusable` leaves its `ReuseRule` in the WSGI environ.
EVERYTHING = ""  # The topic that every entry has.

OUTAGE_SECONDS = 310  # Five minutes, counted from a last contact a little before the outage.
BUDGET_BYTES = 192 * 2**20
ENTRY_BYTES = 300  # An estimate of what Python adds to each stored string.


class ReuseRule(NamedTuple):
    audience: Hashable
    prefix: str
    topics: tuple[str, ...]
    get_side: Callable[[str], Hashable]


def mark_reusable(
    environ: WSGIEnvironment, actor: Actor, prefix: Prefix, canary: RunningCanary | None
) -> None:
    """Let the cache repeat the response to this request."""
    if actor.token:
        # Only a member's access depends on teams.
        teams = [audit.TEAMS_TOPIC] if actor.role == User.Role.MEMBER else []
        environ[REUSE] = ReuseRule(
            get_audience(actor.role, actor.name, actor.token.environments),
            prefix.name,
            (audit.get_topic(prefix), EVERYTHING, *teams),
            partial(_get_canary_side, canary),
        )


class Fetch(NamedTuple):
    digest: str  # Of the token.
    path: str
    query: str
    etags: str  # The If-None-Match header.
    writes: int  # How many writes had been announced when it arrived.


class WholeResponse(NamedTuple):
    status: int
    headers: list[tuple[str, str]]
    body: bytes


class CacheEntry(NamedTuple):
    rule: ReuseRule
    writes: int  # How many writes had been announced when the view began.
    etag: str
    not_modified: WholeResponse
    response: WholeResponse | None  # None if the view only had to say "not modified".


class ResponseStore:
    def __init__(self) -> None:
        self.entries: dict[Hashable, CacheEntry] = {}
        self.sides: dict[Hashable, Callable[[str], Hashable]] = {}
        self.bodies: dict[bytes, bytes] = {}  # Equal bodies are stored once.
        self.size = 0

    def get(self, audience: Hashable, path: str, query: str) -> CacheEntry | None:
        if entry := self.entries.get((audience, path, query)):
            return entry
        masked = audience, path, _mask_key(query)
        get_side = self.sides.get(masked)
        return self.entries.get((masked, get_side(query))) if get_side else None

    def put(self, fetch: Fetch, response: WholeResponse, rule: ReuseRule, writes: int) -> None:
        status, headers, body = response
        key: Hashable = rule.audience, fetch.path, _mask_key(fetch.query)
        if _mask_key(fetch.query) != fetch.query:
            self.sides[key] = rule.get_side
            key = key, rule.get_side(fetch.query)
        if key not in self.entries:
            self.size += 4 * ENTRY_BYTES + len(fetch.path) + len(fetch.query)
            self.size += sum(ENTRY_BYTES + len(value) for _, value in headers)
        if body not in self.bodies:
            self.size += len(body)
        whole = response._replace(body=self.bodies.setdefault(body, body))
        short = WholeResponse(304, [h for h in headers if not h[0].startswith("Content-")], b"")
        etag = dict(headers)["ETag"]
        self.entries[key] = CacheEntry(rule, writes, etag, short, whole if status == 200 else None)


# A fetch in a queue, and what wakes it: with a cached response, or with None when its turn comes.
Waiter = tuple[Fetch, asyncio.Future[WholeResponse | None]]
RunView = Callable[[], Awaitable[tuple[WholeResponse, WSGIEnvironment]]]


class FetchCache:
    """Any thread may read it, but only the event loop fills it. A listener tells it of writes."""

    def __init__(self) -> None:
        self.store = ResponseStore()
        self.tokens = ValidTokens()
        self.used_tokens: set[int] = set()
        self.lacks_tokens = False  # Whether a view has accepted a token that `tokens` lacks.
        self.last_contact = 0.0
        self._writes = 0
        self._last_write: dict[str, int] = {}
        self._queues: dict[Hashable, deque[Waiter]] = {}

    def invalidate(self, topic: str) -> None:
        self._last_write[topic] = self._writes + 1
        self._writes += 1

    def begin_fetch(self, authorization: str, path: str, query: str, etags: str) -> Fetch:
        digest = hash_secret(read_bearer_secret(authorization) or "")
        return Fetch(digest, path, query, etags, self._writes)

    def get(self, fetch: Fetch) -> WholeResponse | None:
        token = self.tokens.get(fetch.digest)
        entry = token and self.store.get(token.audience, fetch.path, fetch.query)
        if not (token and entry and token.covers_prefix(entry.rule.prefix)):
            return None
        if self._is_outdated(entry, fetch) or time.time() > self.last_contact + OUTAGE_SECONDS:
            return None
        self.used_tokens.add(token.pk)
        is_known = entry.etag in fetch.etags or fetch.etags == "*"
        return entry.not_modified if is_known else entry.response

    async def fill(self, fetch: Fetch, run_view: RunView) -> WholeResponse:
        """Run the view for one fetch at a time, among those that may get the same response."""
        key = self._get_queue_key(fetch)
        queue = self._queues.setdefault(key, deque())
        queue.append((fetch, turn := asyncio.get_running_loop().create_future()))
        if len(queue) > 1 and (cached := await turn):
            return cached
        is_stored = False
        try:
            if cached := self.get(fetch):
                return cached
            # Read first, so that a write made while the view runs invalidates its response.
            writes = self._writes
            response, environ = await run_view()
            if is_stored := REUSE in environ and response.status in (200, 304):
                self._store_response(fetch, response, environ[REUSE], writes)
            return response
        finally:
            queue.popleft()
            if is_stored:
                self._answer_waiters(queue)
            if queue:
                queue[0][1].set_result(None)
            else:
                del self._queues[key]

    def _is_outdated(self, entry: CacheEntry, fetch: Fetch) -> bool:
        """Writes made after a fetch arrived do not count, or a run of them could starve it."""
        return entry.writes < fetch.writes and any(
            self._last_write.get(topic, 0) > entry.writes for topic in entry.rule.topics
        )

    def _get_queue_key(self, fetch: Fetch) -> Hashable:
        """A token that lacks the prefix in the path will be refused, so it waits apart."""
        token = self.tokens.get(fetch.digest)
        access = token and (token.audience, any(map(token.covers_prefix, fetch.path.split("/"))))
        return access, fetch.path, _mask_key(fetch.query)

    def _store_response(
        self, fetch: Fetch, response: WholeResponse, rule: ReuseRule, writes: int
    ) -> None:
        if self.store.size > BUDGET_BYTES:
            self.store = ResponseStore()
        self.store.put(fetch, response, rule, writes)
        if not self.tokens.get(fetch.digest):
            self.lacks_tokens = True

    def _answer_waiters(self, queue: deque[Waiter]) -> None:
        for _ in range(len(queue)):
            fetch, turn = waiter = queue.popleft()
            if cached := self.get(fetch):
                turn.set_result(cached)
            else:
                queue.append(waiter)


def _mask_key(query: str) -> str:
    """Replace the canary key with a space, which no real query string contains."""
    return "&".join(["key= " if each.startswith("key=") else each for each in query.split("&")])


def _get_canary_side(canary: RunningCanary | None, query: str) -> Hashable:
    """Queries that differ only in their key share a response if this is equal for them."""
    if not canary:
        return None
    key = QueryDict(query.encode()).get("key", "")
    return canary.release, bool(key), canary.includes_key(key)
