"""Working out each stored call's release, misses and prices."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from math import inf
from operator import attrgetter

from django.db.models import Min
from msgspec import Struct

from metrics.calibration.profiles import CacheProfile, load_profiles
from metrics.events import queries
from metrics.events.attribution import Attribution, load_timelines
from metrics.events.calls import Call, Periods
from metrics.events.pricing import PriceBook, TokenRates
from metrics.models import Rollup
from metrics.periods import QUARTER
from metrics.rollups.causes import MissClassifier, MissedRange

FirstCallTimes = dict[tuple[int, int, str], float]
"""When each version, release and model was first called."""


class CostedCall(Struct, frozen=True, gc=False):
    call: Call
    attribution: Attribution
    misses: list[MissedRange]
    rates: TokenRates | None


class AccountingContext:
    """The releases, calibrations and prices of some prefixes, loaded once for many calls."""

    def __init__(self, prefix_ids: Iterable[int]) -> None:
        self.prefix_ids = list(prefix_ids)
        self.timelines = load_timelines(self.prefix_ids)
        self.profiles = load_profiles(self.prefix_ids)
        self.first_calls = load_first_calls(self.prefix_ids)
        self.prices = PriceBook()

    def cost_calls(self, periods: Periods) -> Iterator[CostedCall]:
        """Yield the stored calls of these periods, by prefix and time."""
        lookback = {prefix: self.profiles[prefix].max_lifetime for prefix in periods}
        calls = queries.load_calls(periods, lookback)
        for prefix, own in groupby(calls, attrgetter("prefix_id")):
            yield from self._cost_prefix(prefix, set(periods[prefix]), own)

    def _cost_prefix(
        self, prefix: int, quarters: set[int], calls: Iterator[Call]
    ) -> Iterator[CostedCall]:
        """Yield one prefix's calls in these quarter-hours. The other calls only warm the cache."""
        timeline, profiles = self.timelines[prefix], self.profiles[prefix]
        classifier, first_calls, until = MissClassifier(), dict(self.first_calls[prefix]), -inf
        for call in calls:
            if call.time >= until:
                # Until the next quarter-hour or release, the same names get the same attribution.
                next_release = timeline.find_next_release_time(call.time)
                until = min((call.quarter + 1) * QUARTER, next_release)
                known: dict[tuple, tuple[Attribution, CacheProfile]] = {}
                is_due = call.quarter in quarters
            named, first = (call.version_id, call.release_id, call.environment, call.model), False
            if named not in known:
                attribution = timeline.attribute_call(
                    call.time,
                    version=call.version_id,
                    release=call.release_id,
                    environment=call.environment,
                )
                known[named] = attribution, profiles[attribution.version, call.model]
                key = (attribution.version, attribution.release, call.model)
                first, first_calls[key] = call.time <= first_calls.get(key, inf), -inf
            attribution, profile = known[named]
            version = attribution.version
            if is_due:
                misses = [] if call.extra else classifier.find_misses(call, version, profile, first)
                yield CostedCall(call, attribution, misses, self.prices.get_rates(call))
            if not call.extra:
                classifier.remember(call, version, profile)


def load_first_calls(prefix_ids: Iterable[int]) -> defaultdict[int, FirstCallTimes]:
    times: defaultdict[int, FirstCallTimes] = defaultdict(dict)
    days = Rollup.objects.days().filter(prefix__in=list(prefix_ids), version__isnull=False)
    for row in days.values("prefix", "version", "release", "model").annotate(time=Min("first_at")):
        times[row["prefix"]][row["version"], row["release"] or 0, row["model"]] = row["time"]
    return times
