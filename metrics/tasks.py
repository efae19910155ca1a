from celery import shared_task

from metrics import pipeline, retention
from registry.jobs import Job


@shared_task(base=Job)
def ingest() -> None:
    pipeline.drain(seconds=60)


@shared_task(base=Job)
def tidy() -> None:
    pipeline.retry_all()
    retention.sweep()
