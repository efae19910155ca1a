"""Background tasks. Due work is kept in our own tables, so a message only wakes a worker."""

import logging
from typing import Any

from celery import Task
from django.db import InterfaceError, OperationalError, transaction

logger = logging.getLogger(__name__)


class RetryingTask(Task):
    """The base of every task: `@shared_task(base=RetryingTask)`. A task may run twice."""

    acks_late = True
    ignore_result = True
    autoretry_for = (InterfaceError, OperationalError)
    retry_backoff = True
    max_retries = 3


def enqueue_task(task: Task, *args: Any) -> None:
    """Queue `task` once the current transaction commits. If that fails, the next sweep runs it."""

    def publish() -> None:
        try:
            task.apply_async(args)
        except Exception as error:
            logger.warning("Could not wake %s: %s", task.name, type(error).__name__)

    transaction.on_commit(publish)
