"""The health of each feed of usage, and how much of it the figures can use."""

from datetime import datetime, timedelta
from typing import Any

from django.db.models import Count, F, Max, Min, Q, QuerySet, Sum
from django.db.models.functions import Coalesce
from django.utils import timezone

from metrics.events import retention
from metrics.models import Batch, Event, PendingCalls, PendingRebuild, Rollup
from metrics.receiving import inbox
from metrics.rollups import figures
from registry import access
from registry.access import Actor
from registry.models import User

WINDOW = timedelta(days=7)
MIN_SILENCE = timedelta(hours=1)
MIN_BATCHES = 20
"""A feed can be called silent only after it has delivered this many batches."""
SIMULATOR = "(simulator)"
"""The account that reports the demo's usage. No real account can have this name."""


def is_demo() -> bool:
    return User.objects.filter(username=SIMULATOR).exists()


def list_feeds(actor: Actor) -> list[dict[str, Any]]:
    """Return a row for each route and account that delivered in the last week."""
    now = timezone.now()
    unstored = Q(stored_at=None)
    rows = (
        inbox.list_batches(actor)
        .filter(Q(received_at__gte=now - WINDOW) | unstored)
        .values("source", sender=F("account__username"))
        .annotate(
            batches=Count("*"),
            events=Sum("accepted"),
            refusals_count=Sum("refused"),
            set_aside=Count("pk", filter=Batch.SET_ASIDE),
            first_batch_at=Min("received_at"),
            last_batch_at=Max("received_at"),
            last_event_at=Max("latest_event_at"),
            waiting_since=Min(Coalesce("requeued_at", "received_at"), filter=unstored),
        )
        .order_by("source", "sender")
    )
    return [_describe_feed(dict(row), now) for row in rows]


def _describe_feed(row: dict[str, Any], now: datetime) -> dict[str, Any]:
    active = row["last_batch_at"] - row.pop("first_batch_at")
    # A feed is silent after twenty of its usual gaps. A single burst, such as a file, never is.
    regular = row["batches"] >= MIN_BATCHES and active >= MIN_SILENCE
    max_gap = max(MIN_SILENCE, active / row["batches"] * MIN_BATCHES)
    return row | {
        "refused": row.pop("refusals_count"),
        "lag_seconds": (now - (row.pop("waiting_since") or now)).total_seconds(),
        "silent": regular and now - row["last_batch_at"] > max_gap,
    }


def measure_lag(*, with_set_aside: bool = True) -> timedelta:
    """Return how long the oldest batch that is not yet in the figures has waited."""
    waiting = Batch.objects.filter(Q(stored_at=None) if with_set_aside else Batch.WAITING)
    queued_at = Min(Coalesce("batch__requeued_at", "batch__received_at"))
    oldest = [
        waiting.aggregate(at=Min(Coalesce("requeued_at", "received_at")))["at"],
        PendingCalls.objects.aggregate(at=queued_at)["at"],
        PendingRebuild.objects.aggregate(at=queued_at)["at"],
    ]
    now = timezone.now()
    return now - min(filter(None, oldest), default=now)


def list_problem_batches(actor: Actor) -> QuerySet[Batch]:
    """Return the batches with an error or lately refused lines, newest first."""
    refused = Q(refused__gt=0, received_at__gte=timezone.now() - retention.BATCHES_KEPT)
    rows = inbox.list_batches(actor).filter(refused | Q(stored_at=None) & ~Q(error=""))
    return rows.select_related("account").order_by("-received_at")


def list_conflicts(actor: Actor) -> QuerySet[Event]:
    """Return events whose response id also came with another input count. Each is counted."""
    rows = Event.objects.filter(conflict=True).order_by("-quarter", "digest")
    if not actor.is_admin:
        rows = rows.filter(prefix_id__in=access.list_prefixes(actor))
    return rows.select_related("labels")


def measure_data_quality(rollups: QuerySet[Rollup]) -> dict[str, dict[str, float | None]]:
    """Return each share of traffic that the figures cannot fully use, with its part and whole."""
    sums = rollups.aggregate(
        tokens=Sum("input_tokens", default=0),
        calls=Sum("requests", default=0),
        unattributed=Sum("input_tokens", filter=Q(prefix=None), default=0),
        by_timeline=Sum("input_tokens", filter=Q(inferred=True), default=0),
        unpriced=Sum("unpriced_requests", default=0),
        unreported=Sum("unreported_requests", default=0),
    )
    parts = {
        "unattributed": (sums["unattributed"], sums["tokens"]),
        "inferred": (sums["by_timeline"], sums["tokens"]),
        "unpriced": (sums["unpriced"], sums["calls"]),
        "unreported": (sums["unreported"], sums["calls"]),
    }
    return {
        name: {"share": figures.divide(part, whole), "part": part, "whole": whole}
        for name, (part, whole) in parts.items()
    }
