"""The share of billed input tokens that we can attribute to a prefix."""

from collections import Counter
from collections.abc import Collection, Iterable
from datetime import UTC, date, datetime
from typing import NamedTuple

from django.db.models import F, Sum
from django.db.models.functions import TruncDate

from metrics.events.price_lists import load_price_list
from metrics.models import Rollup
from metrics.polling.billed import list_buckets
from metrics.polling.overlaps import drop_overlaps

DayAndModel = tuple[date, str]


class BilledCoverage(NamedTuple):
    billed_tokens: int
    seen_tokens: int
    """The billed tokens for which events arrived."""
    attributed_tokens: int
    """The billed tokens that belong to a prefix, by their events or by a mapping of their key."""

    @property
    def share(self) -> float:
        return self.attributed_tokens / self.billed_tokens


def measure_coverage(
    start: datetime, end: datetime, prefix_ids: Collection[int] | None = None
) -> BilledCoverage | None:
    """Compare billed tokens with events. Return None if nothing was billed to these prefixes.

    Each day and model is compared separately, so that a surplus in one cannot hide a gap in
    another.
    """
    # Only polls and exports give a provider's whole bill.
    buckets = list_buckets(start, end).exclude(organisation=None, export="")
    rollups = Rollup.objects.between(start, end).annotate(owner=F("prefix"))
    if prefix_ids is not None:
        buckets = buckets.filter(owner__in=prefix_ids)
        rollups = rollups.filter(prefix__in=prefix_ids)
    rows = (
        (b.start.astimezone(UTC).date(), b.model, b.owner, b.input) for b in drop_overlaps(buckets)
    )
    if not (billed := _sum_tokens(rows)):
        return None
    groups = rollups.values_list(TruncDate("start", tzinfo=UTC), "model", "owner")
    seen = _sum_tokens(groups.annotate(count=Sum("input_tokens")))
    # A prefix's buckets and its events are the same traffic, so the larger stands for both.
    attributed = Counter({key: tokens for key, tokens in (billed | seen).items() if key[1]})
    ceiling = _merge_prefixes(billed)
    return BilledCoverage(
        billed_tokens=billed.total(),
        seen_tokens=(_merge_prefixes(seen) & ceiling).total(),
        attributed_tokens=(_merge_prefixes(attributed) & ceiling).total(),
    )


def _sum_tokens(rows: Iterable[tuple]) -> Counter[tuple[DayAndModel, int | None]]:
    tokens: Counter[tuple[DayAndModel, int | None]] = Counter()
    find_listing = load_price_list().find_listing
    for day, model, prefix, count in rows:
        listing = find_listing(model)  # An event may give an alias of the billed model.
        tokens[(day, listing.id if listing else model), prefix] += count
    return +tokens


def _merge_prefixes(tokens: Counter[tuple[DayAndModel, int | None]]) -> Counter[DayAndModel]:
    totals: Counter[DayAndModel] = Counter()
    for (day_and_model, _), count in tokens.items():
        totals[day_and_model] += count
    return totals
