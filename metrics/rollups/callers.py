"""How far callers have followed a release, a rollback or a rollout."""

from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import F, Max, Q, QuerySet, Sum

from metrics.models import Rollup
from metrics.rollups import figures
from registry import clock
from registry.access import Actor
from registry.models import Environment, Prefix, Release, Rollout, Version

IN_FLIGHT_GRACE = timedelta(minutes=1)
"""Calls this soon after a release were already under way."""
QUIET_PERIOD = timedelta(minutes=15)
"""A rollback counts as effective once its withdrawn version has had no call for this long."""


class Straggler(NamedTuple):
    environment: Environment
    version: Version
    caller: str | None
    requests: int
    """All of this caller's calls of the version in the range."""
    last_call_at: datetime
    withdrawn: bool


def find_stragglers(
    prefixes: QuerySet[Prefix], start: datetime | None = None, end: datetime | None = None
) -> list[Straggler]:
    """Return who used a version after it was replaced, latest first. The default is one day."""
    end = end or clock.now()
    calls = Rollup.objects.between(start or end - timedelta(days=1), end)
    uses: list[Any] = list(
        calls.filter(prefix__in=prefixes, release__isnull=False)
        .values("version", "caller", env=F("release__environment"))
        .annotate(count=Sum("requests"), last=Max("last_at"))
    )
    ended = _find_replacements({use["env"] for use in uses}, end)
    late = [
        use | {"last_call_at": at, "withdrawn": ending.withdraws_id == use["version"]}
        for use in uses
        if (ending := ended.get((use["env"], use["version"])))
        and (at := datetime.fromtimestamp(use["last"], UTC)) > ending.created_at + IN_FLIGHT_GRACE
    ]
    environments = Environment.objects.select_related("prefix").in_bulk(
        {use["env"] for use in late}
    )
    without_text = Version.objects.select_related("prefix").defer("stored")
    versions = without_text.in_bulk({use["version"] for use in late})
    found = [
        Straggler(
            environment=environments[use["env"]],
            version=versions[use["version"]],
            caller=use["caller"] or None,
            requests=use["count"],
            last_call_at=use["last_call_at"],
            withdrawn=use["withdrawn"],
        )
        for use in late
    ]
    return sorted(found, key=lambda straggler: straggler.last_call_at, reverse=True)


def find_withdrawn_callers(prefixes: QuerySet[Prefix]) -> list[Straggler]:
    """Return the callers that still use a version that a rollback withdrew."""
    recent = find_stragglers(prefixes, clock.now() - QUIET_PERIOD)
    return [straggler for straggler in recent if straggler.withdrawn]


def _find_replacements(environments: set[int], by: datetime) -> dict[tuple[int, int], Any]:
    """Map each environment and version to the release that stopped serving it."""
    releases = Release.objects.filter(environment__in=environments, created_at__lte=by)
    ends: dict[tuple[int, int], Any] = {}
    serving: dict[int, set[int]] = {}
    fields = ("environment_id", "version_id", "kind", "withdraws_id", "created_at")
    for release in releases.values_list(*fields, named=True).order_by("id"):
        environment_id, version = release.environment_id, release.version_id
        served = serving.setdefault(environment_id, set())
        if release.kind != Release.Kind.CANARY:
            ends |= {(environment_id, old): release for old in served}
            served.clear()
        served.add(version)
        ends.pop((environment_id, version), None)
    return ends


def measure_rollout_share(actor: Actor, rollout: Rollout) -> dict[str, float | None]:
    """Return the share of the last hour's calls that used a rollout's fragment version."""
    prefixes, now = rollout.changes.values("environment__prefix"), clock.now()
    calls = figures.filter_visible(Rollup, actor).quarters(now - timedelta(hours=1), now)
    calls = calls.filter(prefix__in=prefixes, environment=rollout.environment)
    updated = Q(version__in=rollout.fragment_version.included_in.all())
    sums = calls.aggregate(
        carrying=Sum("requests", filter=updated, default=0), calls=Sum("requests", default=0)
    )
    return sums | {"share": figures.divide(sums["carrying"], sums["calls"])}
