"""Repeats the answers that Django's fetch views gave, without entering Django.

It decides nothing. A view marks an answer as reusable; the same token asking the same question
then gets the same bytes, until PostgreSQL announces a write.
"""

import select
import threading
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import Any, NamedTuple
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import psycopg

from registry.audit import CHANNEL

REUSABLE_UNTIL = "prefixledger.remember"
OUTAGE_SECONDS = 300
REFRESH_SECONDS = 600  # The view records a token's last use, so it must run now and then.
BUDGET_BYTES = 192 * 2**20
ENTRY_BYTES = 500  # A key's and an entry's own objects, without the key's text.
POLL_SECONDS = 0.25

Question = tuple[str, str, str]


class Answer(NamedTuple):
    etag: str
    headers: tuple[tuple[str, str], ...]
    body: bytes | None  # None if the view only had to say "not modified".


class Memory:
    """What has been remembered since the last write."""

    def __init__(self) -> None:
        self.entries: dict[Question, tuple[Answer, float, float]] = {}
        self.shared: dict[Answer, Answer] = {}  # One copy of an answer, however many tokens ask.
        self.size = 0

    def keep(self, question: Question, answer: Answer, until: float) -> None:
        if answer not in self.shared:
            self.size += len(answer.body or b"") + sum(len(value) for _, value in answer.headers)
        if question not in self.entries:
            self.size += ENTRY_BYTES + sum(map(len, question))
        refresh_at = time.time() + REFRESH_SECONDS
        self.entries[question] = self.shared.setdefault(answer, answer), until, refresh_at


class Remembering:
    def __init__(self, application: WSGIApplication) -> None:
        self.application = application
        self.memory = Memory()
        self.link: psycopg.Connection | None = None
        self.heard_at = 0.0

    def __call__(self, environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        if environ["REQUEST_METHOD"] != "GET":
            return self._write(environ, start)
        token = environ.get("HTTP_AUTHORIZATION")
        if not token:
            return self.application(environ, start)
        question = token, environ["PATH_INFO"], environ["QUERY_STRING"]
        if entry := self.memory.entries.get(question):
            (etag, headers, body), until, refresh_at = entry
            # Nothing falls due for a refresh during an outage, because `heard_at` stands still.
            heard_at = self.heard_at
            if time.time() < min(until, heard_at + OUTAGE_SECONDS) and heard_at < refresh_at:
                held = environ.get("HTTP_IF_NONE_MATCH")
                if held and (etag in held or held == "*"):
                    start("304 Not Modified", [h for h in headers if h[0] != "Content-Length"])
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
        self, question: Question, environ: WSGIEnvironment, start: StartResponse
    ) -> Iterable[bytes]:
        # If a write lands while the view runs, the answer goes into a memory already dropped.
        memory = self.memory
        response: Any = self.application(environ, start)
        until = environ.get(REUSABLE_UNTIL)
        if until and response.status_code in (200, 304) and not _involves_cookies(response):
            body = response.content if response.status_code == 200 else None
            memory.keep(question, Answer(response["ETag"], tuple(response.items()), body), until)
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


def _involves_cookies(response: Any) -> bool:
    return bool(response.cookies) or "Cookie" in response.get("Vary", "")
