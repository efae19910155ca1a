"""Sweeps run side by side, each in one transaction at a time across all workers."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

from django.db import connection


class Lock(IntEnum):
    """Held until the transaction ends, so a killed worker leaves none behind."""

    EVENTS = 0x504C_0001
    FIGURES = 0x504C_0002
    WATCH = 0x504C_0003
    REPORTS = 0x504C_0004
    ADVICE = 0x504C_0005

    def wait(self) -> None:
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [self.value])

    def take(self) -> bool:
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [self.value])
            return cursor.fetchone()[0]

    @contextmanager
    def held(self) -> Iterator[bool]:
        """Like `take`, but across transactions. A killed worker's connection lets it go."""
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_try_advisory_lock(%s)", [self.value])
            taken = cursor.fetchone()[0]
            try:
                yield taken
            finally:
                if taken:
                    cursor.execute("SELECT pg_advisory_unlock(%s)", [self.value])


def pause() -> None:
    """Hold up both stages of the pipeline until this transaction ends."""
    Lock.EVENTS.wait()
    Lock.FIGURES.wait()
