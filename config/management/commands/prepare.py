import secrets
from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, call_command
from django.db import connection

from metrics.events import repricing
from metrics.models import Calibration
from metrics.rollups import rebuilding
from registry.models import User


class Command(BaseCommand):
    help = "Bring the database up to date, and create the first admin."
    requires_system_checks = ["settings"]

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--demo", action="store_true", help="Add simulated history.")

    def handle(self, *, demo: bool, **options: Any) -> None:
        # Held until the process ends, so that servers started together migrate in turn.
        connection.cursor().execute("SELECT pg_advisory_lock(hashtext('prepare'))")
        call_command("migrate", verbosity=0)
        call_command("createcachetable", verbosity=0)
        repricing.remove_superseded_list()
        if Calibration.objects.filter(max_history=None).exists():  # An earlier release made them.
            rebuilding.queue_full_rebuild()
        if demo:
            call_command("demo")
        if password := create_first_admin():
            self.stdout.write(f"Sign in as admin with this password, shown only once: {password}")


def create_first_admin() -> str | None:
    admins = User.objects.filter(role="admin")
    if any(admin.has_usable_password() or admin.last_login for admin in admins):
        return None
    # `token admin --role admin` may have made the account already, without a password.
    admin, _ = User.objects.get_or_create(username="admin", defaults={"role": "admin"})
    if admin.role != "admin" or not admin.is_active:
        return None
    password = secrets.token_hex(12)
    admin.set_password(password)
    admin.save()
    return password
