from typing import Any

from django.core.management import BaseCommand
from django.db import transaction

from metrics import locks
from metrics.calibration import samples
from metrics.events import pending_rebuilds
from metrics.events.calls import UNATTRIBUTED
from metrics.rollups import pipeline
from registry.models import Prefix


class Command(BaseCommand):
    help = "Rebuild every figure from the events, such as after a change to the cache rules."

    def handle(self, *args: Any, **options: Any) -> None:
        with transaction.atomic():
            locks.AdvisoryLock.FIGURES.acquire()
            samples.recalibrate_all()
            prefixes = [UNATTRIBUTED, *Prefix.objects.values_list("pk", flat=True)]
            pending_rebuilds.queue_prefixes(prefixes)
        pipeline.process_all()
        self.stdout.write("Done. A running worker may still be rebuilding some periods.")
