from typing import Any

from django.core.management import BaseCommand

from metrics.rollups import pipeline, rebuilding


class Command(BaseCommand):
    help = "Rebuild every figure from the events, such as after a change to the cache rules."

    def handle(self, *args: Any, **options: Any) -> None:
        rebuilding.queue_full_rebuild()
        pipeline.process_all()
        self.stdout.write("Done. A running worker may still be rebuilding some periods.")
