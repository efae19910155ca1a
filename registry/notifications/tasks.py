from celery import shared_task

from registry.jobs import RetryingTask
from registry.notifications import delivery


@shared_task(base=RetryingTask, name="registry.tasks.deliver")
def deliver() -> None:
    delivery.send_due_messages()
