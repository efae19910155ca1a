import gc

from django.apps import AppConfig


class ProjectConfig(AppConfig):
    name = "config"

    def ready(self) -> None:
        from config import celery, checks  # noqa: F401 (registers the checks)

        celery.app.set_default()
        # A batch makes objects by the ten thousand, and the default collects after every 700.
        gc.set_threshold(50_000)
