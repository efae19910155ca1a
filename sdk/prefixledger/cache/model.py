"""The cache model: what a call reads, writes and pays in full, given the calls before it."""

import math
from collections.abc import Hashable, Iterator, Sequence
from decimal import Decimal
from itertools import accumulate
from typing import NamedTuple

from prefixledger import prices
from prefixledger.cache.rules import CacheRule
from prefixledger.documents.slots import Rate


class CacheSpan(NamedTuple):
    """A stretch of input that either matches an earlier call's completely or does not match."""

    key: Hashable
    tokens: float
    marker: str | None = None  # The lifetime that a marker at its end asks for.
    rate: Rate = Rate.DEPLOYMENT  # The rate of the fastest variable in it or before it.
    positions: int = 1  # How many blocks it counts as when a marker looks back.


class Bill(NamedTuple):
    """Input tokens by how they are charged. `written_long` is a part of `written`."""

    uncached: float = 0
    read: float = 0
    written: float = 0
    written_long: float = 0

    @property
    def input(self) -> float:
        return self.uncached + self.read + self.written

    @property
    def hit_rate(self) -> float | None:
        return self.read / self.input if self.input else None

    def times(self, calls: float) -> "Bill":
        return Bill(*(tokens * calls for tokens in self))

    def cost(self, rates: prices.RateCard) -> Decimal:
        # Mean token counts are fractions, which a cost in whole tokens would round away.
        millionths = {kind: round(tokens * 10**6) for kind, tokens in self._asdict().items()}
        return prices.cost(rates, **millionths) / 10**6


def find_cache_points(rule: CacheRule, spans: Sequence[CacheSpan]) -> Iterator[tuple[int, float]]:
    """Yield each span at which a call stores an entry: its index, and the entry's tokens."""
    for index, end in enumerate(accumulate(span.tokens for span in spans)):
        if (spans[index].marker or not rule.needs_marker) and (kept := rule.count_cacheable(end)):
            yield index, kept


def count_warm_read(rule: CacheRule, spans: Sequence[CacheSpan]) -> float:
    """Return the tokens that a call reads if a recent call sent the same spans."""
    points = find_cache_points(rule, spans)
    return max((end for index, end in points if spans[index].rate < Rate.REQUEST), default=0)


def bill_call(rule: CacheRule, spans: Sequence[CacheSpan], read: float) -> Bill:
    """Bill a call that read `read` tokens. It writes everything from there to its last marker."""
    written = written_long = 0.0
    if rule.needs_marker:
        for index, end in find_cache_points(rule, spans):
            written = max(end - read, 0)
            if spans[index].marker == "long":
                written_long = written
    return Bill(sum(span.tokens for span in spans) - read - written, read, written, written_long)


def price_miss(tokens: float, marker: str | None, rates: prices.RateCard) -> Decimal:
    """Return the extra cost of not reading these tokens. With a marker, they are written again."""
    written = tokens if marker else 0
    return Bill(tokens - written, -tokens, written, written if marker == "long" else 0).cost(rates)


def find_break_even(write: float, read: float, plain: float = 1) -> float | None:
    """Return the share of marked tokens that must be read for caching to pay for itself."""
    if write <= plain:
        return 0.0 if read <= plain else None
    return (write - plain) / (write - read) if read < plain else None


class PromptCache:
    """A simulation of one model's cache, with unlimited room. Send calls in time order."""

    def __init__(self, rule: CacheRule) -> None:
        self.rule = rule
        self._entries: dict[int, tuple[float, int]] = {}  # Last use and lifetime, by prefix hash.

    def send(self, spans: Sequence[CacheSpan], time: float = 0) -> Bill:
        hashes = list(accumulate(spans, lambda ahead, span: hash((ahead, span.key)), initial=0))
        del hashes[0]
        read = 0.0
        if (hit := self._find_hit(spans, hashes, time)) is not None:
            read = self.rule.count_cacheable(sum(span.tokens for span in spans[: hit + 1]))
            self._entries[hashes[hit]] = time, self._entries[hashes[hit]][1]
        for index, _ in find_cache_points(self.rule, spans):
            self._entries[hashes[index]] = time, self.rule.lifetime(spans[index].marker or "")
        return bill_call(self.rule, spans, read)

    def _find_hit(self, spans: Sequence[CacheSpan], hashes: list[int], time: float) -> int | None:
        """Return the last span that ends a live entry and is within some marker's look-back."""
        reach = 0 if self.rule.needs_marker else math.inf
        for index in reversed(range(len(spans))):
            if spans[index].marker:
                reach = max(reach, self.rule.lookback)
            entry = self._entries.get(hashes[index])
            alive = entry and time - entry[0] <= entry[1]
            if reach > 0 and alive and spans[index].rate < Rate.REQUEST:
                return index
            reach -= spans[index].positions
        return None
