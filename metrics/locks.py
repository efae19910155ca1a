"""Sweeps run side by side, each in one transaction at a time across all workers."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

from django.db import connection


class AdvisoryLock(IntEnum):
    """Held until the transaction ends, so a killed worker leaves none behind."""

    EVENTS = 0x504C_0001
    FIGURES = 0x504C_0002
    WATCH = 0x504C_0003
    REPORTS = 0x504C_0004
    SLOW_JOB = 0x504C_0005  # Reports and advice can take minutes, and must leave ingest a worker.
    INBOX = 0x504C_0006  # Held by the worker that is watching for batches.

    def wait(self) -> None:
        self._call("pg_advisory_xact_lock")

    def take(self) -> bool:
        return self._call("pg_try_advisory_xact_lock")

    def is_free(self) -> bool:
        """Outside a transaction, this holds it only for the moment of asking."""
        return self._call("pg_try_advisory_xact_lock_shared")

    @contextmanager
    def held(self) -> Iterator[bool]:
        """Like `take`, but across transactions. A killed worker's connection lets it go."""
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


def pause_pipeline() -> None:
    """Hold up both stages of the pipeline until this transaction ends."""
    AdvisoryLock.EVENTS.wait()
    AdvisoryLock.FIGURES.wait()
