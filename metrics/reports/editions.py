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

from metrics.forecasts.advice import advice
from metrics.ingest import sources
from metrics.locks import Lock
from metrics.models import Batch, Edition, Miss, Rollup
from metrics.reports import formats, weekly
from metrics.reports.report import Mover, Report
from metrics.reports.scope import Scope
from metrics.reports.weeks import Week
from registry import access, clock, outbox
from registry.errors import NotFound
from registry.models import Destination, Team, User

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
Sums = dict[int | None, list[tuple]]


class _Split(msgspec.Struct):
    movers: list[Mover]


def report(scope: Scope, week: Week, revision: int | None = None) -> Report:
    """The report from the figures as they are now, or else a revision that was kept."""
    if revision:
        if not (edition := kept(scope, week).filter(revision=revision).first()):
            raise NotFound(
                f"There is no revision {revision} of {week}, or you have no access to it."
            )
        return msgspec.json.decode(edition.content, type=Report)
    advised = advice(scope.readable, week.start, week.end)
    with _snapshot():
        latest = kept(scope, week).defer("content").last()
        if not latest or not _stands(latest, scope, _sums(week)):
            return weekly.build(scope, week, advised)
        # The split takes most of a report's time, and the same figures would give the same one.
        moved = msgspec.json.decode(latest.content, type=_Split).movers
        built = weekly.build(scope, week, advised, moved)
    return msgspec.structs.replace(built, revision=latest.revision)


def _stands(edition: Edition, scope: Scope, sums: Sums) -> bool:
    """Whether it has the figures that this scope has now."""
    changed_hands = sums.keys() & (scope.prefixes.keys() ^ edition.prefix_ids)
    return edition.fingerprint == _fingerprint(edition, sums) and not changed_hands


def kept(scope: Scope, week: Week) -> QuerySet[Edition]:
    """Oldest first. An edition is for those who may read every prefix in it."""
    rows = Edition.objects.filter(monday=week.monday, team=scope.team, prefix=scope.prefix)
    if scope.actor.is_admin:
        return rows
    readable = list(access.prefixes(scope.actor).values_list("pk", flat=True))
    return rows.exclude(team=None, prefix=None).filter(prefix_ids__contained_by=readable)


def sweep() -> None:
    # Figures that are catching up after downtime would make a wrong report, or many revisions.
    if sources.lag() > GRACE / 6:
        return
    last = Week.holding(clock.now() - GRACE).plus(-1)
    installed = Batch.objects.aggregate(at=Min("received_at"))["at"] or clock.now()
    week = min(last, Week.holding(installed))
    sent = {Week(monday) for monday in Edition.objects.values_list("monday", flat=True).distinct()}
    while week <= last:
        if week not in sent:
            send(week)
        week = week.plus(1)
    for week in sent:
        revise(week)


def send(week: Week) -> None:
    """The editions and their messages commit together, so a week goes out once or not yet."""
    if not _sums(week):
        return
    advised = advice(Scope().readable, week.start, week.end, wait=True)
    with _snapshot():
        if not Lock.REPORTS.take() or Edition.objects.filter(monday=week.monday).exists():
            return
        sums = _sums(week)
        for scope, recipients in _audiences():
            if scope.is_everything or sums.keys() & scope.prefixes.keys():
                made = _keep(scope, week, weekly.build(scope, week, advised), 1, sums)
                _deliver(scope, made, recipients)


def revise(week: Week) -> None:
    if not any(_stale(week, _sums(week))):
        return
    advised = advice(Scope().readable, week.start, week.end, wait=True)
    with _snapshot():
        if Lock.REPORTS.take():
            sums = _sums(week)
            for scope, revision in _stale(week, sums):
                _keep(scope, week, weekly.build(scope, week, advised), revision + 1, sums)


def _stale(week: Week, sums: Sums) -> Iterator[tuple[Scope, int]]:
    """Each scope whose latest revision no longer has the right figures, with that revision."""
    editions = Edition.objects.filter(monday=week.monday).select_related("team", "prefix")
    latest = {(each.team, each.prefix): each for each in editions.defer("content")}
    for (team, prefix), edition in latest.items():
        # By the prefixes that it had, so that handing one to another team rewrites no history.
        if _fingerprint(edition, sums) != edition.fingerprint:
            yield Scope(team=team, prefix=prefix), edition.revision


def _audiences() -> Iterator[tuple[Scope, list[Destination | str]]]:
    """Admins get everything, and a team's members what it owns. A destination may name a prefix."""
    listening = defaultdict(list)
    for destination in outbox.destinations(EVENT).select_related("prefix"):
        listening[destination.prefix].append(destination)
    people = access.people().exclude(email="").values_list("email", flat=True)
    yield Scope(), [*listening.pop(None, ()), *set(people.filter(role=User.Role.ADMIN))]
    for team in Team.objects.filter(prefix__isnull=False).distinct():
        yield Scope(team=team), list(set(people.filter(teams=team, role=User.Role.MEMBER)))
    for prefix, destinations in listening.items():
        yield Scope(prefix=prefix), [*destinations]


def _keep(scope: Scope, week: Week, report: Report, revision: int, sums: Sums) -> Report:
    report = msgspec.structs.replace(report, revision=revision)
    edition = Edition(
        monday=week.monday,
        team=scope.team,
        prefix=scope.prefix,
        revision=revision,
        prefix_ids=list(scope.prefixes),
        content=report.dumps(),
    )
    edition.fingerprint = _fingerprint(edition, sums)
    edition.save()
    return report


def _deliver(scope: Scope, made: Report, recipients: list[Destination | str]) -> None:
    text, html = formats.markdown(made), formats.html(made)
    summary = ("week", "team", "prefix", "revision", "url", "headline", "hit_rate", "cost_usd")
    data = {name: value for name, value in json.loads(made.dumps()).items() if name in summary}
    for to in recipients:
        by_mail = isinstance(to, str) or to.channel == Destination.Channel.EMAIL
        outbox.send(
            to,
            event=EVENT,
            prefix=scope.prefix,
            subject=made.title,
            # A chat shows no tables.
            text=text if by_mail else f"{made.headline}\n\n{made.url}",
            html=html if by_mail else "",
            data=data,
        )


def _sums(week: Week) -> Sums:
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


def _fingerprint(edition: Edition, sums: Sums) -> str:
    scoped = edition.team or edition.prefix
    wanted = sums.keys() & edition.prefix_ids if scoped else sums.keys()
    figures = [(prefix, sums[prefix]) for prefix in sorted(wanted, key=lambda pk: pk or 0)]
    return sha256(msgspec.json.encode(figures)).hexdigest()


@contextmanager
def _snapshot() -> Iterator[None]:
    """A report takes many queries, and adds up only if no rebuild lands between them.

    Advice is worked out before it, since storing that from a snapshot could fail to serialize.
    """
    outermost = not connection.in_atomic_block
    with transaction.atomic(), connection.cursor() as cursor:
        if outermost:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        yield
