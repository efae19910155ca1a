"""Five weeks of simulated history, made through the same gate and ingest as real history."""

from registry.models import User

SIMULATOR = "(simulator)"
"""The account that reports the simulated usage. No real account can have this name."""


def is_demo() -> bool:
    return User.objects.filter(username=SIMULATOR).exists()
