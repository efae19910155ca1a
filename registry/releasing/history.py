"""What an environment has served and withdrawn, read from its releases alone."""

from typing import NamedTuple

from django.db.models import Exists, OuterRef, QuerySet

from registry.models import Environment, Prefix, Release, Version


class Withdrawal(NamedTuple):
    replacement: str
    let_finish: bool


def list_releases(prefix: Prefix) -> QuerySet[Release]:
    """List the releases, newest first, without loading their documents."""
    rows = prefix.releases.select_related("environment", "version", "withdraws")
    return rows.defer("version__stored", "withdraws__stored")


def _list_rollbacks(environment: Environment) -> QuerySet[Release]:
    """List the rollbacks, newest first, whose withdrawn version has not been released again."""
    since = environment.releases.filter(version=OuterRef("withdraws"), pk__gt=OuterRef("pk"))
    return environment.releases.filter(~Exists(since), withdraws__isnull=False)


def find_withdrawals(environment: Environment) -> dict[str, Withdrawal]:
    """Map the id of each withdrawn version, newest first, to how it was withdrawn."""
    found: dict[str, Withdrawal] = {}
    columns = ("withdraws__digest", "version__digest", "let_finish")
    for withdrawn, replacement, let_finish in _list_rollbacks(environment).values_list(*columns):
        # If the replacement was withdrawn too, that happened later, so it is already in `found`.
        later = found.get(replacement)
        found[withdrawn] = Withdrawal(later.replacement if later else replacement, let_finish)
    return found


def list_rollback_targets(environment: Environment) -> list[Version]:
    """List the versions that were fully served here and are not withdrawn, latest first."""
    served = environment.releases.filter(canary=None).exclude(
        version__in=_list_rollbacks(environment).values("withdraws")
    )
    order = dict.fromkeys(served.values_list("version", flat=True))
    if environment.live and not environment.canary:
        order.pop(environment.live.version_id, None)
    versions = environment.prefix.versions.defer("stored").in_bulk(order)
    return [versions[pk] for pk in order]
