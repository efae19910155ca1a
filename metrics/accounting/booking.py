"""Each call with all that is known of it: its release, its misses and its price."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, groupby
from math import inf
from operator import attrgetter

from django.db.models import Min
from msgspec import Struct

from metrics.accounting import calls
from metrics.accounting.attribution import Place, Timeline, timelines
from metrics.accounting.calibration import profiles_of
from metrics.accounting.calls import Call, Periods
from metrics.accounting.causes import Memory, Missed, Profiles
from metrics.accounting.pricing import PriceBook, TokenRates
from metrics.models import Rollup
from metrics.periods import QUARTER

Firsts = dict[tuple[int, int, str], float]
"""When each version, release and model was first called."""


class Booking(Struct, frozen=True, gc=False):
    call: Call
    place: Place
    misses: list[Missed]
    rates: TokenRates | None


def in_periods(periods: Periods) -> Iterator[Booking]:
    """The stored calls of these periods, by prefix and time."""
    timeline, profiles, firsts = timelines(periods), profiles_of(periods), first_calls(periods)
    reach = {prefix: profiles[prefix].reach for prefix in periods}
    prices = PriceBook()
    return chain.from_iterable(
        _book(stream, set(periods[key]), timeline[key], profiles[key], firsts[key], prices)
        for key, stream in groupby(calls.load(periods, reach), attrgetter("prefix_id"))
    )


def _book(
    stream: Iterator[Call],
    quarters: set[int],
    timeline: Timeline,
    profiles: Profiles,
    firsts: Firsts,
    prices: PriceBook,
) -> Iterator[Booking]:
    """One prefix's calls in these quarters. The others in the stream only warm the cache."""
    memory = Memory()
    for call in stream:
        place = timeline.locate(call.time, call.version_id, call.release_id, call.environment)
        version, release, _, _ = place
        key = (version, release, call.model)
        if first := call.time <= firsts.get(key, inf):
            firsts[key] = -inf
        profile = profiles[version, call.model]
        if call.time // QUARTER in quarters:
            misses = [] if call.extra else memory.misses(call, version, profile, first)
            yield Booking(call, place, misses, prices.rates(call))
        if not call.extra:
            memory.remember(call, version, profile)


def first_calls(periods: Periods) -> defaultdict[int, Firsts]:
    firsts: defaultdict[int, Firsts] = defaultdict(dict)
    days = Rollup.objects.days().filter(prefix__in=list(periods), version__isnull=False)
    for prefix, version, release, model, time in days.values_list(
        "prefix", "version", "release", "model"
    ).annotate(time=Min("first_at")):
        firsts[prefix][version, release or 0, model] = time
    return firsts
