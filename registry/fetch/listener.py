"""The threads that keep a web process's fetch cache in step with the database."""

import select
import threading
import time
from contextlib import closing, suppress
from typing import Any

import psycopg
from django import db

from registry import audit
from registry.accounts.tokens import record_use
from registry.fetch.cache import EVERYTHING, FetchCache
from registry.fetch.valid_tokens import TOPIC_FIELDS

POLL_SECONDS = 0.25
RELOAD_SECONDS = 600  # A token that was edited in the database itself is announced to nobody.
RECORD_USE_SECONDS = 10


class WriteListener:
    def __init__(self, cache: FetchCache) -> None:
        self.cache = cache
        self._connection: psycopg.Connection | None = None
        self._lock = threading.RLock()
        self._token_topics: set[str] = set()
        self._reload_at = 0.0
        self._has_tried = threading.Event()

    def start(self, database: dict[str, Any]) -> None:
        """Return once the tokens are loaded, or the database has failed to answer."""
        threading.Thread(target=self._reconnect, args=[database], daemon=True).start()
        threading.Thread(target=self._record_uses, daemon=True).start()
        self._has_tried.wait(database["connect_timeout"])

    def catch_up(self) -> None:
        """Apply every write that has been committed so far, if the database answers."""
        with suppress(psycopg.Error):
            self._apply_writes()

    def _reconnect(self, database: dict[str, Any]) -> None:
        while True:
            with suppress(psycopg.Error), closing(psycopg.connect(**database)) as connection:
                self._follow_writes(connection)
            self._has_tried.set()
            time.sleep(POLL_SECONDS)

    def _follow_writes(self, connection: psycopg.Connection) -> None:
        connection.autocommit = True
        connection.add_notify_handler(self._note_write)
        with self._lock:
            connection.execute(f"LISTEN {audit.CHANNEL}")
            # Writes made while it was disconnected were not announced to it.
            self.cache.tokens.reload_all(connection)
            self.cache.invalidate(EVERYTHING)
            self._connection, self._reload_at = connection, time.time() + RELOAD_SECONDS
        poller = select.poll()
        poller.register(connection, select.POLLIN)
        while True:
            self._apply_writes()
            self._has_tried.set()
            if self.cache.lacks_tokens or time.time() > self._reload_at:
                with self._lock:
                    self.cache.tokens.reload_all(connection)
                    self.cache.lacks_tokens, self._reload_at = False, time.time() + RELOAD_SECONDS
            poller.poll(POLL_SECONDS * 1000)

    def _note_write(self, notice: psycopg.Notify) -> None:
        if notice.payload.partition(" ")[0] in TOPIC_FIELDS:
            self._token_topics.add(notice.payload)  # A handler may not run a query.
        else:
            self.cache.invalidate(notice.payload)

    def _apply_writes(self) -> None:
        with self._lock:
            if connection := self._connection:
                # PostgreSQL delivers every pending notification before it answers a query.
                connection.execute("SELECT 1")
                while self._token_topics:
                    self.cache.tokens.reload_topic(connection, self._token_topics.pop())
                self.cache.last_contact = time.time()

    def _record_uses(self) -> None:
        """This has its own connection, so that a slow write cannot delay a notification."""
        while True:
            time.sleep(RECORD_USE_SECONDS)
            used, self.cache.used_tokens = self.cache.used_tokens, set()
            if used:
                db.close_old_connections()
                with suppress(db.Error):
                    record_use(list(used))
