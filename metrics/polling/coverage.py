"""The share of billed input tokens that we can attribute to a prefix."""

from collections import Counter
from collections.abc import Collection
from datetime import UTC, date, datetime
from typing import NamedTuple

from django.db.models import F, QuerySet, Sum
from django.db.models.functions import TruncDate

from metrics.models import Rollup
from metrics.polling.billed import buckets_between
from prefixledger.prices.names import find_listing

Cell = tuple[date, str]


class Coverage(NamedTuple):
    billed_tokens: int
    seen_tokens: int
    """Those for which events arrived."""
    attributed_tokens: int
    """Those that belong to a prefix, by their events or by a mapping of their key."""

    @property
    def share(self) -> float:
        return self.attributed_tokens / self.billed_tokens


def coverage(
    start: datetime, end: datetime, prefix_ids: Collection[int] | None = None
) -> Coverage | None:
    """None if nothing was billed in the range, or nothing on the keys of those prefixes.

    Each day and model is compared by itself, so that events of one cannot cover for another.
    """
    buckets = buckets_between(start, end)
    rollups = Rollup.objects.between(start, end).annotate(owner=F("prefix"))
    if prefix_ids is not None:
        buckets = buckets.filter(owner__in=prefix_ids)
        rollups = rollups.filter(prefix__in=prefix_ids)
    if not (billed := _tokens(buckets, "input")):
        return None
    seen = _tokens(rollups, "input_tokens")
    # A prefix's buckets and its events are the same traffic, so the larger stands for both.
    attributed = Counter({key: tokens for key, tokens in (billed | seen).items() if key[1]})
    ceiling = _by_cell(billed)
    return Coverage(
        billed.total(), (_by_cell(seen) & ceiling).total(), (_by_cell(attributed) & ceiling).total()
    )


def _tokens(rows: QuerySet, column: str) -> Counter[tuple[Cell, int | None]]:
    tokens: Counter[tuple[Cell, int | None]] = Counter()
    groups = rows.values_list(TruncDate("start", tzinfo=UTC), "model", "owner")
    for day, model, prefix, count in groups.annotate(count=Sum(column)):
        listing = find_listing(model, "")  # An event may give an alias of the billed model.
        tokens[(day, listing.id if listing else model), prefix] += count
    return +tokens


def _by_cell(tokens: Counter[tuple[Cell, int | None]]) -> Counter[Cell]:
    cells: Counter[Cell] = Counter()
    for (cell, _), count in tokens.items():
        cells[cell] += count
    return cells
