from typing import Any

from django.core.management import BaseCommand
from django.db import transaction

from metrics import locks
from metrics.accounting.calls import UNATTRIBUTED
from metrics.ingest import calibration, dirty, pipeline
from registry.models import Prefix


class Command(BaseCommand):
    help = "Rebuild every figure from the events, such as after a change to the cache rules."

    def handle(self, *args: Any, **options: Any) -> None:
        with transaction.atomic():
            locks.Lock.FIGURES.wait()
            calibration.refresh()
            prefixes = [UNATTRIBUTED, *Prefix.objects.values_list("pk", flat=True)]
            dirty.mark(dirty.everything(prefixes))
        pipeline.drain()
        self.stdout.write("Done, but for any periods that a worker took on.")
