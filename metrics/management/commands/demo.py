from typing import Any

from django.core.management import BaseCommand, CommandError
from django.db import transaction

from metrics.demo import is_demo, story
from metrics.models import Batch
from registry.models import Fragment, Prefix


class Command(BaseCommand):
    help = "Fill an empty database with five weeks of simulated history."

    # All or nothing, since releases cannot be deleted to start again.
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
