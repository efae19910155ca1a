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
    """Who used a version after it was replaced, latest first; by default in the last day."""
    end = end or clock.now()
    calls = Rollup.objects.between(start or end - timedelta(days=1), end)
    uses: list[Any] = list(
        calls.filter(prefix__in=prefixes, release__isnull=False)
        .values("version", "caller", place=F("release__environment"))
        .annotate(count=Sum("requests"), last=Max("last_at"))
    )
    ended = _find_replacements({use["place"] for use in uses}, end)
    late = [
        use | {"last_call_at": at, "withdrawn": ending.withdraws_id == use["version"]}
        for use in uses
        if (ending := ended.get((use["place"], use["version"])))
        and (at := datetime.fromtimestamp(use["last"], UTC)) > ending.created_at + IN_FLIGHT_GRACE
    ]
    places = Environment.objects.select_related("prefix").in_bulk({use["place"] for use in late})
    light = Version.objects.select_related("prefix").defer("stored")
    versions = light.in_bulk({use["version"] for use in late})
    found = [
        Straggler(
            environment=places[use["place"]],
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
    """The callers that keep a rollback from being effective."""
    return [
        each for each in find_stragglers(prefixes, clock.now() - QUIET_PERIOD) if each.withdrawn
    ]


def _find_replacements(environments: set[int], by: datetime) -> dict[tuple[int, int], Any]:
    """By environment and version, the release that stopped serving it."""
    releases = Release.objects.filter(environment__in=environments, created_at__lte=by)
    ends: dict[tuple[int, int], Any] = {}
    serving: dict[int, set[int]] = {}
    fields = ("environment_id", "version_id", "kind", "withdraws_id", "created_at")
    for release in releases.values_list(*fields, named=True).order_by("id"):
        place, version = release.environment_id, release.version_id
        served = serving.setdefault(place, set())
        if release.kind != Release.Kind.CANARY:
            ends |= {(place, old): release for old in served}
            served.clear()
        served.add(version)
        ends.pop((place, version), None)
    return ends


def measure_rollout_share(actor: Actor, rollout: Rollout) -> dict[str, float | None]:
    """Of the last hour's calls to a rollout's prefixes, the share with its fragment version."""
    prefixes = rollout.changes.values("environment__prefix")
    calls = figures.filter_visible(Rollup, actor).quarters(
        clock.now() - timedelta(hours=1), clock.now()
    )
    calls = calls.filter(prefix__in=prefixes, environment=rollout.environment)
    updated = Q(version__in=rollout.fragment_version.included_in.all())
    sums = calls.aggregate(
        carrying=Sum("requests", filter=updated, default=0), calls=Sum("requests", default=0)
    )
    return sums | {"share": figures.divide(sums["carrying"], sums["calls"])}
