from celery import shared_task

from registry import delivery
from registry.jobs import Job


@shared_task(base=Job)
def deliver() -> None:
    delivery.send_due()
