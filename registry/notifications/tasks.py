from celery import shared_task

from registry import jobs
from registry.notifications import delivery


@shared_task(base=jobs.SlowTask, name="registry.tasks.deliver", max_running=8)
def deliver() -> None:
    delivery.send_due_messages(wake=lambda: jobs.enqueue_task(deliver))
