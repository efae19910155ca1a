import os
import warnings
from pathlib import Path
from typing import Any

from celery import Celery, signals
from celery.exceptions import SecurityWarning
from django.conf import settings

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
# As root, the worker prints advice about an option that `up` does not have.
warnings.filterwarnings("ignore", category=SecurityWarning)

app = Celery("prefixledger")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()


@signals.setup_logging.connect
def keep_djangos_logging(**_: Any) -> None:
    """Celery replaces the logging set-up unless this signal has a receiver."""


@signals.after_task_publish.connect
@signals.task_postrun.connect
def show_life(**_: Any) -> None:
    """For a container's health check: beat has just sent a job, or a worker has finished one."""
    if settings.HEARTBEAT_FILE:
        Path(settings.HEARTBEAT_FILE).touch()
