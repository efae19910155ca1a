"""The queue of periods whose figures are out of date."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import groupby

from django.db.models import F, IntegerField, Q, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from metrics.events import bulk
from metrics.events.calls import UNATTRIBUTED, Periods
from metrics.models import Batch, Event, PendingRebuild, ReleaseCursor, Rollup
from metrics.periods import QUARTERS_A_DAY, floor_time, quarter_of
from registry.models import Release

PeriodSets = defaultdict[int, set[int]]


def group_periods(pairs: Iterable[tuple[int, int]]) -> PeriodSets:
    """Group pairs of a prefix id and a quarter-hour by prefix."""
    periods: PeriodSets = defaultdict(set)
    for prefix, quarter in pairs:
        periods[prefix].add(quarter)
    return periods


def list_periods(rollups: QuerySet[Rollup]) -> PeriodSets:
    rows = rollups.filter(daily=False).values_list("prefix", "start").distinct()
    pairs = ((prefix or UNATTRIBUTED, quarter_of(start.timestamp())) for prefix, start in rows)
    return group_periods(pairs)


def queue_rollups(rollups: QuerySet[Rollup]) -> None:
    queue_periods(list_periods(rollups))


def queue_prefixes(prefix_ids: Collection[int]) -> None:
    """Queue every period in which these prefixes have events or rollups."""
    key = Coalesce("prefix", UNATTRIBUTED, output_field=IntegerField())
    periods = list_periods(Rollup.objects.alias(key=key).filter(key__in=prefix_ids))
    events = Event.objects.filter(prefix_id__in=prefix_ids)
    for prefix, quarter in events.values_list("prefix_id", "quarter").distinct():
        periods[prefix].add(quarter)
    queue_periods(periods)


def queue_periods(periods: Periods, batch: Batch | None = None) -> None:
    """Queue periods with one row per week, so that a long history is rebuilt in short steps."""
    batch_id, now = batch and batch.pk, timezone.now()
    rows = (
        (prefix, list(week), batch_id, now)
        for prefix, quarters in periods.items()
        for _, week in groupby(sorted(quarters), lambda quarter: quarter // (7 * QUARTERS_A_DAY))
    )
    columns = ("prefix_id", "quarters", "batch_id", "due_at")
    bulk.copy_rows(PendingRebuild._meta.db_table, columns, rows)


def queue_new_releases() -> None:
    """Queue the periods after each new release, and those that used its version before it."""
    unseen = Q(prefix__releasecursor=None) | Q(id__gt=F("prefix__releasecursor__release_id"))
    releases = Release.objects.filter(unseen).order_by("prefix", "id")
    for prefix, group in groupby(releases, lambda release: release.prefix_id):
        new = list(group)
        later = Q(start__gte=floor_time(min(release.created_at for release in new)))
        early = Q(release=None) | Q(start__lt=F("release__created_at"))
        claimed = later | Q(early, version__in={release.version_id for release in new})
        queue_rollups(Rollup.objects.filter(claimed, prefix=prefix))
        ReleaseCursor.objects.update_or_create(
            prefix_id=prefix, defaults={"release_id": new[-1].id}
        )
