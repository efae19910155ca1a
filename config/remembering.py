"""Repeats the answers that Django's fetch views gave, without entering Django.

It decides nothing. A view marks an answer as reusable and names its audience: the tokens that have
the same access. Each of those that a view has let in then gets the same bytes for the same URL,
until PostgreSQL announces a write.
"""

import re
import select
import threading
import time
from collections.abc import Hashable, Iterable
from contextlib import closing, suppress
from typing import Any, NamedTuple
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import psycopg

from registry.audit import CHANNEL

REUSABLE_UNTIL = "prefixledger.remember"
AUDIENCE = "prefixledger.audience"
ANY_KEY = "prefixledger.any_key"  # No canary runs, so the answer is the same for every `key`.
OUTAGE_SECONDS = 310  # Five minutes, counted from a last contact a little before the outage.
REFRESH_SECONDS = 600  # The view records a token's last use, so it must run now and then.
BUDGET_BYTES = 192 * 2**20
ENTRY_BYTES = 300  # The objects around a piece of text.
POLL_SECONDS = 0.25


class Answer(NamedTuple):
    etag: str
    headers: tuple[tuple[str, str], ...]
    body: bytes | None  # None if the view only had to say "not modified".


class Memory:
    """What has been remembered since the last write."""

    def __init__(self) -> None:
        self.audiences: dict[Hashable, object] = {}
        self.callers: dict[str, tuple[object, float, float]] = {}
        self.answers: dict[tuple[object, str, str], tuple[Answer, float]] = {}
        self.copies: dict[Answer, Answer] = {}  # One of each, however many ways it is asked for.
        self.size = 0

    def recall(self, token: str, path: str, query: str, heard_at: float) -> Answer | None:
        try:
            audience, token_until, refresh_at = self.callers[token]
            exact = self.answers.get((audience, path, query))
            answer, until = exact or self.answers[audience, path, _with_any_key(query)]
        except KeyError:
            return None
        # Nothing falls due for a refresh during an outage, because `heard_at` stands still.
        fresh = time.time() < min(token_until, until, heard_at + OUTAGE_SECONDS)
        return answer if fresh and heard_at < refresh_at else None

    def keep(
        self, token: str, path: str, query: str, answer: Answer, audience: Hashable, until: float
    ) -> None:
        # A stand-in, since a scope may list hundreds of names and is hashed on every fetch.
        mark = self.audiences.setdefault(audience, object())
        if token not in self.callers:
            self.size += ENTRY_BYTES + len(token)
        if (mark, path, query) not in self.answers:
            self.size += ENTRY_BYTES + len(path) + len(query)
        if answer not in self.copies:
            self.size += len(answer.body or b"") + sum(
                ENTRY_BYTES + len(v) for _, v in answer.headers
            )
        self.callers[token] = mark, until, time.time() + REFRESH_SECONDS
        self.answers[mark, path, query] = self.copies.setdefault(answer, answer), until


class Remembering:
    def __init__(self, application: WSGIApplication) -> None:
        self.application = application
        self.memory = Memory()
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

    def forget(self) -> None:
        self.memory = Memory()

    def _write(self, environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        response = self.application(environ, start)
        with suppress(psycopg.Error):
            self._catch_up()  # Or the writer's own next fetch could overtake the notification.
        return response

    def _fill(
        self, question: tuple[str, str, str], environ: WSGIEnvironment, start: StartResponse
    ) -> Iterable[bytes]:
        # If a write lands while the view runs, the answer goes into a memory already dropped.
        memory = self.memory
        response: Any = self.application(environ, start)
        until = environ.get(REUSABLE_UNTIL)
        if until and response.status_code in (200, 304):
            body = response.content if response.status_code == 200 else None
            answer = Answer(response["ETag"], tuple(response.items()), body)
            token, path, query = question
            query = _with_any_key(query) if environ.get(ANY_KEY) else query
            memory.keep(token, path, query, answer, environ.get(AUDIENCE, token), until)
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
        link.add_notify_handler(lambda _: self.forget())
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


def _with_any_key(query: str) -> str:
    """No real query looks like the result, since none holds a bare space."""
    return re.sub(r"(^|&)key=[^&]*", r"\1key= ", query)
