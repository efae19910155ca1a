"""The pipeline's two stages run side by side, each in one transaction at a time."""

from enum import IntEnum

from django.db import connection


class Lock(IntEnum):
    """Held until the transaction ends, so a killed worker leaves none behind."""

    EVENTS = 0x504C_0001
    FIGURES = 0x504C_0002

    def wait(self) -> None:
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [self.value])

    def take(self) -> bool:
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [self.value])
            return cursor.fetchone()[0]


def pause() -> None:
    """Hold up both stages until this transaction ends."""
    for lock in Lock:
        lock.wait()
