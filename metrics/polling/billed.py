"""Totals by prefix and release, as far as mappings and the release timeline can infer it."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from django.db.models import Exists, IntegerField, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce

from metrics.events.attribution import PRODUCTION
from metrics.events.pricing import PriceBook
from metrics.models import Batch, Bucket, Mapping
from metrics.polling.overlaps import drop_overlaps
from metrics.rollups import figures
from metrics.rollups.owners import load_lost_periods
from prefixledger import prices
from registry import access
from registry.access import Actor
from registry.models import Prefix, Release

KINDS = ("uncached", "read", "written", "written_long", "output")
MAPPED_COLUMNS = {"key": "key", "workspace": "key", "caller": "caller"}


def list_buckets(start: datetime, end: datetime) -> QuerySet:
    return _annotate_owners(Bucket.objects.filter(start__gte=start, start__lt=end))


def list_visible_buckets(actor: Actor) -> QuerySet:
    """Totals that have no prefix are seen only by admins, and by whoever sent them."""
    buckets = _annotate_owners(Bucket.objects.all())
    if actor.is_admin:
        return buckets
    sent = Q(owner=None, batch__in=Batch.objects.filter(account=actor.user))
    owned = (
        Q(owner=period.prefix_id, start__gte=period.start, end__lte=period.end)
        for period in load_lost_periods(actor)
    )
    return buckets.filter(Q(sent, *owned, owner__in=access.list_prefixes(actor), _connector=Q.OR))


def _annotate_owners(rows: QuerySet) -> QuerySet:
    """Return buckets with an `owner`: the prefix that they name, or else are mapped to.

    Some may describe the same calls, so pass them through `drop_overlaps` before adding them up.
    """
    owners = (
        Subquery(Mapping.objects.filter(kind=kind, value=OuterRef(column)).values("prefix"))
        for column, kind in MAPPED_COLUMNS.items()
    )
    owner = Coalesce("prefix", *owners, output_field=IntegerField())
    return rows.annotate(owner=owner)


def sum_billed_usage(actor: Actor, start: datetime, end: datetime) -> list[figures.FigureRow]:
    """Return a row for each prefix, release and model. Periods with two releases get their own."""
    buckets = _annotate_releases(
        list_visible_buckets(actor).filter(start__gte=start, start__lt=end)
    )
    groups = defaultdict(list)
    for bucket in sorted(
        drop_overlaps(buckets), key=lambda b: (not b.owner, b.owner, b.start, b.model)
    ):
        mixed = bucket.released_within or bucket.release_kind == Release.Kind.CANARY
        groups[bucket.owner, bucket.release, bucket.model, mixed].append(bucket)
    names: dict[int | None, str] = dict(Prefix.objects.values_list("id", "name"))
    book = PriceBook()
    return [
        {
            "prefix": names.get(owner),
            "release": release,
            "release_number": group[0].release_number,
            "model": model,
            "inferred": owner is not None,
            "spans_release": mixed,
            **_sum_buckets(group, book),
        }
        for (owner, release, model, mixed), group in groups.items()
    ]


def summarize_buckets(buckets: Iterable[Bucket]) -> figures.FigureRow:
    """Add up buckets that do not overlap, and give the first and last of their UTC days."""
    group = list(buckets)
    days = [each.start.astimezone(UTC).date() for each in group]
    return {"first_day": min(days), "last_day": max(days), **_sum_buckets(group, PriceBook())}


def _annotate_releases(buckets: QuerySet) -> QuerySet:
    """Add the release in production as each period began, and whether another came within it."""
    releases = Release.objects.filter(prefix=OuterRef("owner"), environment__name=PRODUCTION)
    start = OuterRef("start")
    live = releases.filter(created_at__lte=start).order_by("-pk")[:1]
    within = releases.filter(created_at__gt=start, created_at__lt=OuterRef("end"))
    return buckets.annotate(
        release=Subquery(live.values("pk")),
        release_number=Subquery(live.values("number")),
        release_kind=Subquery(live.values("kind")),
        released_within=Exists(within),
    )


def _price_bucket(bucket: Bucket, book: PriceBook) -> Decimal | None:
    if not (price := book.get_price(bucket.model, bucket.provider, bucket.tariff, bucket.start)):
        return None
    # The size of each call decides its tier, and the sum of their sizes says nothing of that.
    size = max(bucket.min_input, bucket.input // bucket.requests if bucket.requests else 0)
    more = price.surcharge(bucket.media, size, calls=bucket.requests)
    tokens = prices.cost(price.rates(size), **{kind: getattr(bucket, kind) for kind in KINDS})
    return tokens + more.input + more.output


def _sum_buckets(group: list[Bucket], book: PriceBook) -> dict[str, Any]:
    costs = [cost for each in group if (cost := _price_bucket(each, book)) is not None]
    requests = [each.requests for each in group if each.requests is not None]
    total, read = sum(each.input for each in group), sum(each.read for each in group)
    return {
        "requests": sum(requests) if len(requests) == len(group) else None,
        "input_tokens": total,
        "read_tokens": read,
        "write_tokens": sum(each.written for each in group),
        "output_tokens": sum(each.output for each in group),
        "hit_rate": figures.divide(read, total) if any(each.reported for each in group) else None,
        "cost_usd": sum(costs) if len(costs) == len(group) else None,
        "left_out_tokens": sum(each.left_out for each in group),
    }
