"""PostgreSQL advisory locks, which let only one worker at a time do each kind of work."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

from django.db import connection

# A lock with two keys never collides with a lock with one.
_CLAIM = """
    SELECT is_shared, ARRAY(
        SELECT id FROM unnest(%(ids)s::int[]) AS id
        WHERE CASE WHEN is_shared THEN pg_try_advisory_lock(%(figures)s, id) END
    ) FROM pg_try_advisory_lock_shared(%(figures)s) AS is_shared
"""
_RELEASE = """
    SELECT pg_advisory_unlock_shared(%(figures)s),
        ARRAY(SELECT pg_advisory_unlock(%(figures)s, id) FROM unnest(%(ids)s::int[]) AS id)
"""


class AdvisoryLock(IntEnum):
    """A lock is held until the transaction ends, so a killed worker leaves none behind."""

    EVENTS = 0x504C_0001
    FIGURES = 0x504C_0002
    WATCH = 0x504C_0003
    REPORTS = 0x504C_0004
    INBOX = 0x504C_0006  # Held by the worker that is watching for batches.
    UPLOADS = 0x504C_0007

    def acquire(self) -> None:
        self._call("pg_advisory_xact_lock")

    def try_acquire(self) -> bool:
        return self._call("pg_try_advisory_xact_lock")

    def is_free(self) -> bool:
        """Check the lock. Outside a transaction, this releases it again at once."""
        return self._call("pg_try_advisory_xact_lock_shared")

    @contextmanager
    def try_hold(self) -> Iterator[bool]:
        """Like `try_acquire`, but across transactions. It is released if the connection closes."""
        taken = self._call("pg_try_advisory_lock")
        try:
            yield taken
        finally:
            if taken:
                self._call("pg_advisory_unlock")

    def _call(self, function: str) -> bool:
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT {function}(%s)", [self.value])
            return cursor.fetchone()[0]


@contextmanager
def claim_prefixes(prefix_ids: list[int]) -> Iterator[list[int]]:
    """Hold the figures of those prefixes that no other worker holds, and yield their ids.

    Each claim shares `FIGURES`, so whoever acquires that lock waits for them all.
    """
    figures = AdvisoryLock.FIGURES.value
    with connection.cursor() as cursor:
        cursor.execute(_CLAIM, {"figures": figures, "ids": prefix_ids})
        [(is_shared, claimed)] = cursor.fetchall()
    try:
        yield claimed
    finally:
        if is_shared and connection.is_usable():
            with connection.cursor() as cursor:
                cursor.execute(_RELEASE, {"figures": figures, "ids": claimed})


def pause_pipeline() -> None:
    """Block storing, adding and rebuilding until this transaction ends."""
    AdvisoryLock.EVENTS.acquire()
    AdvisoryLock.FIGURES.acquire()
