from getpass import getpass
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from prefixledger.errors import BadInput
from registry.access import SYSTEM
from registry.accounts import users
from registry.models import User


class Command(BaseCommand):
    """Replaces Django's command, which would leave no audit entry."""

    help = "Set an account's password."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")

    def handle(self, name: str, **options: Any) -> str:
        user = name.isprintable() and User.objects.filter(username__iexact=name).first()
        if not user:
            raise CommandError(f"There is no account named {name!r}.", returncode=2)
        password = getpass("Password: ")
        if not password or password != getpass("Password (again): "):
            raise CommandError("Type the same password twice.", returncode=2)
        try:
            users.update_user(actor=SYSTEM, user=user, password=password)
        except BadInput as error:
            raise CommandError(error, returncode=2) from None
        return f"Changed the password of {user}."
