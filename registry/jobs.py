"""Background tasks. Due work is kept in our own tables, so a message only wakes a worker."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from celery import Task
from django.db import InterfaceError, OperationalError, connection, transaction

logger = logging.getLogger(__name__)
Key = TypeVar("Key")


class RetryingTask(Task):
    """The base of every task: `@shared_task(base=RetryingTask)`. A task may run twice."""

    acks_late = True
    ignore_result = True
    autoretry_for = (InterfaceError, OperationalError)
    retry_backoff = True
    max_retries = 3


class SlowTask(RetryingTask):
    """A task of the slow queue. It does nothing if `max_running` copies of it are running.

    The slow worker has more threads than all these limits together, so no task waits for another.
    """

    max_running = 1

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        for slot in range(self.max_running):
            with try_lock(f"{self.name} {slot}") as acquired:
                if acquired:
                    self.run(*args, **kwargs)
                    return


def enqueue_task(task: Task, *args: Any) -> None:
    """Queue `task` once the current transaction commits. If that fails, the next sweep runs it."""

    def publish() -> None:
        try:
            task.apply_async(args)
        except Exception as error:
            logger.warning("Could not wake %s: %s", task.name, type(error).__name__)

    transaction.on_commit(publish)


def process_due_keys(
    kind: str,
    list_due: Callable[[], Iterable[Key]],
    process: Callable[[Key], None],
    wake: Callable[[], None],
) -> None:
    """Process each key that has due work, and leave out those that another worker is processing.

    `wake` is called while other keys wait, so that another worker can take them meanwhile.
    """
    taken: set[Key] = set()
    while waiting := [key for key in list_due() if key not in taken]:
        with try_lock(f"{kind} {waiting[0]}") as acquired:
            if not acquired:
                taken.add(waiting[0])
                continue
            if len(waiting) > 1:
                wake()
            process(waiting[0])


@contextmanager
def try_lock(name: str) -> Iterator[bool]:
    """Hold a PostgreSQL advisory lock if it is free. A killed process leaves no lock behind."""
    acquired = _call_lock_function("pg_try_advisory_lock", name)
    try:
        yield acquired
    finally:
        if acquired:
            _call_lock_function("pg_advisory_unlock", name)


@contextmanager
def hold_lock(name: str) -> Iterator[None]:
    """Like `try_lock`, but wait until the lock is free."""
    _call_lock_function("pg_advisory_lock", name)
    try:
        yield
    finally:
        _call_lock_function("pg_advisory_unlock", name)


def _call_lock_function(function: str, name: str) -> bool:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {function}(hashtextextended(%s, 0))", [name])
        return cursor.fetchone()[0]
