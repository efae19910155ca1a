"""What an environment has served and withdrawn, read from its releases alone."""

from django.db.models import Exists, OuterRef, QuerySet

from registry.models import Environment, Prefix, Release, Version


def list_releases(prefix: Prefix) -> QuerySet[Release]:
    """Newest first, without their documents."""
    rows = prefix.releases.select_related("environment", "version", "withdraws")
    return rows.defer("version__stored", "withdraws__stored")


def list_withdrawals(environment: Environment) -> QuerySet[Release]:
    """The rollbacks, newest first, whose withdrawn version has not come back since."""
    since = environment.releases.filter(version=OuterRef("withdraws"), pk__gt=OuterRef("pk"))
    return environment.releases.filter(~Exists(since), withdraws__isnull=False)


def find_replacements(environment: Environment) -> dict[str, str]:
    """Each withdrawn version's id, newest first, with that of the one that stands in for it."""
    found: dict[str, str] = {}
    rows = list_withdrawals(environment).values_list("withdraws__digest", "version__digest")
    for withdrawn, replacement in rows:
        # A replacement can only have been withdrawn later, so its own is already known.
        found[withdrawn] = found.get(replacement, replacement)
    return found


def find_finishing_versions(environment: Environment) -> frozenset[str]:
    """The ids of the withdrawn versions on which running conversations may finish."""
    rows = list_withdrawals(environment).filter(let_finish=True)
    return frozenset(rows.values_list("withdraws__digest", flat=True))


def list_rollback_targets(environment: Environment) -> list[Version]:
    """The versions that were fully served here and are not withdrawn, last served first."""
    served = environment.releases.filter(canary=None).exclude(
        version__in=list_withdrawals(environment).values("withdraws")
    )
    order = dict.fromkeys(served.values_list("version", flat=True))
    if environment.live and not environment.canary:
        order.pop(environment.live.version_id, None)
    versions = environment.prefix.versions.defer("stored").in_bulk(order)
    return [versions[pk] for pk in order]
