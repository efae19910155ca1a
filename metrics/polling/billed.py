"""Billed usage by prefix and release, as far as mappings and the release timeline can infer it."""

from collections import defaultdict
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Exists, IntegerField, OuterRef, QuerySet, Subquery
from django.db.models.functions import Coalesce

from metrics.events.attribution import PRODUCTION
from metrics.events.pricing import PriceBook
from metrics.models import Bucket, Mapping
from metrics.rollups import figures
from prefixledger import prices
from registry import access
from registry.access import Actor
from registry.models import Prefix, Release

KINDS = ("uncached", "read", "written", "written_long", "output")


def list_buckets(start: datetime, end: datetime) -> QuerySet:
    """Return buckets with an `owner`: the prefix that the key or the workspace is mapped to."""
    mappings = Mapping.objects.filter(kind=Mapping.Kind.KEY).values("prefix")
    owners = (Subquery(mappings.filter(value=OuterRef(column))) for column in ("key", "workspace"))
    rows = Bucket.objects.filter(start__gte=start, start__lt=end)
    return rows.annotate(owner=Coalesce(*owners, output_field=IntegerField()))


def sum_billed_usage(actor: Actor, start: datetime, end: datetime) -> list[figures.FigureRow]:
    """Return a row for each prefix, release and model. Hours with two releases get their own."""
    buckets = _annotate_releases(list_buckets(start, end)).select_related("organisation")
    if not actor.is_admin:
        buckets = buckets.filter(owner__in=access.list_prefixes(actor))
    groups = defaultdict(list)
    for bucket in buckets.order_by("owner", "start", "model"):
        mixed = bucket.released_within or bucket.release_kind == Release.Kind.CANARY
        groups[bucket.owner, bucket.release, bucket.model, mixed].append(bucket)
    names = dict(Prefix.objects.values_list("id", "name"))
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


def _annotate_releases(buckets: QuerySet) -> QuerySet:
    """Add the release in production as each hour began, and whether another came within it."""
    releases = Release.objects.filter(prefix=OuterRef("owner"), environment__name=PRODUCTION)
    start = OuterRef("start")
    live = releases.filter(created_at__lte=start).order_by("-pk")[:1]
    within = releases.filter(created_at__gt=start, created_at__lt=start + timedelta(hours=1))
    return buckets.annotate(
        release=Subquery(live.values("pk")),
        release_number=Subquery(live.values("number")),
        release_kind=Subquery(live.values("kind")),
        released_within=Exists(within),
    )


def _sum_buckets(group: list[Bucket], book: PriceBook) -> dict[str, Any]:
    # A bucket hides the size of each call, so it is priced at the base tier.
    costs = [
        prices.cost(price.rates(), **{kind: getattr(b, kind) for kind in KINDS})
        for b in group
        if (price := book.get_price(b.model, b.organisation.provider, b.tariff, b.start))
    ]
    total, read = sum(each.input for each in group), sum(each.read for each in group)
    return {
        "input_tokens": total,
        "read_tokens": read,
        "write_tokens": sum(each.written for each in group),
        "output_tokens": sum(each.output for each in group),
        "hit_rate": figures.divide(read, total) if any(each.reported for each in group) else None,
        "cost_usd": sum(costs) if len(costs) == len(group) else None,
    }
