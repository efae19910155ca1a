"""Advice, ranked by dollars a week. It is stored, and computed again when the figures change."""

from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from math import isclose
from typing import Any, NamedTuple

import msgspec
from celery import shared_task
from django.db import transaction
from django.db.models import Exists, Max, OuterRef, QuerySet, Sum

from metrics.events.pricing import PriceBook
from metrics.forecasts.forecast import PERIOD
from metrics.forecasts.recorded import load_traffic
from metrics.forecasts.remedies import EDITS, AdviceContext, find_remedies
from metrics.forecasts.sampling import FULL_REPLAY_CALLS
from metrics.models import Miss, Rollup, StoredAdvice
from prefixledger.errors import BadInput
from prefixledger.money import round_usd
from registry import access, clock, jobs
from registry.access import Action, Actor
from registry.errors import Conflict
from registry.models import Change, Environment, Prefix, Release, Version
from registry.prompts import versions
from registry.prompts.prefixes import get_environment
from registry.releasing import changes

MIN_WEEKLY_USD = Decimal("0.01")
TOLERANCE = 0.02  # How far calls or cost may move before the advice is out of date.
KEPT_FOR = timedelta(days=120)

# The work that one web request may do, counted in replayed calls. A task does the rest.
REQUEST_BUDGET = 30_000
REPLAY_OVERHEAD = 4_000
PREFIX_OVERHEAD = 100  # For each prefix, since a page that lists hundreds has no time to spare.


class Advice(msgspec.Struct, frozen=True):
    """One piece of advice. `editable` is True if `open_change` can make the edit."""

    kind: str
    prefix: str
    environment: str
    message: str
    weekly_usd: Decimal
    editable: bool

    def as_json(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self))


class _TrafficState(NamedTuple):
    """The fields of `StoredAdvice` that show whether it is out of date."""

    release_id: int
    requests: int
    cost_usd: float

    def matches(self, stored: StoredAdvice) -> bool:
        same_volume = isclose(stored.requests, self.requests, rel_tol=TOLERANCE)
        return same_volume and isclose(stored.cost_usd, self.cost_usd, rel_tol=TOLERANCE)


def get_advice(
    prefixes: Iterable[Prefix], start: datetime, end: datetime, *, wait: bool = False
) -> list[Advice]:
    """Return advice on what these prefixes serve now, from their traffic in the period.

    Without `wait`, only the most expensive few that are out of date are replayed, and a task is
    queued for the others. They keep their earlier advice until then, unless they had a release.
    """
    by_id = {prefix.pk: prefix for prefix in prefixes}
    states = _load_states(list(by_id), start, end)
    stored = _load_current(states, start, end)
    work = len(states) * PREFIX_OVERHEAD
    for pk, state in states.items():
        if pk in stored and state.matches(stored[pk]):
            continue
        work += REPLAY_OVERHEAD + min(state.requests, FULL_REPLAY_CALLS)
        if work > REQUEST_BUDGET and not wait:
            jobs.enqueue_task(refresh_period_advice, start.isoformat(), end.isoformat())
            break
        stored[pk] = _store_advice(by_id[pk], state, start, end)
    return _rank_advice(stored.values())


def count_pending(prefixes: Iterable[Prefix], start: datetime, end: datetime) -> int:
    """Count the prefixes that `get_advice` leaves out until the task reaches them."""
    states = _load_states([prefix.pk for prefix in prefixes], start, end)
    return len(states) - len(_load_current(states, start, end))


def _load_current(
    states: dict[int, _TrafficState], start: datetime, end: datetime
) -> dict[int, StoredAdvice]:
    """Load the stored advice of each prefix that has had no release since."""
    first, last = _get_day_range(start, end)
    rows = StoredAdvice.objects.filter(prefix__in=states, first_day=first, last_day=last)
    return {
        row.prefix_id: row for row in rows if row.release_id == states[row.prefix_id].release_id
    }


def list_stored_advice(prefixes: QuerySet[Prefix]) -> list[Advice]:
    """Return the hourly task's advice on the last seven days, unless a release came after it."""
    since = clock.now() - PERIOD - timedelta(days=1)
    later = Release.objects.filter(prefix=OuterRef("prefix"), id__gt=OuterRef("release_id"))
    stored = StoredAdvice.objects.filter(~Exists(later), prefix__in=prefixes, first_day__gte=since)
    stored = stored.filter(last_day__lte=clock.now())
    return _rank_advice(stored.order_by("prefix_id", "-last_day").distinct("prefix_id"))


def _rank_advice(stored: Iterable[StoredAdvice]) -> list[Advice]:
    found = msgspec.convert([item for row in stored for item in row.items], list[Advice])
    return sorted(found, key=lambda each: (-each.weekly_usd, each.prefix, each.kind))


@shared_task(base=jobs.SlowTask)
def refresh_advice() -> None:
    """Bring every prefix's advice on the last seven days up to date."""
    now = clock.now()
    StoredAdvice.objects.filter(last_day__lt=now - KEPT_FOR).delete()
    get_advice(Prefix.objects.all(), now - PERIOD, now, wait=True)


@shared_task(base=jobs.SlowTask)
def refresh_period_advice(start: str, end: str) -> None:
    """Finish what a request left out. As a separate task, it cannot take the hourly one's turn."""
    since, until = datetime.fromisoformat(start), datetime.fromisoformat(end)
    get_advice(Prefix.objects.all(), since, until, wait=True)


@transaction.atomic
def open_change(
    *, actor: Actor, prefix: Prefix, kind: str, environment: str = Environment.PRODUCTION
) -> Change:
    """Save the advised edit of what is live as a version, and propose it."""
    access.require_access(actor, Action.EDIT, prefix, environment)
    if kind not in EDITS:
        raise BadInput(f"must be one of {', '.join(EDITS)}", "kind")
    live = get_environment(prefix, environment).live_version
    if not live or (edited := EDITS[kind](live.document)) == live.document:
        raise Conflict(f"This advice does not apply to what {environment} serves now.")
    stored = StoredAdvice.objects.filter(prefix=prefix).order_by("-last_day")[:5]
    given = (item["message"] for row in stored for item in row.items if item["kind"] == kind)
    reason = next(given, f"Follow the advice: {kind.replace('_', ' ')}.")
    version, _ = versions.save_version(
        actor=actor, prefix=prefix, document=edited, message=reason, base=live
    )
    return changes.propose_change(
        actor=actor, version=version, environment=environment, reason=reason, base=live
    )


def _get_day_range(start: datetime, end: datetime) -> tuple[date, date]:
    """Advice is stored by day, so that a period that slides through the day reuses one row."""
    return start.astimezone(UTC).date(), end.astimezone(UTC).date()


def _load_states(ids: list[int], start: datetime, end: datetime) -> dict[int, _TrafficState]:
    """Load the state of each prefix with priced traffic, the most expensive first."""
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
    first, last = _get_day_range(start, end)
    return StoredAdvice.objects.update_or_create(
        prefix=prefix, first_day=first, last_day=last, defaults={"items": items, **state._asdict()}
    )[0]


def _compute_advice(prefix: Prefix, start: datetime, end: datetime) -> Iterator[Advice]:
    rows = Rollup.objects.between(start, end).filter(prefix=prefix, batched=False)
    uses = rows.values_list("environment", "version").annotate(calls=Sum("requests"))
    environment, version = _pick_version(prefix, list(uses.order_by("-calls", "version_id")))
    if not version:
        return
    traffic, book = load_traffic(prefix, start, end, version.document), PriceBook()
    streams = [(s, rates) for s in traffic.streams if (rates := s.average_rates(book, s.model))]
    if not streams:
        return
    misses = Miss.objects.between(start, end).filter(prefix=prefix).values_list("cause")
    costs = misses.annotate(cost=Sum("cost_usd", default=0))
    missed = {cause: cost * Decimal(7 / traffic.days) for cause, cost in costs}
    served = len({version for _, version, _ in uses if version})
    for remedy in find_remedies(AdviceContext(version.document, streams, missed, served)):
        if remedy.weekly_usd >= MIN_WEEKLY_USD:
            yield Advice(
                kind=remedy.kind,
                prefix=prefix.name,
                environment=environment,
                message=remedy.message,
                weekly_usd=round_usd(remedy.weekly_usd),
                editable=bool(environment) and remedy.kind in EDITS,
            )


def _pick_version(
    prefix: Prefix, uses: list[tuple[str, int | None, int]]
) -> tuple[str, Version | None]:
    """Pick what the busiest environment serves or, with nothing released, the most used version."""
    serving = prefix.environments.filter(live__isnull=False).select_related("live__version")
    live = {environment.name: environment.live_version for environment in serving}
    for name in [*(name or Environment.PRODUCTION for name, _, _ in uses), Environment.PRODUCTION]:
        if name in live:
            return name, live[name]
    most_used = next((version for _, version, _ in uses if version), None)
    return "", Version.objects.filter(pk=most_used).first() if most_used else None
