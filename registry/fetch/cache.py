"""Repeats the answers that Django's fetch views gave, without entering Django.

It decides nothing. A view marks an answer as reusable and names its audience: the tokens that have
the same access. Each of those that a view has let in then gets the same bytes for the same URL,
until PostgreSQL announces a write to that answer's subject, or one that names no subject.
"""

import select
import threading
import time
from collections.abc import Callable, Hashable, Iterable
from contextlib import closing, suppress
from typing import Any, NamedTuple
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import psycopg

from registry.audit import CHANNEL

REUSABLE_UNTIL = "prefixledger.remember"
AUDIENCE = "prefixledger.audience"
SUBJECT = "prefixledger.subject"
# A function of the query. Queries that differ only in `key` share an answer where it is equal.
SIDE = "prefixledger.side"
OUTAGE_SECONDS = 310  # Five minutes, counted from a last contact a little before the outage.
REFRESH_SECONDS = 600  # The view records a token's last use, so it must run now and then.
BUDGET_BYTES = 192 * 2**20
ENTRY_BYTES = 300  # The objects around a piece of text.
POLL_SECONDS = 0.25

CacheKey = tuple[str, str, str]  # Token, path and query.


class CachedResponse(NamedTuple):
    etag: str
    headers: tuple[tuple[str, str], ...]
    body: bytes | None  # None if the view only had to say "not modified".


class CacheEntry(NamedTuple):
    answer: CachedResponse
    until: float
    subject: str
    writes: int  # How many had been heard of when the view began.


class ResponseStore:
    """What has been remembered since the last write that could have changed anything at all."""

    def __init__(self) -> None:
        self.audiences: dict[Hashable, object] = {}
        self.callers: dict[str, tuple[object, float, float]] = {}
        self.answers: dict[Hashable, CacheEntry] = {}
        self.sides: dict[Hashable, Callable[[str], Hashable]] = {}
        self.copies: dict[
            CachedResponse, CachedResponse
        ] = {}  # One of each, however many ways it is asked for.
        self.last_write: dict[str, int] = {}
        self.writes = self.size = 0

    def outdate(self, subject: str) -> None:
        self.last_write[subject] = self.writes + 1
        self.writes += 1

    def recall(self, token: str, path: str, query: str, heard_at: float) -> CachedResponse | None:
        try:
            audience, token_until, refresh_at = self.callers[token]
            if not (kept := self.answers.get((audience, path, query))):
                place = audience, path, _mask_key(query)
                kept = self.answers[place, self.sides[place](query)]
        except KeyError:
            return None
        answer, until, subject, writes = kept
        # Nothing falls due for a refresh during an outage, because `heard_at` stands still.
        fresh = time.time() < min(token_until, until, heard_at + OUTAGE_SECONDS)
        current = self.last_write.get(subject, 0) <= writes
        return answer if fresh and current and heard_at < refresh_at else None

    def keep(
        self, question: CacheKey, answer: CachedResponse, marks: WSGIEnvironment, writes: int
    ) -> None:
        (token, path, query), until = question, marks[REUSABLE_UNTIL]
        # A stand-in, since a scope may list hundreds of names and is hashed on every fetch.
        audience = self.audiences.setdefault(marks.get(AUDIENCE, token), object())
        place: Hashable = audience, path, query
        if (side := marks.get(SIDE)) and (alike := _mask_key(query)) != query:
            self.sides[audience, path, alike] = side
            place = (audience, path, alike), side(query)
        if token not in self.callers:
            self.size += ENTRY_BYTES + len(token)
        if place not in self.answers:
            self.size += 2 * ENTRY_BYTES + len(path) + len(query)
        if answer not in self.copies:
            self.size += len(answer.body or b"") + sum(
                ENTRY_BYTES + len(v) for _, v in answer.headers
            )
        self.callers[token] = audience, until, time.time() + REFRESH_SECONDS
        answer = self.copies.setdefault(answer, answer)
        self.answers[place] = CacheEntry(answer, until, marks[SUBJECT], writes)


class FetchCache:
    def __init__(self, application: WSGIApplication) -> None:
        self.application = application
        self.memory = ResponseStore()
        self.link: psycopg.Connection | None = None
        self.heard_at = 0.0

    def __call__(self, environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        if environ["REQUEST_METHOD"] != "GET":
            return self._write(environ, start)
        token = environ.get("HTTP_AUTHORIZATION", "")
        question = token, environ["PATH_INFO"], environ["QUERY_STRING"]
        if answer := self.memory.recall(*question, self.heard_at):
            etag, headers, body = answer
            held = environ.get("HTTP_IF_NONE_MATCH")
            if held and (etag in held or held == "*"):
                start("304 Not Modified", [h for h in headers if not h[0].startswith("Content-")])
                return []
            if body is not None:
                start("200 OK", list(headers))
                return [body]
        return self._fill(question, environ, start)

    def forget(self, subject: str = "") -> None:
        if subject:
            self.memory.outdate(subject)
        else:
            self.memory = ResponseStore()

    def _write(self, environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        response = self.application(environ, start)
        with suppress(psycopg.Error):
            self._catch_up()  # Or the writer's own next fetch could overtake the notification.
        return response

    def _fill(
        self, question: CacheKey, environ: WSGIEnvironment, start: StartResponse
    ) -> Iterable[bytes]:
        # If a write lands while the view runs, the answer is already outdated when it is kept.
        memory = self.memory
        writes = memory.writes
        response: Any = self.application(environ, start)
        if environ.get(REUSABLE_UNTIL) and response.status_code in (200, 304):
            body = response.content if response.status_code == 200 else None
            answer = CachedResponse(response["ETag"], tuple(response.items()), body)
            memory.keep(question, answer, environ, writes)
            if memory.size > BUDGET_BYTES:
                self.forget()
        return response

    def listen(self, database: dict[str, Any]) -> None:
        """Follow the database's writes for as long as the process lives."""
        threading.Thread(target=self._reconnect, args=[database], daemon=True).start()

    def _reconnect(self, database: dict[str, Any]) -> None:
        while True:
            with suppress(psycopg.Error), closing(psycopg.connect(**database)) as link:
                self._follow(link)
            time.sleep(POLL_SECONDS)

    def _follow(self, link: psycopg.Connection) -> None:
        link.autocommit = True
        link.add_notify_handler(lambda notice: self.forget(notice.payload))
        link.execute(f"LISTEN {CHANNEL}")
        self.forget()  # Any write made while nobody listened went unheard.
        self.link = link
        news = select.poll()
        news.register(link, select.POLLIN)
        while True:
            self._catch_up()
            news.poll(POLL_SECONDS * 1000)

    def _catch_up(self) -> None:
        """PostgreSQL delivers every pending notification before it answers a query."""
        if self.link:
            self.link.execute("SELECT 1")
            self.heard_at = time.time()


def _mask_key(query: str) -> str:
    """No real query looks like the result, since none holds a bare space."""
    return "&".join(["key= " if each.startswith("key=") else each for each in query.split("&")])
