import gc

from django.apps import AppConfig


class ProjectConfig(AppConfig):
    name = "config"

    def ready(self) -> None:
        from config import celery, checks  # noqa: F401 (registers the checks)

        celery.app.set_default()
        # A batch of usage makes tens of thousands of objects, and the default threshold is 700.
        gc.set_threshold(50_000)
