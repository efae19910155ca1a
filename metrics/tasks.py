from time import monotonic

from celery import shared_task

from metrics.forecasts import advice  # noqa: F401 (it holds its own task)
from metrics.ingest import pipeline, retention
from metrics.locks import Lock
from metrics.polling import sweep as polling
from metrics.reports import editions
from metrics.watch import trends, verdicts
from registry import delivery
from registry.jobs import Job, wake


@shared_task(base=Job)
def ingest() -> None:
    # It stops after a minute even under load, so that other jobs get their turn.
    deadline = monotonic() + 60
    while monotonic() < deadline and pipeline.step(pipeline.LINGER_SECONDS, lambda: wake(ingest)):
        pass


@shared_task(base=Job)
def tidy() -> None:
    pipeline.retry_all()
    retention.sweep()
    delivery.prune()


@shared_task(base=Job)
def poll() -> None:
    polling.sweep()


@shared_task(base=Job)
def watch() -> None:
    verdicts.sweep(seconds=3)


@shared_task(base=Job)
def watch_trends() -> None:
    trends.sweep()


@shared_task(base=Job)
def send_reports() -> None:
    with Lock.SLOW_JOB.held() as alone:
        if alone:
            editions.sweep()
