"""Stored copies of large reports, which the admin shows at once while a worker builds the next."""

from datetime import datetime, timedelta
from hashlib import sha256
from typing import NamedTuple

import msgspec
from celery import shared_task

from metrics.models import ReportSnapshot, Rollup
from metrics.reports import revisions
from metrics.reports.schema import Report
from metrics.reports.scope import ReportScope
from metrics.reports.weeks import Week
from registry import clock, jobs
from registry.access import Actor
from registry.models import Prefix, Release, Team, User

# A report within both limits is quick to build, so it is never read from a snapshot.
MAX_LIVE_RELEASES = 200
MAX_LIVE_ROLLUPS = 5_000
REFRESH_ON_VIEW_AFTER = timedelta(minutes=1)
REFRESH_IN_SWEEP_AFTER = timedelta(minutes=15)
KEPT_FOR = timedelta(days=14)


class DatedReport(NamedTuple):
    report: Report
    as_of: datetime | None
    """When it was built, or None if that was just now."""


def get_recent_report(scope: ReportScope, week: Week, *, fresh: bool = False) -> DatedReport:
    """Return a stored copy of a large report, if there is one and `fresh` is not set."""
    if not _is_large(scope, week):
        return DatedReport(revisions.get_report(scope, week), None)
    if fresh or not (stored := _find_stored(scope, week)):
        return DatedReport(_save_snapshot(scope, week), None)
    as_of, content = stored
    if as_of < clock.now() - REFRESH_ON_VIEW_AFTER:
        ids = [row and row.pk for row in (scope.actor.user, scope.team, scope.prefix)]
        jobs.enqueue_task(refresh_snapshot, str(week), *ids)
    return DatedReport(msgspec.json.decode(content, type=Report), as_of)


@shared_task(base=jobs.SlowTask, max_running=2)
def refresh_snapshot(week: str, user: int, team: int | None, prefix: int | None) -> None:
    scope = ReportScope(
        Actor(User.objects.get(pk=user)),
        Team.objects.get(pk=team) if team else None,
        Prefix.objects.get(pk=prefix) if prefix else None,
    )
    _refresh_if_older(scope, Week.parse(week), REFRESH_ON_VIEW_AFTER)


def refresh_latest_snapshots() -> None:
    """Keep the reports on everything for this week and the last ready for their first reader."""
    ReportSnapshot.objects.filter(built_at__lt=clock.now() - KEPT_FOR).delete()
    for week in (Week.parse("last"), Week.parse("current")):
        _refresh_if_older(ReportScope(), week, REFRESH_IN_SWEEP_AFTER)


def _refresh_if_older(scope: ReportScope, week: Week, age: timedelta) -> None:
    recent = ReportSnapshot.objects.filter(built_at__gte=clock.now() - age)
    if not recent.filter(key=_make_key(scope, week)).exists() and _is_large(scope, week):
        _save_snapshot(scope, week)


def _is_large(scope: ReportScope, week: Week) -> bool:
    releases = Release.objects.filter(prefix__in=list(scope.find_prefixes(week))).order_by()
    rollups = scope.filter_week(Rollup, week.plus(-1)) | scope.filter_week(Rollup, week)
    return releases[MAX_LIVE_RELEASES:].exists() or rollups[MAX_LIVE_ROLLUPS:].exists()


def _find_stored(scope: ReportScope, week: Week) -> tuple[datetime, str] | None:
    """Return the time and content of the snapshot, or of the latest revision if that is newer."""
    kept = revisions.list_revisions(scope, week)
    if not scope.is_everything:
        ids = list(scope.find_prefixes(week))
        kept = kept.filter(prefix_ids__contains=ids, prefix_ids__contained_by=ids)
    snapshots = ReportSnapshot.objects.filter(key=_make_key(scope, week))
    if snapshot := snapshots.values_list("built_at", "content").first():
        kept = kept.filter(created_at__gt=snapshot[0])
    return kept.values_list("created_at", "content").last() or snapshot


def _save_snapshot(scope: ReportScope, week: Week) -> Report:
    started = clock.now()
    report = revisions.get_report(scope, week)
    ReportSnapshot.objects.bulk_create(
        [ReportSnapshot(key=_make_key(scope, week), built_at=started, content=report.dumps())],
        update_conflicts=True,
        unique_fields=["key"],
        update_fields=["built_at", "content"],
    )
    return report


def _make_key(scope: ReportScope, week: Week) -> str:
    """Readers share a snapshot only if it covers exactly the traffic that each may see now."""
    covered: object = "everything"
    if not scope.is_everything:
        today = sorted(scope.list_prefixes().values_list("pk", flat=True))
        covered = today, sorted(scope.find_prefixes(week)), scope.find_periods(week)
    return sha256(msgspec.json.encode([week.start, scope.query, covered])).hexdigest()
