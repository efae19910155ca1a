"""Each call with all that is known of it: its release, its misses and its price."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from math import inf
from operator import attrgetter

from django.db.models import Min
from msgspec import Struct

from metrics.accounting import events
from metrics.accounting.attribution import Place, timelines
from metrics.accounting.calls import Call, Periods
from metrics.accounting.causes import Memory, Missed, Profile
from metrics.accounting.pricing import PriceBook, TokenRates
from metrics.accounting.profiles import profiles_of
from metrics.models import Rollup
from metrics.periods import QUARTER

Firsts = dict[tuple[int, int, str], float]
"""When each version, release and model was first called."""


class Booking(Struct, frozen=True, gc=False):
    call: Call
    place: Place
    misses: list[Missed]
    rates: TokenRates | None


class Books:
    """What is known of some prefixes beside their calls, read once."""

    def __init__(self, prefix_ids: Iterable[int]) -> None:
        self.prefix_ids = list(prefix_ids)
        self.timelines = timelines(self.prefix_ids)
        self.profiles = profiles_of(self.prefix_ids)
        self.firsts = first_calls(self.prefix_ids)
        self.prices = PriceBook()

    def bookings(self, periods: Periods) -> Iterator[Booking]:
        """The stored calls of these periods, by prefix and time."""
        reach = {prefix: self.profiles[prefix].reach for prefix in periods}
        return chain.from_iterable(
            self._book(prefix, set(periods[prefix]), stream)
            for prefix, stream in groupby(events.load(periods, reach), attrgetter("prefix_id"))
        )

    def _book(self, prefix: int, quarters: set[int], stream: Iterator[Call]) -> Iterator[Booking]:
        """One prefix's calls in these quarters. The others in the stream only warm the cache."""
        timeline, profiles = self.timelines[prefix], self.profiles[prefix]
        memory, firsts, rates, until = Memory(), dict(self.firsts[prefix]), self.prices.rates, -inf
        for call in stream:
            if call.time >= until:
                # Up to the next quarter or release, calls that name the same are placed alike.
                until = min((call.quarter + 1) * QUARTER, timeline.steady_until(call.time))
                placed: dict[tuple, tuple[Place, Profile]] = {}
                due = call.quarter in quarters
            named, first = (call.version_id, call.release_id, call.environment, call.model), False
            if named not in placed:
                place = timeline.locate(
                    call.time,
                    version=call.version_id,
                    release=call.release_id,
                    environment=call.environment,
                )
                placed[named] = place, profiles[place.version, call.model]
                key = (place.version, place.release, call.model)
                first, firsts[key] = call.time <= firsts.get(key, inf), -inf
            place, profile = placed[named]
            if due:
                misses = [] if call.extra else memory.misses(call, place.version, profile, first)
                yield Booking(call, place, misses, rates(call))
            if not call.extra:
                memory.remember(call, place.version, profile)


def first_calls(prefix_ids: Iterable[int]) -> defaultdict[int, Firsts]:
    firsts: defaultdict[int, Firsts] = defaultdict(dict)
    days = Rollup.objects.days().filter(prefix__in=list(prefix_ids), version__isnull=False)
    for row in days.values("prefix", "version", "release", "model").annotate(time=Min("first_at")):
        firsts[row["prefix"]][row["version"], row["release"] or 0, row["model"]] = row["time"]
    return firsts
