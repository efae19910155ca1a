import logging.config
import os
import warnings
from pathlib import Path
from typing import Any

from celery import Celery, Task, signals
from celery.exceptions import CPendingDeprecationWarning, SecurityWarning
from django.conf import settings
from django.db import close_old_connections

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
# These warnings, on running as root and on reconnecting, name options that operators cannot set.
warnings.filterwarnings("ignore", category=SecurityWarning)
warnings.filterwarnings("ignore", category=CPendingDeprecationWarning)
warnings.filterwarnings("ignore", r"list_queues\(\) now returns")  # pgmq, about a call of kombu's.

# Beat sends tasks by name. Without Django's apps it needs half the memory.
beat = Celery("beat", fixups=[], set_as_current=False)
beat.config_from_object("django.conf:settings", namespace="CELERY")

app = Celery("prefixledger")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
app.autodiscover_tasks(["registry.notifications"])
app.autodiscover_tasks(["registry.releasing"], related_name="rollout_jobs")


@signals.setup_logging.connect
def configure_logging(**_: Any) -> None:
    logging.config.dictConfig(settings.LOGGING)
    consumer = logging.getLogger("celery.worker.consumer.consumer")
    consumer.addFilter(lambda record: "Received unregistered task" not in record.getMessage())


@signals.task_unknown.connect
def log_unknown_task(name: str, **_: Any) -> None:
    """Celery would log a traceback, but a message only wakes a worker, so no work is lost."""
    logging.getLogger(__name__).warning(
        "Skipped a message for %s, a task of another version. Periodic tasks do its work.", name
    )


@signals.task_prerun.connect
def drop_broken_connections(task: Task, **_: Any) -> None:
    """Connections are reused between tasks, so check them first, as Django does for a request."""
    if not task.request.is_eager:
        close_old_connections()


@signals.after_task_publish.connect
@signals.task_postrun.connect
def touch_heartbeat(**_: Any) -> None:
    """For a container's health check: beat has just sent a job, or a worker has finished one."""
    if settings.HEARTBEAT_FILE:
        Path(settings.HEARTBEAT_FILE).touch()
