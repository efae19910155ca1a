from typing import Any

from django.contrib.auth.management.commands import createsuperuser
from django.db import transaction
from django.db.models.signals import post_save

from registry.access import SYSTEM
from registry.accounts import users
from registry.models import User


class Command(createsuperuser.Command):
    """Django's command, which here also records the new admin in the audit log."""

    @transaction.atomic
    def handle(self, *args: Any, **options: Any) -> None:
        def record_user(instance: User, **_: Any) -> None:
            users.record_new_user(SYSTEM, instance)

        # Django's command does not return the account that it creates.
        post_save.connect(record_user, User)
        try:
            super().handle(*args, **options)
        finally:
            post_save.disconnect(record_user, User)
