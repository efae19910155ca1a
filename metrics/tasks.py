from time import monotonic

from celery import shared_task

from metrics.events import retention
from metrics.forecasts import advice  # noqa: F401 (it holds its own task)
from metrics.locks import AdvisoryLock
from metrics.polling import fetching as polling
from metrics.reports import revisions
from metrics.rollups import pipeline
from metrics.watch import trends, verdicts
from registry.jobs import RetryingTask, enqueue_task
from registry.notifications import delivery


@shared_task(base=RetryingTask)
def ingest() -> None:
    # It stops after a minute even under load, so that other jobs get their turn.
    deadline = monotonic() + 60
    while monotonic() < deadline and pipeline.process_next_batch(
        pipeline.LINGER_SECONDS, lambda: enqueue_task(ingest)
    ):
        pass


@shared_task(base=RetryingTask)
def tidy() -> None:
    pipeline.retry_failed_batches()
    retention.purge_expired()
    delivery.purge_delivery_log()


@shared_task(base=RetryingTask)
def poll() -> None:
    polling.poll_due_organisations()


@shared_task(base=RetryingTask)
def watch() -> None:
    verdicts.judge_due_releases(seconds=3)


@shared_task(base=RetryingTask)
def watch_trends() -> None:
    trends.check_trends()


@shared_task(base=RetryingTask)
def send_reports() -> None:
    with AdvisoryLock.SLOW_JOB.held() as alone:
        if alone:
            revisions.send_due_reports()
