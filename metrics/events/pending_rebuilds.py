"""The queue of periods whose figures are out of date."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from datetime import UTC, timedelta
from itertools import groupby, takewhile
from time import monotonic, time
from uuid import UUID

from django.db.models import F, IntegerField, Max, Min, Q, QuerySet
from django.db.models.functions import Coalesce, Extract
from django.utils import timezone

from metrics.events import bulk, queries
from metrics.events.calls import UNATTRIBUTED, Call, Periods
from metrics.models import Event, PendingCalls, PendingRebuild, ReleaseCursor, Rollup
from metrics.periods import QUARTERS_A_DAY, quarter_of
from registry.models import Release

PeriodSets = defaultdict[int, set[int]]
QueuedRows = dict[int, list[int]]
"""The quarter-hours of some rows of the queue, by id and oldest first."""

QUIET = timedelta(seconds=0.5)
LONGEST_WAIT = timedelta(minutes=1)
"""A prefix is rebuilt once no batch has asked for it for `QUIET`, or else after this long."""
EVENTS_PER_REBUILD = 30_000
QUARTERS_PER_REBUILD = 30 * QUARTERS_A_DAY
"""One step stops at either limit, so that the prefix's new calls need not wait long."""
REST_FACTOR = 10
MIN_REST = timedelta(seconds=2)
"""After rebuilding a busy prefix's latest calls, wait `REST_FACTOR` times as long as it took."""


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


def queue_calls(calls: Collection[Call], batch_id: UUID) -> None:
    """Queue these calls' periods, and those of the calls whose figures depend on them."""
    if calls:
        own = {(call.prefix_id, call.quarter) for call in calls}
        queue_periods(group_periods([*own, *queries.find_dependent_periods(calls)]), batch_id)


def queue_periods(periods: Periods, batch_id: UUID | None = None) -> None:
    """A batch's rebuild waits for a quiet moment, since the next batch may need the same one."""
    due_at = timezone.now() + (QUIET if batch_id else timedelta(0))
    if rows := [
        (p, sorted(quarters), batch_id, due_at) for p, quarters in periods.items() if quarters
    ]:
        columns = ("prefix_id", "quarters", "batch_id", "due_at")
        bulk.copy_rows(PendingRebuild._meta.db_table, columns, rows)


def wait_for_prefixes(prefix_ids: Collection[int], batch_id: UUID) -> None:
    """Keep a batch from being done while earlier batches' work on these prefixes is queued."""
    busy = {
        prefix
        for table in (PendingCalls, PendingRebuild)
        for prefix in table.objects.filter(
            prefix_id__in=prefix_ids, batch__isnull=False
        ).values_list("prefix_id", flat=True)
    }
    PendingRebuild.objects.bulk_create(
        PendingRebuild(prefix_id=prefix, quarters=[], batch_id=batch_id) for prefix in busy
    )


def list_prefixes(*, due_only: bool) -> list[int]:
    """Return the prefixes that have rebuilds queued, the longest waiting first."""
    now = timezone.now()
    queues = PendingRebuild.objects.values("prefix_id").annotate(
        first=Min("due_at"), last=Max("due_at")
    )
    if due_only:
        queues = queues.filter(Q(last__lte=now) | Q(first__lte=now - LONGEST_WAIT))
    return list(queues.order_by("first").values_list("prefix_id", flat=True))


def work_off(prefix: int, rebuild: Callable[[int, list[int]], set[int]]) -> None:
    """Take one step through a prefix's queue. `rebuild` returns the periods that it made stale.

    A pass goes through the queued periods by time. Rows that are queued meanwhile wait for the
    next pass, or a stream of them could keep this one from ever reaching its later periods.
    """
    rows = PendingRebuild.objects.filter(prefix_id=prefix).order_by("id")
    current, later = _split_passes(dict(rows.values_list("id", "quarters")))
    due, started = sorted(set().union(*current.values())), monotonic()
    step = queries.limit_periods(prefix, due[:QUARTERS_PER_REBUILD], EVENTS_PER_REBUILD)
    left = rebuild(prefix, step).union(due[len(step) :])
    _merge_rows(later, set().union(*later.values()).difference(step))
    if left:
        _merge_rows(current, left)
        return
    rows.filter(pk__in=current).delete()
    # An empty row holds back the next rebuild, so that a trickle of merges cannot keep one running.
    rest = timedelta(seconds=REST_FACTOR * (monotonic() - started))
    if step and step[-1] >= quarter_of(time()) - 1 and rest > MIN_REST:
        PendingRebuild.objects.create(prefix_id=prefix, quarters=[], due_at=timezone.now() + rest)


def _split_passes(queued: QueuedRows) -> tuple[QueuedRows, QueuedRows]:
    """Return the rows of the current pass, and the rest.

    A pass that is under way is a row followed by empty ones. Otherwise one begins with every row.
    """
    rows = list(queued.items())
    emptied = len(list(takewhile(lambda row: not row[1], rows[1:])))
    size = 1 + emptied if emptied else len(rows)
    return dict(rows[:size]), dict(rows[size:])


def _merge_rows(queued: QueuedRows, quarters: set[int]) -> None:
    """Put these periods in the first row. The others stay, since their batches are not done yet."""
    if queued:
        first, *others = queued
        PendingRebuild.objects.filter(pk=first).update(quarters=sorted(quarters))
        PendingRebuild.objects.filter(pk__in=[pk for pk in others if queued[pk]]).update(
            quarters=[]
        )


def list_released_prefixes() -> list[int]:
    """Return the prefixes that have a release which their figures do not yet know."""
    return list(_list_new_releases().order_by().values_list("prefix", flat=True).distinct())


def queue_new_releases(prefix_ids: Collection[int]) -> None:
    """Queue the periods with calls after each new release, or with its version before it."""
    releases = _list_new_releases().filter(prefix__in=prefix_ids).order_by("prefix", "id")
    for prefix, group in groupby(releases, lambda release: release.prefix_id):
        new = list(group)
        later = Q(last_at__gte=min(release.created_at for release in new).timestamp())
        released_at = Extract("release__created_at", "epoch", tzinfo=UTC)
        early = Q(release=None) | Q(first_at__lte=released_at)
        claimed = later | Q(early, version__in={release.version_id for release in new})
        queue_rollups(Rollup.objects.filter(claimed, prefix=prefix))
        ReleaseCursor.objects.update_or_create(
            prefix_id=prefix, defaults={"release_id": new[-1].id}
        )


def _list_new_releases() -> QuerySet[Release]:
    unseen = Q(prefix__releasecursor=None) | Q(id__gt=F("prefix__releasecursor__release_id"))
    return Release.objects.filter(unseen)
