"""Sending each week's report once, keeping it, and revising it when its figures change."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from hashlib import sha256

import msgspec
from django.db import connection, transaction
from django.db.models import BigIntegerField, F, Min, QuerySet, Sum
from django.db.models.functions import Cast

from metrics.forecasts.advice import get_advice
from metrics.locks import AdvisoryLock
from metrics.models import Batch, Miss, ReportRevision, Rollup
from metrics.receiving import sources
from metrics.reports import formats, weekly
from metrics.reports.schema import Mover, Report
from metrics.reports.scope import ReportScope
from metrics.reports.weeks import Week
from registry import access, clock
from registry.errors import NotFound
from registry.models import Destination, Team, User
from registry.notifications import outbox

EVENT = "report.weekly"
GRACE = timedelta(hours=1)
"""How long a finished week waits for its last events."""

_TOKENS = ("input_tokens", "read_tokens", "reusable_tokens", "output_tokens")
_MONEY = ("cost_usd", "avoidable_usd")
_SUMMED = [Sum(name) for name in ("requests", "completed_tasks", *_TOKENS, *_MONEY)]
# These move when a later release claims calls, which leaves every other sum as it was.
_CLAIMED = {
    f"by_{name}": Sum(Cast(name, BigIntegerField()) * F("requests"))
    for name in ("version", "release")
}
SumsByPrefix = dict[int | None, list[tuple]]


class _StoredMovers(msgspec.Struct):
    movers: list[Mover]


def get_report(scope: ReportScope, week: Week, revision: int | None = None) -> Report:
    """The report from the figures as they are now, or else a revision that was kept."""
    if revision:
        if not (edition := list_revisions(scope, week).filter(revision=revision).first()):
            raise NotFound(
                f"There is no revision {revision} of {week}, or you have no access to it."
            )
        return msgspec.json.decode(edition.content, type=Report)
    advised = get_advice(scope.readable, week.start, week.end)
    with _read_snapshot():
        latest = list_revisions(scope, week).defer("content").last()
        if not latest or not _is_current(latest, scope, _sum_figures(week)):
            return weekly.build_report(scope, week, advised)
        # The split takes most of a report's time, and the same figures would give the same one.
        moved = msgspec.json.decode(latest.content, type=_StoredMovers).movers
        built = weekly.build_report(scope, week, advised, moved)
    return msgspec.structs.replace(built, revision=latest.revision)


def _is_current(edition: ReportRevision, scope: ReportScope, sums: SumsByPrefix) -> bool:
    """Whether it has the figures that this scope has now."""
    changed_hands = sums.keys() & (scope.prefixes.keys() ^ edition.prefix_ids)
    return edition.fingerprint == _hash_figures(edition, sums) and not changed_hands


def list_revisions(scope: ReportScope, week: Week) -> QuerySet[ReportRevision]:
    """Oldest first. An edition is for those who may read every prefix in it."""
    rows = ReportRevision.objects.filter(monday=week.monday, team=scope.team, prefix=scope.prefix)
    if scope.actor.is_admin:
        return rows
    readable = list(access.list_prefixes(scope.actor).values_list("pk", flat=True))
    return rows.exclude(team=None, prefix=None).filter(prefix_ids__contained_by=readable)


def send_due_reports() -> None:
    # Figures that are catching up after downtime would make a wrong report, or many revisions.
    if sources.measure_lag() > GRACE / 6:
        return
    last = Week.holding(clock.now() - GRACE).plus(-1)
    installed = Batch.objects.aggregate(at=Min("received_at"))["at"] or clock.now()
    week = min(last, Week.holding(installed))
    sent = {
        Week(monday)
        for monday in ReportRevision.objects.values_list("monday", flat=True).distinct()
    }
    while week <= last:
        if week not in sent:
            send_week(week)
        week = week.plus(1)
    for week in sent:
        revise_week(week)


def send_week(week: Week) -> None:
    """The editions and their messages commit together, so a week goes out once or not yet."""
    if not _sum_figures(week):
        return
    advised = get_advice(ReportScope().readable, week.start, week.end, wait=True)
    with _read_snapshot():
        if (
            not AdvisoryLock.REPORTS.take()
            or ReportRevision.objects.filter(monday=week.monday).exists()
        ):
            return
        sums = _sum_figures(week)
        for scope, recipients in _list_audiences():
            if scope.is_everything or sums.keys() & scope.prefixes.keys():
                made = _save_revision(
                    scope, week, weekly.build_report(scope, week, advised), 1, sums
                )
                _deliver_report(scope, made, recipients)


def revise_week(week: Week) -> None:
    if not any(_find_stale(week, _sum_figures(week))):
        return
    advised = get_advice(ReportScope().readable, week.start, week.end, wait=True)
    with _read_snapshot():
        if AdvisoryLock.REPORTS.take():
            sums = _sum_figures(week)
            for scope, revision in _find_stale(week, sums):
                _save_revision(
                    scope, week, weekly.build_report(scope, week, advised), revision + 1, sums
                )


def _find_stale(week: Week, sums: SumsByPrefix) -> Iterator[tuple[ReportScope, int]]:
    """Each scope whose latest revision no longer has the right figures, with that revision."""
    editions = ReportRevision.objects.filter(monday=week.monday).select_related("team", "prefix")
    latest = {(each.team, each.prefix): each for each in editions.defer("content")}
    for (team, prefix), edition in latest.items():
        # By the prefixes that it had, so that handing one to another team rewrites no history.
        if _hash_figures(edition, sums) != edition.fingerprint:
            yield ReportScope(team=team, prefix=prefix), edition.revision


def _list_audiences() -> Iterator[tuple[ReportScope, list[Destination | str]]]:
    """Admins get everything, and a team's members what it owns. A destination may name a prefix."""
    listening = defaultdict(list)
    for destination in outbox.list_subscribers(EVENT).select_related("prefix"):
        listening[destination.prefix].append(destination)
    people = access.list_people().exclude(email="").values_list("email", flat=True)
    yield ReportScope(), [*listening.pop(None, ()), *set(people.filter(role=User.Role.ADMIN))]
    for team in Team.objects.filter(prefix__isnull=False).distinct():
        yield ReportScope(team=team), list(set(people.filter(teams=team, role=User.Role.MEMBER)))
    for prefix, destinations in listening.items():
        yield ReportScope(prefix=prefix), [*destinations]


def _save_revision(
    scope: ReportScope, week: Week, report: Report, revision: int, sums: SumsByPrefix
) -> Report:
    report = msgspec.structs.replace(report, revision=revision)
    edition = ReportRevision(
        monday=week.monday,
        team=scope.team,
        prefix=scope.prefix,
        revision=revision,
        prefix_ids=list(scope.prefixes),
        content=report.dumps(),
    )
    edition.fingerprint = _hash_figures(edition, sums)
    edition.save()
    return report


def _deliver_report(scope: ReportScope, made: Report, recipients: list[Destination | str]) -> None:
    text, html = formats.render_markdown(made), formats.render_html(made)
    summary = ("week", "team", "prefix", "revision", "url", "headline", "hit_rate", "cost_usd")
    data = {name: value for name, value in json.loads(made.dumps()).items() if name in summary}
    for to in recipients:
        by_mail = isinstance(to, str) or to.channel == Destination.Channel.EMAIL
        outbox.queue_message(
            to,
            event=EVENT,
            prefix=scope.prefix,
            subject=made.title,
            # A chat shows no tables.
            text=text if by_mail else f"{made.headline}\n\n{made.url}",
            html=html if by_mail else "",
            data=data,
        )


def _sum_figures(week: Week) -> SumsByPrefix:
    """By prefix, the figures whose change would change the report: this week's and the last's."""
    sums = defaultdict(list)
    for each in (week.plus(-1), week):
        rows = Rollup.objects.between(each.start, each.end).values_list("prefix")
        # A late call from before a week can change why its tokens were missed, and nothing else.
        misses = Miss.objects.between(each.start, each.end).values_list("prefix", "cause")
        causes = misses.annotate(Sum("tokens")).order_by("cause")
        for prefix, *figures in (*rows.annotate(*_SUMMED, **_CLAIMED), *causes):
            sums[prefix].append((str(each), *figures))
    return sums


def _hash_figures(edition: ReportRevision, sums: SumsByPrefix) -> str:
    scoped = edition.team or edition.prefix
    wanted = sums.keys() & edition.prefix_ids if scoped else sums.keys()
    figures = [(prefix, sums[prefix]) for prefix in sorted(wanted, key=lambda pk: pk or 0)]
    return sha256(msgspec.json.encode(figures)).hexdigest()


@contextmanager
def _read_snapshot() -> Iterator[None]:
    """A report takes many queries, and adds up only if no rebuild lands between them.

    Advice is worked out before it, since storing that from a snapshot could fail to serialize.
    """
    outermost = not connection.in_atomic_block
    with transaction.atomic(), connection.cursor() as cursor:
        if outermost:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        yield
