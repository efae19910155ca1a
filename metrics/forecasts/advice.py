"""Advice, ranked by dollars a week. It is stored, and worked out again when the figures move."""

from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from math import isclose
from typing import Any, NamedTuple

import msgspec
from celery import shared_task
from django.db import transaction
from django.db.models import Exists, Max, OuterRef, QuerySet, Sum

from metrics.events.pricing import PriceBook
from metrics.forecasts import recorded as weeks
from metrics.forecasts.forecast import PERIOD
from metrics.forecasts.remedies import EDITS, AdviceContext, find_remedies
from metrics.forecasts.sampling import FULL_REPLAY_CALLS
from metrics.locks import AdvisoryLock
from metrics.models import Miss, Rollup
from metrics.models.advice import StoredAdvice
from prefixledger.errors import BadInput
from prefixledger.money import round_usd
from registry import access, clock, jobs
from registry.access import Action, Actor
from registry.errors import Conflict
from registry.models import Change, Environment, Prefix, Release, Version
from registry.prompts import prefixes as registry_prefixes
from registry.prompts import versions
from registry.releasing import changes

MIN_WEEKLY_USD = Decimal("0.01")
TOLERANCE = 0.02  # How far calls or cost may move before the advice is out of date.
KEPT_FOR = timedelta(days=120)

# The replays that one request may do, counted in calls. A job does the rest.
REQUEST_WORK = 30_000
WORK_OF_A_REPLAY = 4_000
WORK_OF_LISTING = 100  # For each prefix, since a page about hundreds has no time to spare.


class Advice(msgspec.Struct, frozen=True):
    """`editable` says that `open_change` can make this edit."""

    kind: str
    prefix: str
    environment: str
    message: str
    weekly_usd: Decimal
    editable: bool

    def as_json(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self))


class _TrafficState(NamedTuple):
    release_id: int
    requests: int
    cost_usd: float

    def matches(self, sheet: StoredAdvice | None) -> bool:
        return (
            sheet is not None
            and isclose(sheet.requests, self.requests, rel_tol=TOLERANCE)
            and isclose(sheet.cost_usd, self.cost_usd, rel_tol=TOLERANCE)
        )


def get_advice(
    prefixes: Iterable[Prefix], start: datetime, end: datetime, *, wait: bool = False
) -> list[Advice]:
    """Advice on what these prefixes serve now, from their traffic in the period.

    Without `wait`, only the dearest few that are out of date are replayed, and a job is woken for
    the others; meanwhile they keep their earlier advice, unless a release has overtaken it.
    """
    by_id = {prefix.pk: prefix for prefix in prefixes}
    states = _load_states(list(by_id), start, end)
    sheets = _load_current(states, start, end)
    work = len(states) * WORK_OF_LISTING
    for pk, state in states.items():
        if state.matches(sheets.get(pk)):
            continue
        work += WORK_OF_A_REPLAY + min(state.requests, FULL_REPLAY_CALLS)
        if work > REQUEST_WORK and not wait:
            jobs.enqueue_task(refresh, start.isoformat(), end.isoformat())
            break
        sheets[pk] = _store_advice(by_id[pk], state, start, end)
    return _rank_advice(sheets.values())


def count_pending(prefixes: Iterable[Prefix], start: datetime, end: datetime) -> int:
    """How many of these prefixes `advice` has left out until the job reaches them."""
    states = _load_states([prefix.pk for prefix in prefixes], start, end)
    return len(states) - len(_load_current(states, start, end))


def _load_current(
    states: dict[int, _TrafficState], start: datetime, end: datetime
) -> dict[int, StoredAdvice]:
    """Those that no release has overtaken."""
    rows = StoredAdvice.objects.filter(prefix__in=states, **_get_day_range(start, end))
    return {
        row.prefix_id: row for row in rows if row.release_id == states[row.prefix_id].release_id
    }


def list_stored_advice(prefixes: QuerySet[Prefix]) -> list[Advice]:
    """The hourly job's advice on the last seven days, unless a release has overtaken it."""
    since = clock.now() - PERIOD - timedelta(days=1)
    later = Release.objects.filter(prefix=OuterRef("prefix"), id__gt=OuterRef("release_id"))
    sheets = StoredAdvice.objects.filter(~Exists(later), prefix__in=prefixes, first_day__gte=since)
    sheets = sheets.filter(last_day__lte=clock.now())
    return _rank_advice(sheets.order_by("prefix_id", "-last_day").distinct("prefix_id"))


def _rank_advice(sheets: Iterable[StoredAdvice]) -> list[Advice]:
    found = msgspec.convert([item for sheet in sheets for item in sheet.items], list[Advice])
    return sorted(found, key=lambda each: (-each.weekly_usd, each.prefix, each.kind))


@shared_task(base=jobs.RetryingTask)
def refresh(start: str | None = None, end: str | None = None) -> None:
    """Bring every prefix's advice for a period up to date: by default, the last seven days."""
    now = clock.now()
    since = datetime.fromisoformat(start) if start else now - PERIOD
    until = datetime.fromisoformat(end) if end else now
    StoredAdvice.objects.filter(last_day__lt=now - KEPT_FOR).delete()
    for prefix in Prefix.objects.all():
        with transaction.atomic():
            if not AdvisoryLock.SLOW_JOB.take():
                return  # Another worker is at it, and the rest must stay free for ingest.
            get_advice([prefix], since, until, wait=True)


@transaction.atomic
def open_change(
    *, actor: Actor, prefix: Prefix, kind: str, environment: str = Environment.PRODUCTION
) -> Change:
    """Save the advised edit of what is live as a version, and propose it."""
    access.require_access(actor, Action.EDIT, prefix, environment)
    if kind not in EDITS:
        raise BadInput(f"must be one of {', '.join(EDITS)}", "kind")
    live = registry_prefixes.get_environment(prefix, environment).live_version
    if not live or (edited := EDITS[kind](live.document)) == live.document:
        raise Conflict(f"This advice does not apply to what {environment} serves now.")
    sheets = StoredAdvice.objects.filter(prefix=prefix).order_by("-last_day")[:5]
    given = (item["message"] for sheet in sheets for item in sheet.items if item["kind"] == kind)
    reason = next(given, f"Follow the advice: {kind.replace('_', ' ')}.")
    version, _ = versions.save_version(
        actor=actor, prefix=prefix, document=edited, message=reason, base=live
    )
    return changes.propose_change(
        actor=actor, version=version, environment=environment, reason=reason, base=live
    )[0]


def _get_day_range(start: datetime, end: datetime) -> dict[str, date]:
    """A period that slides through the day keeps one sheet."""
    return {"first_day": start.astimezone(UTC).date(), "last_day": end.astimezone(UTC).date()}


def _load_states(ids: list[int], start: datetime, end: datetime) -> dict[int, _TrafficState]:
    """Of each prefix with priced traffic, the dearest first."""
    releases = Release.objects.filter(prefix__in=ids).values_list("prefix").annotate(Max("id"))
    latest = dict(releases.order_by())
    rows = Rollup.objects.between(start, end).filter(prefix__in=ids).values_list("prefix")
    sums = rows.annotate(calls=Sum("requests"), cost=Sum("cost_usd")).filter(cost__gt=0)
    return {
        pk: _TrafficState(latest.get(pk, 0), calls, float(cost))
        for pk, calls, cost in sums.order_by("-cost", "prefix_id")
    }


def _store_advice(
    prefix: Prefix, state: _TrafficState, start: datetime, end: datetime
) -> StoredAdvice:
    items = [each.as_json() for each in _compute_advice(prefix, start, end)]
    sheet = StoredAdvice(
        prefix=prefix, items=items, **_get_day_range(start, end), **state._asdict()
    )
    return StoredAdvice.objects.bulk_create(
        [sheet],
        update_conflicts=True,
        unique_fields=["first_day", "last_day", "prefix"],
        update_fields=["items", *state._fields],
    )[0]


def _compute_advice(prefix: Prefix, start: datetime, end: datetime) -> list[Advice]:
    rows = Rollup.objects.between(start, end).filter(prefix=prefix)
    uses = rows.values_list("environment", "version").annotate(calls=Sum("requests"))
    environment, version = _pick_version(prefix, list(uses.order_by("-calls", "version_id")))
    if not version:
        return []
    week = weeks.load_traffic(prefix, start, end, version.document)
    book = PriceBook()
    streams = [(s, rates) for s in week.streams if (rates := s.rates(book, s.model))]
    if not streams:
        return []
    misses = Miss.objects.between(start, end).filter(prefix=prefix).values_list("cause")
    missed = {
        cause: cost * Decimal(7 / week.days)
        for cause, cost in misses.annotate(cost=Sum("cost_usd", default=0))
    }
    served = len({version for _, version, _ in uses if version})
    return [
        Advice(
            kind,
            prefix.name,
            environment,
            text,
            round_usd(usd),
            bool(environment) and kind in EDITS,
        )
        for kind, usd, text in find_remedies(
            AdviceContext(version.document, streams, missed, served)
        )
        if usd >= MIN_WEEKLY_USD
    ]


def _pick_version(
    prefix: Prefix, uses: list[tuple[str, int | None, int]]
) -> tuple[str, Version | None]:
    """What the busiest environment serves; with nothing released, the most used version."""
    serving = prefix.environments.filter(live__isnull=False).select_related("live__version")
    live = {environment.name: environment.live_version for environment in serving}
    for name in [*(name or Environment.PRODUCTION for name, _, _ in uses), Environment.PRODUCTION]:
        if name in live:
            return name, live[name]
    most_used = next((version for _, version, _ in uses if version), None)
    return "", Version.objects.filter(pk=most_used).first() if most_used else None
