"""The periodic tasks. Those that queue themselves live beside their work."""

from celery import shared_task

from metrics.events import retention
from metrics.forecasts import advice  # noqa: F401
from metrics.polling import fetching
from metrics.reports import revisions, snapshots
from metrics.rollups import pipeline
from metrics.watch import rejudging, trends, verdicts
from registry.jobs import SlowTask
from registry.notifications import delivery


@shared_task(base=SlowTask)
def clean_up() -> None:
    pipeline.retry_failed_batches()
    retention.purge_expired()
    delivery.purge_delivery_log()


@shared_task(base=SlowTask)
def poll_providers() -> None:
    fetching.poll_due_organisations()


@shared_task(base=SlowTask)
def judge_releases() -> None:
    rejudging.rejudge_releases()
    verdicts.judge_due_releases(seconds=3)


@shared_task(base=SlowTask)
def check_trends() -> None:
    trends.check_trends()


@shared_task(base=SlowTask)
def send_reports() -> None:
    revisions.send_due_reports()
    snapshots.refresh_latest_snapshots()
