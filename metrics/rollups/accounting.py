"""Each call with all that is known of it: its release, its misses and its price."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from math import inf
from operator import attrgetter

from django.db.models import Min
from msgspec import Struct

from metrics.calibration.profiles import load_profiles
from metrics.events import queries
from metrics.events.attribution import Attribution, load_timelines
from metrics.events.calls import Call, Periods
from metrics.events.pricing import PriceBook, TokenRates
from metrics.models import Rollup
from metrics.periods import QUARTER
from metrics.rollups.causes import CacheProfile, MissClassifier, MissedRange

FirstCallTimes = dict[tuple[int, int, str], float]
"""When each version, release and model was first called."""


class CostedCall(Struct, frozen=True, gc=False):
    call: Call
    place: Attribution
    misses: list[MissedRange]
    rates: TokenRates | None


class AccountingContext:
    """What is known of some prefixes beside their calls, read once."""

    def __init__(self, prefix_ids: Iterable[int]) -> None:
        self.prefix_ids = list(prefix_ids)
        self.timelines = load_timelines(self.prefix_ids)
        self.profiles = load_profiles(self.prefix_ids)
        self.firsts = load_first_calls(self.prefix_ids)
        self.prices = PriceBook()

    def bookings(self, periods: Periods) -> Iterator[CostedCall]:
        """The stored calls of these periods, by prefix and time."""
        reach = {prefix: self.profiles[prefix].reach for prefix in periods}
        return chain.from_iterable(
            self._book(prefix, set(periods[prefix]), stream)
            for prefix, stream in groupby(
                queries.load_calls(periods, reach), attrgetter("prefix_id")
            )
        )

    def _book(
        self, prefix: int, quarters: set[int], stream: Iterator[Call]
    ) -> Iterator[CostedCall]:
        """One prefix's calls in these quarters. The others in the stream only warm the cache."""
        timeline, profiles = self.timelines[prefix], self.profiles[prefix]
        memory, firsts, rates, until = (
            MissClassifier(),
            dict(self.firsts[prefix]),
            self.prices.rates,
            -inf,
        )
        for call in stream:
            if call.time >= until:
                # Up to the next quarter or release, calls that name the same are placed alike.
                until = min((call.quarter + 1) * QUARTER, timeline.steady_until(call.time))
                placed: dict[tuple, tuple[Attribution, CacheProfile]] = {}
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
                yield CostedCall(call, place, misses, rates(call))
            if not call.extra:
                memory.remember(call, place.version, profile)


def load_first_calls(prefix_ids: Iterable[int]) -> defaultdict[int, FirstCallTimes]:
    firsts: defaultdict[int, FirstCallTimes] = defaultdict(dict)
    days = Rollup.objects.days().filter(prefix__in=list(prefix_ids), version__isnull=False)
    for row in days.values("prefix", "version", "release", "model").annotate(time=Min("first_at")):
        firsts[row["prefix"]][row["version"], row["release"] or 0, row["model"]] = row["time"]
    return firsts
