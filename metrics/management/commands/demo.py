from typing import Any

from django.core.management import BaseCommand, CommandError
from django.db import transaction

from metrics.demo import story
from metrics.models import Batch
from metrics.receiving.sources import is_demo
from registry.models import Fragment, Prefix


class Command(BaseCommand):
    help = "Fill an empty database with five weeks of simulated history."

    # One transaction, because the releases of a half-finished demo could not be deleted.
    @transaction.atomic
    def handle(self, **options: Any) -> None:
        if is_demo():
            return
        if any(model.objects.exists() for model in (Prefix, Fragment, Batch)):
            raise CommandError(
                "This database holds real data, which the demo would be mixed into for good. "
                "Run `make demo`, or set PREFIXLEDGER_HOME to an empty folder."
            )
        self.stdout.write("Simulating five weeks of traffic...")
        self.stdout.write(f"Added {story.simulate_history():,} simulated calls.")
