"""Sending each week's report once, keeping it, and revising it when its figures change."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, time, timedelta
from hashlib import sha256

import msgspec
from django.db import connection, transaction
from django.db.models import BigIntegerField, Exists, F, OuterRef, QuerySet, Sum
from django.db.models.functions import Cast

from metrics.forecasts.advice import Advice, get_advice
from metrics.locks import AdvisoryLock
from metrics.models import Batch, Miss, PendingReport, ReportRevision, Rollup, RollupChange
from metrics.receiving import sources
from metrics.reports import formats, weekly
from metrics.reports.schema import Mover, Report
from metrics.reports.scope import ReportScope, list_teams
from metrics.reports.weeks import Week
from registry import access, clock
from registry.errors import NotFound
from registry.models import Destination, Prefix, User
from registry.notifications import outbox

EVENT = "report.weekly"
GRACE = timedelta(hours=1)
"""How long a finished week waits for its last events."""

_TOKENS = ("input_tokens", "read_tokens", "reusable_tokens", "output_tokens")
_MONEY = ("cost_usd", "avoidable_usd")
_CALLS = ("requests", "unpriced_requests", "unreported_requests", "completed_tasks")
_SUMMED = [Sum(name) for name in (*_CALLS, *_TOKENS, *_MONEY)]
# These change when a later release takes over calls, even though every other sum stays the same.
_CLAIMED = {
    f"by_{name}": Sum(Cast(name, BigIntegerField()) * F("requests"))
    for name in ("version", "release")
}
SumsByPrefix = dict[int | None, list[tuple]]
Recipients = list[Destination | str]


class _StoredMovers(msgspec.Struct):
    movers: list[Mover]


def get_report(scope: ReportScope, week: Week, revision: int | None = None) -> Report:
    """Build the report from the current figures, or return a stored revision."""
    if revision:
        if not (stored := list_revisions(scope, week).filter(revision=revision).first()):
            raise NotFound(
                f"There is no revision {revision} of {week}, or you have no access to it."
            )
        return msgspec.json.decode(stored.content, type=Report)
    advice = get_advice(scope.list_prefixes(), week.start, week.end)
    with _read_snapshot():
        latest = list_revisions(scope, week).defer("content").last()
        if not latest or not _is_current(latest, scope, _sum_figures(week)):
            return weekly.build_report(scope, week, advice)
        # Finding the movers takes most of the time, and the same figures give the same movers.
        movers = msgspec.json.decode(latest.content, type=_StoredMovers).movers
        built = weekly.build_report(scope, week, advice, movers)
    return msgspec.structs.replace(built, revision=latest.revision)


def _is_current(stored: ReportRevision, scope: ReportScope, sums: SumsByPrefix) -> bool:
    """Return whether a stored revision has the figures that this scope has now."""
    reassigned = sums.keys() & (scope.find_prefixes(Week(stored.monday)).keys() ^ stored.prefix_ids)
    return stored.fingerprint == _hash_figures(stored, sums) and not reassigned


def list_revisions(scope: ReportScope, week: Week) -> QuerySet[ReportRevision]:
    """Return the stored revisions, oldest first. A reader must see every prefix in one."""
    rows = ReportRevision.objects.filter(monday=week.monday, team=scope.team, prefix=scope.prefix)
    if scope.actor.is_admin:
        return rows
    readable = list(access.list_prefixes(scope.actor).values_list("pk", flat=True))
    # A team keeps its own reports after it has handed a prefix over.
    readable += [period.prefix_id for period in scope.find_periods(week)]
    return rows.exclude(team=None, prefix=None).filter(prefix_ids__contained_by=readable)


def send_due_reports() -> None:
    """Send or revise the reports of the finished weeks whose figures have changed."""
    _queue_changed_weeks()
    # Figures that are catching up after downtime would make a wrong report, or many revisions.
    # A batch that was set aside may never be stored, so no report waits for it.
    if sources.measure_lag(with_set_aside=False) > GRACE / 6:
        return
    last = Week.containing(clock.now() - GRACE).plus(-1)
    sent = Exists(ReportRevision.objects.filter(monday=OuterRef("monday")))
    due = PendingReport.objects.filter(monday__lte=last.monday).annotate(sent=sent)
    for pending in due.order_by("sent", "monday"):
        week = Week(pending.monday)
        if pending.sent:
            revise_week(week)
        elif week == last or Batch.objects.filter(received_at__lt=week.end).exists():
            send_week(week)  # Older weeks from before the installation are a backfill.
        pending.delete()


@transaction.atomic
def _queue_changed_weeks() -> None:
    """Queue the weeks that each changed day overlaps, and the next, whose report compares them."""
    with connection.cursor() as cursor:
        cursor.execute(
            f"WITH taken AS (DELETE FROM {RollupChange._meta.db_table} RETURNING day)"
            " SELECT DISTINCT day FROM taken"
        )
        days = [day for (day,) in cursor]
    ends = (datetime.combine(day, end, UTC) for day in days for end in (time.min, time.max))
    mondays = {Week.containing(end).plus(ahead).monday for end in ends for ahead in (0, 1)}
    pending = [PendingReport(monday=monday) for monday in mondays]
    PendingReport.objects.bulk_create(pending, ignore_conflicts=True)


def send_week(week: Week) -> None:
    """Store a week's reports and queue their messages in one transaction, so they go out once."""
    if not _sum_figures(week):
        return
    advice = get_advice(Prefix.objects.all(), week.start, week.end, wait=True)
    with _read_snapshot():
        sent = ReportRevision.objects.filter(monday=week.monday)
        if not AdvisoryLock.REPORTS.try_acquire() or sent.exists():
            return
        sums = _sum_figures(week)
        for scope, recipients in _list_audiences():
            if scope.is_everything or sums.keys() & scope.find_prefixes(week).keys():
                _deliver_report(scope, _save_revision(scope, week, advice, 1, sums), recipients)


def revise_week(week: Week) -> None:
    if not any(_find_stale(week, _sum_figures(week))):
        return
    advice = get_advice(Prefix.objects.all(), week.start, week.end, wait=True)
    with _read_snapshot():
        if AdvisoryLock.REPORTS.try_acquire():
            sums = _sum_figures(week)
            for scope, revision in _find_stale(week, sums):
                _save_revision(scope, week, advice, revision + 1, sums)


def _find_stale(week: Week, sums: SumsByPrefix) -> Iterator[tuple[ReportScope, int]]:
    """Yield each scope whose latest revision is out of date, with that revision's number."""
    revisions = ReportRevision.objects.filter(monday=week.monday).select_related("team", "prefix")
    latest = {(each.team, each.prefix): each for each in revisions.defer("content")}
    for (team, prefix), stored in latest.items():
        if _hash_figures(stored, sums) != stored.fingerprint:
            yield ReportScope(team=team, prefix=prefix), stored.revision


def _list_audiences() -> Iterator[tuple[ReportScope, Recipients]]:
    """Yield who gets each report: admins, each team's members, and subscribed destinations."""
    by_prefix = defaultdict(list)
    for destination in outbox.list_subscribers(EVENT).select_related("prefix"):
        by_prefix[destination.prefix].append(destination)
    people = access.list_people().exclude(email="").values_list("email", flat=True)
    yield ReportScope(), [*by_prefix.pop(None, ()), *set(people.filter(role=User.Role.ADMIN))]
    for team in list_teams(access.SYSTEM):
        yield ReportScope(team=team), list(set(people.filter(teams=team, role=User.Role.MEMBER)))
    for prefix, destinations in by_prefix.items():
        yield ReportScope(prefix=prefix), [*destinations]


def _save_revision(
    scope: ReportScope, week: Week, advice: list[Advice], revision: int, sums: SumsByPrefix
) -> Report:
    report = msgspec.structs.replace(weekly.build_report(scope, week, advice), revision=revision)
    stored = ReportRevision(
        monday=week.monday,
        team=scope.team,
        prefix=scope.prefix,
        revision=revision,
        prefix_ids=list(scope.find_prefixes(week)),
        content=report.dumps(),
    )
    stored.fingerprint = _hash_figures(stored, sums)
    stored.save()
    return report


def _deliver_report(scope: ReportScope, report: Report, recipients: Recipients) -> None:
    text, html = formats.render_markdown(report), formats.render_html(report)
    summary = ("week", "team", "prefix", "revision", "url", "headline", "hit_rate", "cost_usd")
    data = {name: value for name, value in json.loads(report.dumps()).items() if name in summary}
    for to in recipients:
        by_mail = isinstance(to, str) or to.channel == Destination.Channel.EMAIL
        outbox.queue_message(
            to,
            event=EVENT,
            prefix=scope.prefix,
            subject=report.title,
            # Chat apps cannot show tables, so they get the headline and a link.
            text=text if by_mail else f"{report.headline}\n\n{report.url}",
            html=html if by_mail else "",
            data=data,
        )


def _sum_figures(week: Week) -> SumsByPrefix:
    """Return, by prefix, the sums of this week and the last on which the report depends."""
    sums = defaultdict(list)
    for each in (week.plus(-1), week):
        rows = Rollup.objects.between(each.start, each.end).values_list("prefix")
        # A late call from before a week can change why its tokens were missed, and nothing else.
        misses = Miss.objects.between(each.start, each.end).values_list("prefix", "cause")
        causes = misses.annotate(Sum("tokens")).order_by("cause")
        for prefix, *figures in (*rows.annotate(*_SUMMED, **_CLAIMED), *causes):
            sums[prefix].append((str(each), *figures))
    return sums


def _hash_figures(stored: ReportRevision, sums: SumsByPrefix) -> str:
    scoped = stored.team or stored.prefix
    wanted = sums.keys() & stored.prefix_ids if scoped else sums.keys()
    figures = [(prefix, sums[prefix]) for prefix in sorted(wanted, key=lambda pk: pk or 0)]
    return sha256(msgspec.json.encode(figures)).hexdigest()


@contextmanager
def _read_snapshot() -> Iterator[None]:
    """Read from one snapshot, so that a rebuild between two queries cannot skew a report.

    Get the advice before entering this, because storing it here could fail to serialize.
    """
    outermost = not connection.in_atomic_block
    with transaction.atomic(), connection.cursor() as cursor:
        if outermost:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        yield
