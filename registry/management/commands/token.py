from datetime import timedelta
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser
from django.db import transaction

from prefixledger.errors import BadInput
from registry import clock, validation
from registry.access import SYSTEM
from registry.accounts import tokens, users
from registry.errors import Conflict, Refusal
from registry.models import Token, User


class Command(BaseCommand):
    help = "Print a new token, creating the account if need be."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--role", required=True, choices=User.Role.values)
        parser.add_argument(
            "--prefix", action="append", help="Repeatable. By default, all of them."
        )
        parser.add_argument(
            "--environment", action="append", help="Repeatable. An agent's default is production."
        )
        parser.add_argument("--days", type=int, help="Expire after this many days.")

    def handle(self, name: str, role: str, days: int | None, **options: Any) -> str:
        if days is not None and not 1 <= days <= 36_500:
            raise CommandError("--days must be from 1 to 36500.", returncode=2)
        try:
            with transaction.atomic():
                return tokens.issue_token(
                    actor=SYSTEM,
                    user=_get_or_create_user(name, role),
                    prefixes=options["prefix"] or [Token.EVERY],
                    environments=options["environment"] or [],
                    expires_at=clock.now() + timedelta(days) if days else None,
                )[1]
        except (BadInput, Refusal) as error:
            raise CommandError(error, returncode=2 if isinstance(error, BadInput) else 1) from None


def _get_or_create_user(name: str, role: str) -> User:
    validation.check_text(name, "name")
    user = User.objects.filter(username__iexact=name).first()
    if not user:
        return users.create_user(actor=SYSTEM, username=name, role=role)
    if user.role != role:
        raise Conflict(f"{user} has the role {user.role}, not {role}. Choose another name.")
    return user
