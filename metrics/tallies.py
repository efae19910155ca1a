"""Adding booked calls up into the rows of `Rollup` and `Miss`. Pure."""

from collections.abc import Iterable, Iterator
from decimal import Decimal

from msgspec import Struct

from metrics.attribution import Place
from metrics.booking import Booking
from metrics.calls import Call
from metrics.causes import Missed
from metrics.models import Miss, Rollup
from metrics.periods import QUARTER, start_of
from metrics.pricing import TokenRates, usd

_SLICE = ("prefix_id", "version_id", "release_id", "model", "environment")
KEYS: dict[type[Rollup | Miss], tuple[str, ...]] = {
    Rollup: (*_SLICE, "caller", "inferred"),
    Miss: (*_SLICE, "cause", "estimated", "provider_reason"),
}
VALUES: dict[type[Rollup | Miss], tuple[str, ...]] = {
    Rollup: (
        *("first_at", "last_at", "requests", "hit_requests"),
        *("unreported_requests", "unpriced_requests"),
        *("input_tokens", "read_tokens", "write_tokens", "output_tokens"),
        *("reusable_tokens", "estimated_tokens"),
        *("cost_usd", "list_usd", "read_usd", "missed_usd", "output_usd"),
        *("task_usd", "avoidable_usd"),
    ),
    Miss: ("tokens", "cost_usd"),
}


class Tally(Struct):
    """The calls of one quarter-hour that share a place, a model and a caller."""

    first: Call
    place: Place
    priced: bool
    last_at: float = 0
    requests: int = 0
    hits: int = 0
    unreported: int = 0
    unpriced: int = 0
    input: int = 0
    read: int = 0
    written: int = 0
    output: int = 0
    missed: int = 0
    estimated: int = 0
    cost: int = 0
    list_cost: int = 0
    read_cost: int = 0
    missed_cost: int = 0
    output_cost: int = 0
    task_cost: int = 0
    avoidable_cost: int = 0
    misses: dict[tuple[str, bool, str], tuple[int, int]] = {}

    def add(self, call: Call, misses: list[Missed], rates: TokenRates | None) -> None:
        self.last_at = call.time
        self.input += call.input
        self.read += call.read
        self.written += call.written
        self.output += call.output
        if not call.extra:
            self.requests += 1
            self.hits += call.read > 0
            self.unreported += not call.reported
        if rates:
            output_cost = call.output * rates.output + rates.media_output
            cost = rates.paid(call, call.input) + rates.media_input + output_cost
            self.cost += cost
            self.list_cost += call.input * rates.input + rates.media_list + output_cost
            self.read_cost += call.read * rates.read
            self.output_cost += output_cost
            if call.task is not None:
                self.task_cost += cost
        else:
            self.unpriced += 1  # An extra pass too, or the cost would look whole.
        for miss in misses:
            self._add_miss(call, miss, rates)

    def _add_miss(self, call: Call, miss: Missed, rates: TokenRates | None) -> None:
        tokens = miss.end - miss.start
        paid = rates.paid(call, miss.end) - rates.paid(call, miss.start) if rates else 0
        excess = paid - tokens * rates.read if rates else 0
        self.missed += tokens
        self.estimated += tokens * miss.estimated
        self.missed_cost += paid
        self.avoidable_cost += excess
        key = (miss.cause, miss.estimated, call.miss_reason)
        so_far, cost_so_far = self.misses.get(key, (0, 0))
        self.misses[key] = (so_far + tokens, cost_so_far + excess)

    def rollup_row(self) -> tuple:
        money = (self.cost, self.list_cost, self.read_cost, self.missed_cost, self.output_cost)
        return (
            *self._slice(),
            *(self.first.caller, self.place.inferred, self.first.time, self.last_at),
            *(self.requests, self.hits, self.unreported, self.unpriced),
            *(self.input, self.read, self.written, self.output),
            *(self.read + self.missed, self.estimated),
            *map(self._usd, (*money, self.task_cost, self.avoidable_cost)),
        )

    def miss_rows(self) -> Iterator[tuple]:
        for (cause, *rest), (tokens, cost) in self.misses.items():
            yield *self._slice(), str(cause), *rest, tokens, self._usd(cost)

    def _slice(self) -> tuple:
        call, place = self.first, self.place
        references = (call.prefix_id or None, place.version or None, place.release or None)
        return False, start_of(call.quarter), *references, call.model, place.environment

    def _usd(self, picos: int) -> Decimal | None:
        return usd(picos) if self.priced else None


def of(bookings: Iterable[Booking]) -> Iterator[Tally]:
    """Tallies of calls that come by prefix and time, each given as soon as it is whole."""
    tallies: dict[tuple, Tally] = {}
    period = None
    for booking in bookings:
        call, priced = booking.call, booking.rates is not None
        if period != (period := (call.prefix_id, call.time // QUARTER)):
            yield from tallies.values()
            tallies = {}
        key = (booking.place, call.model, call.caller, priced)
        if (tally := tallies.get(key)) is None:
            tally = tallies[key] = Tally(call, booking.place, priced)
        tally.add(call, booking.misses, booking.rates)
    yield from tallies.values()
