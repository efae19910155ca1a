"""Each call with all that is known of it: its release, its misses and its price."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import groupby
from math import inf
from operator import attrgetter

from django.db.models import Min
from msgspec import Struct

from metrics import calls
from metrics.attribution import Place, Timeline, timelines
from metrics.calibration import profiles_of
from metrics.calls import Call, Periods
from metrics.causes import Memory, Missed, Profiles
from metrics.models import Rollup
from metrics.periods import QUARTER, quarter_of
from metrics.pricing import PriceBook, TokenRates
from registry import clock

Firsts = dict[tuple[int, int, str], float]
"""When each version, release and model was first called."""


class Booking(Struct, frozen=True, gc=False):
    call: Call
    place: Place
    misses: list[Missed]
    rates: TokenRates | None

    @property
    def reusable(self) -> int:
        """Unknown, and so 0, where the provider does not report on its cache."""
        return self.misses[-1].end if self.misses else self.call.read


def book(
    stream: Iterator[Call], timeline: Timeline, profiles: Profiles, firsts: Firsts
) -> Iterator[tuple[Call, Place, list[Missed]]]:
    """Place one prefix's calls, given in time order, and explain their misses. Pure."""
    memory, firsts = Memory(), dict(firsts)
    for call in stream:
        place = timeline.place(call)
        key = (place.version, place.release, call.model)
        if first := call.time <= firsts.get(key, inf):
            firsts[key] = -inf
        misses = []
        if not call.extra:
            profile = profiles[place.version, call.model]
            misses = memory.misses(call, place.version, profile, first)
            memory.remember(call, place.version, profile)
        yield call, place, misses


def in_periods(periods: Periods) -> Iterator[Booking]:
    """The stored calls of these periods, by prefix and time."""
    timeline, profiles, firsts = timelines(periods), profiles_of(periods), first_calls(periods)
    reach = {prefix: profiles[prefix].reach for prefix in periods}
    prices = PriceBook()
    for prefix, stream in groupby(calls.load(periods, reach), attrgetter("prefix_id")):
        wanted = set(periods[prefix])
        for call, place, misses in book(stream, timeline[prefix], profiles[prefix], firsts[prefix]):
            if call.time // QUARTER in wanted:
                yield Booking(call, place, misses, prices.rates(call))


def bookings(prefix_id: int, start: datetime, end: datetime | None = None) -> Iterator[Booking]:
    """One prefix's calls in a range of time, read a few hours at a go."""
    since, until = start.timestamp(), (end or clock.now()).timestamp()
    rows = Rollup.objects.quarters(start, end or clock.now()).filter(prefix=prefix_id)
    quarters = sorted({quarter_of(at.timestamp()) for at in rows.values_list("start", flat=True)})
    for index in range(0, len(quarters), 32):
        found = in_periods({prefix_id: quarters[index : index + 32]})
        yield from (booking for booking in found if since <= booking.call.time < until)


def first_calls(periods: Periods) -> defaultdict[int, Firsts]:
    firsts: defaultdict[int, Firsts] = defaultdict(dict)
    days = Rollup.objects.days().filter(prefix__in=list(periods), version__isnull=False)
    for prefix, version, release, model, time in days.values_list(
        "prefix", "version", "release", "model"
    ).annotate(time=Min("first_at")):
        firsts[prefix][version, release or 0, model] = time
    return firsts
