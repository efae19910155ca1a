"""Adding up costed calls into the rows of `Rollup` and `Miss`, without any queries."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct

from metrics.events.attribution import Attribution
from metrics.events.calls import Call
from metrics.events.pricing import TokenRates, picos_to_usd
from metrics.models import Miss, Rollup
from metrics.periods import QUARTER, start_of
from metrics.rollups.accounting import CostedCall
from metrics.rollups.causes import MissedRange
from prefixledger.cache.rules import get_rule

_SHARED_KEYS = ("prefix_id", "version_id", "release_id", "model", "environment")
_MONEY = tuple(field.name for field in Rollup._meta.fields if field.name.endswith("_usd"))
KEYS: dict[type[Rollup | Miss], tuple[str, ...]] = {
    Rollup: (*_SHARED_KEYS, "caller", "inferred", "batched"),
    Miss: (*_SHARED_KEYS, "cause", "estimated", "provider_reason"),
}
VALUES = {
    table: tuple(
        field.attname
        for field in table._meta.fields
        if field.attname not in ("id", "daily", "start", *keys)
    )
    for table, keys in KEYS.items()
}


class UnreadTokens(Struct, gc=False):
    """Input that was not read. `count` includes `written`, which includes `long`."""

    count: int = 0
    written: int = 0
    long: int = 0

    def price(self, rates: TokenRates) -> int:
        return rates.price_unread(self.count, self.written, self.long)


class CallTally(Struct):
    """The sums of one quarter-hour's calls that share their keys and their prices."""

    first: Call
    attribution: Attribution
    rates: TokenRates | None
    first_cacheable_at: float | None = None
    last_at: float = 0
    calls: int = 0
    requests: int = 0
    hits: int = 0
    unreported: int = 0
    completed: int = 0
    input: int = 0
    read: int = 0
    written: int = 0
    written_long: int = 0
    output: int = 0
    misses: dict[tuple[str, bool, str], UnreadTokens] = {}

    def add(self, call: Call, misses: list[MissedRange]) -> None:
        if self.first_cacheable_at is None and call.is_cacheable(get_rule(call.model).minimum):
            self.first_cacheable_at = call.time
        self.last_at = call.time
        self.calls += 1
        self.input += call.input
        self.read += call.read
        self.written += call.written
        self.written_long += call.written_long
        self.output += call.output
        if not call.extra:
            self.requests += 1
            self.hits += call.read > 0
            self.unreported += not call.reported
        elif requests := call.batch_requests:
            self.requests += requests
            self.unreported += 0 if call.reported else requests
        if call.success:
            self.completed += 1
        for miss in misses:
            key = (miss.cause, miss.estimated, call.miss_reason)
            tokens = self.misses.get(key) or self.misses.setdefault(key, UnreadTokens())
            tokens.count += miss.end - miss.start
            # Reads come first, then long writes, then short writes, then uncached input.
            tokens.written += miss.count_before(call.read + call.written)
            if call.written_long:
                tokens.long += miss.count_before(call.read + call.written_long)

    def build_rollup_row(self) -> dict[str, Any]:
        missed = sum(tokens.count for tokens in self.misses.values())
        guessed = (tokens for (_, estimated, _), tokens in self.misses.items() if estimated)
        return {
            **self._build_keys(),
            "caller": self.first.caller,
            "inferred": self.attribution.inferred,
            "batched": self.attribution.batched,
            "first_at": self.first.time,
            "first_cacheable_at": self.first_cacheable_at,
            "last_at": self.last_at,
            "requests": self.requests,
            "hit_requests": self.hits,
            "unreported_requests": self.unreported,
            # An unpriced extra pass counts too, or the cost would look whole.
            "unpriced_requests": 0 if self.rates else max(self.calls, self.requests),
            "completed_tasks": self.completed,
            "input_tokens": self.input,
            "read_tokens": self.read,
            "write_tokens": self.written,
            "output_tokens": self.output,
            "reusable_tokens": self.read + missed,
            "estimated_tokens": sum(tokens.count for tokens in guessed),
            **(self._price_calls(self.rates, missed) if self.rates else dict.fromkeys(_MONEY)),
        }

    def _price_calls(self, rates: TokenRates, missed: int) -> dict[str, Any]:
        read = self.read * rates.read
        unread = rates.price_unread(self.input - self.read, self.written, self.written_long)
        output = self.output * rates.output + self.calls * rates.media_output
        cost = read + unread + self.calls * rates.media_input + output
        paid = sum(tokens.price(rates) for tokens in self.misses.values())
        at_list = self.input * rates.input + self.calls * rates.media_list + output
        return {
            "cost_usd": picos_to_usd(cost),
            "list_usd": picos_to_usd(at_list),
            "read_usd": picos_to_usd(read),
            "missed_usd": picos_to_usd(paid),
            "output_usd": picos_to_usd(output),
            "task_usd": picos_to_usd(0 if self.first.task is None else cost),
            "avoidable_usd": picos_to_usd(paid - missed * rates.read),
        }

    def build_miss_rows(self) -> Iterator[dict[str, Any]]:
        rates = self.rates
        for (cause, estimated, provider_reason), tokens in self.misses.items():
            picos = tokens.price(rates) - tokens.count * rates.read if rates else None
            yield {
                **self._build_keys(),
                "cause": str(cause),
                "estimated": estimated,
                "provider_reason": provider_reason,
                "tokens": tokens.count,
                "cost_usd": None if picos is None else picos_to_usd(picos),
            }

    def _build_keys(self) -> dict[str, Any]:
        return {
            "daily": False,
            "start": start_of(self.first.quarter),
            "prefix_id": self.first.prefix_id or None,
            "version_id": self.attribution.version or None,
            "release_id": self.attribution.release or None,
            "model": self.first.model,
            "environment": self.attribution.environment,
        }


def tally_calls(costed_calls: Iterable[CostedCall]) -> Iterator[CallTally]:
    """Yield each tally as soon as it is complete. The calls must come by prefix and time."""
    tallies: dict[tuple, CallTally] = {}
    prefix, end = None, 0.0
    for costed in costed_calls:
        call = costed.call
        if call.time >= end or call.prefix_id != prefix:
            yield from tallies.values()
            tallies, prefix, end = {}, call.prefix_id, (call.quarter + 1) * QUARTER
        key = (costed.attribution, call.model, call.caller, call.task is None, costed.rates)
        if (tally := tallies.get(key)) is None:
            tally = tallies[key] = CallTally(call, costed.attribution, costed.rates)
        tally.add(call, costed.misses)
    yield from tallies.values()
