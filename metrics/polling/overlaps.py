"""Choosing among totals that describe the same traffic, such as a poll and an export."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC

from metrics.events.price_lists import load_price_list
from metrics.models import Bucket

# Totals that name no provider are taken for the maker's.
MAKERS = ("anthropic", "openai")


@dataclass
class TotalsSource:
    """What one polled account, one load of an export, or all other rows say of a model's day."""

    kind: str
    buckets: list[Bucket] = field(default_factory=list)

    @property
    def tokens(self) -> int:
        return sum(each.input for each in self.buckets)

    def collect(self, name: str) -> set[object]:
        return {getattr(each, name) for each in self.buckets}

    def rank(self) -> tuple[int, int]:
        """The most complete source wins, and then the one that came last."""
        return self.tokens, max(each.pk for each in self.buckets)

    def is_apart_from(self, other: "TotalsSource") -> bool:
        """Check whether the two are sure to describe different calls."""
        first, last = sorted((self.buckets, other.buckets), key=lambda b: min(x.start for x in b))
        if max(each.end for each in first) <= min(each.start for each in last):
            return True
        owners = self.collect("owner"), other.collect("owner")
        if self.kind == other.kind == "poll" or (all(map(all, owners)) and _differ(*owners)):
            return True
        return self._shares_names_with(other) and any(
            _differ(self.collect(name), other.collect(name)) for name in ("key", "workspace")
        )

    def is_part_of(self, other: "TotalsSource") -> bool:
        """Check whether a larger source is sure to include these calls."""
        has_keys = self._shares_names_with(other) and self.collect("key") <= other.collect("key")
        return has_keys or self.tokens == other.tokens

    def _shares_names_with(self, other: "TotalsSource") -> bool:
        """Anthropic's exports have names where its polls have ids. OpenAI's both have ids."""
        is_openai = self.collect("provider") | other.collect("provider") == {"openai"}
        return self.kind == other.kind or (is_openai and "rows" not in (self.kind, other.kind))


def _differ(ours: set[object], theirs: set[object]) -> bool:
    return any(ours) and any(theirs) and ours.isdisjoint(theirs)


def drop_overlaps(buckets: Iterable[Bucket]) -> Iterator[Bucket]:
    """Yield the buckets that can be added up, so that no call is in two of them.

    What is dropped, but may have been other traffic, is counted in the `left_out` of one of them.
    """
    find_listing = load_price_list().find_listing
    days: dict[tuple, dict[tuple, TotalsSource]] = defaultdict(dict)
    for bucket in _drop_copies(buckets):
        listing = find_listing(bucket.model, bucket.provider)
        seller = "" if bucket.provider in MAKERS else bucket.provider
        day = (bucket.start.astimezone(UTC).date(), listing.id if listing else bucket.model, seller)
        kind = "poll" if bucket.organisation_id else "export" if bucket.export else "rows"
        source = days[day].setdefault((bucket.organisation_id, bucket.export), TotalsSource(kind))
        source.buckets.append(bucket)
    for sources in days.values():
        kept: list[TotalsSource] = []
        for source in sorted(sources.values(), key=TotalsSource.rank, reverse=True):
            if not (rivals := [each for each in kept if not source.is_apart_from(each)]):
                kept.append(source)
            elif not any(map(source.is_part_of, rivals)):
                rivals[0].buckets[0].left_out += source.tokens
        for source in kept:
            yield from source.buckets


def _drop_copies(buckets: Iterable[Bucket]) -> Iterator[Bucket]:
    """Keep the last copy of a sent row for each prefix. One with no prefix gives way to those."""
    copies: dict[tuple, dict[int | None, Bucket]] = defaultdict(dict)
    for bucket in sorted(buckets, key=lambda each: each.pk):
        if bucket.digest is None:
            yield bucket
        else:
            copies[bucket.digest, bucket.model][bucket.prefix_id] = bucket
    for by_prefix in copies.values():
        yield from (each for prefix, each in by_prefix.items() if prefix or len(by_prefix) == 1)
