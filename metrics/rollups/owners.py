"""Which team owned each prefix when, so that past spend stays with the team that spent it."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from django.db.models import Case, Exists, F, OuterRef, Q, Value, When
from django.db.models.functions import Extract

from metrics.models import Rollup
from metrics.models.rollups import PeriodSumsQuerySet
from metrics.periods import DAY, QUARTER, ceil_time, floor_time
from registry import access
from registry.access import Actor
from registry.models import Handover

EARLIEST, LATEST = datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)


class OwnerPeriod(NamedTuple):
    """The whole quarter-hours in which a team owned a prefix. `end` is not included."""

    prefix_id: int
    team: str
    start: datetime
    end: datetime


def load_periods(**prefix_filter: object) -> list[OwnerPeriod]:
    """Return the periods of the prefixes that have changed hands, with each current owner's.

    Figures cannot split a quarter-hour, so it goes to whoever owned the prefix at its first call.
    """
    earlier_calls = Rollup.objects.filter(
        prefix=OuterRef("prefix"),
        daily=False,
        start__gt=OuterRef("created_at") - timedelta(seconds=QUARTER),
        start__lte=OuterRef("created_at"),
        first_at__lt=OuterRef("seconds"),
    )
    handovers = (
        Handover.objects.filter(**prefix_filter)
        .annotate(seconds=Extract("created_at", "epoch", tzinfo=UTC), busy=Exists(earlier_calls))
        .order_by("prefix_id", "pk")
        .values_list(
            "prefix_id", "from_team__name", "prefix__owner__name", "created_at", "busy", named=True
        )
    )
    found = []
    for prefix, own in groupby(handovers, attrgetter("prefix_id")):
        start = EARLIEST
        for each in own:
            end = max(start, (ceil_time if each.busy else floor_time)(each.created_at))
            found.append(OwnerPeriod(prefix, each.from_team__name, start, end))
            start = end
        found.append(OwnerPeriod(prefix, each.prefix__owner__name, start, LATEST))
    return [period for period in found if period.start < period.end]


def load_lost_periods(actor: Actor) -> list[OwnerPeriod]:
    """Return the periods in which the actor's teams owned a prefix that they cannot read now."""
    prefixes = access.list_former_prefixes(actor).exclude(pk__in=access.list_prefixes(actor))
    if not (periods := load_periods(prefix__in=prefixes)):
        return []
    teams = set(actor.account.teams.values_list("name", flat=True))
    return [period for period in periods if period.team in teams]


def match_periods(periods: Iterable[OwnerPeriod]) -> Q:
    """Match the rollups or misses that lie wholly within these periods."""
    prefixes = defaultdict(list)
    for period in periods:
        prefixes[period.start, period.end].append(period.prefix_id)
    matches = (
        Q(prefix__in=ids, start__gte=start, start__lt=end)
        & Q(Q(daily=False) | Q(start__lt=floor_time(end, DAY)))
        for (start, end), ids in prefixes.items()
    )
    return Q(Q(pk__in=[]), *matches, _connector=Q.OR)


def name_owning_team() -> Case:
    """Return an expression for the team that owned a row's prefix at the row's time."""
    by_team = defaultdict(list)
    for period in load_periods():
        if period.end < LATEST:
            by_team[period.team].append(period)
    past = (When(match_periods(own), then=Value(team)) for team, own in by_team.items())
    return Case(*past, default=F("prefix__owner__name"))


def filter_between(rows: PeriodSumsQuerySet, start: datetime, end: datetime) -> PeriodSumsQuerySet:
    """Like `between`, but read the day of a handover by quarter-hour, so each row has one owner."""
    first, last = ceil_time(start, DAY), floor_time(end, DAY)
    handovers = Handover.objects.filter(created_at__gte=first, created_at__lt=last)
    prefixes = defaultdict(list)
    for prefix, moment in handovers.values_list("prefix", "created_at"):
        prefixes[floor_time(moment, DAY)].append(prefix)
    if not prefixes:
        return rows.between(start, end)
    days = (
        Q(prefix__in=ids, start__gte=day, start__lt=day + timedelta(days=1))
        for day, ids in prefixes.items()
    )
    shared = Q(*days, _connector=Q.OR)
    return rows.between(start, end).exclude(shared) | rows.filter(shared, daily=False)
