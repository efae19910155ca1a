"""Working out each stored call's release, misses and prices."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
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
from metrics.periods import DAY
from metrics.rollups.cache_runs import Entry, list_entries
from metrics.rollups.causes import MissClassifier, MissedRange

FirstCallKey = tuple[int, int, str]
"""The ids of a version and a release, and a model."""


class CostedCall(Struct, frozen=True, gc=False):
    call: Call
    attribution: Attribution
    misses: list[MissedRange]
    rates: TokenRates | None
    is_first: bool
    """Whether it is the first cacheable call of its release on its model."""
    entries: tuple[Entry, ...]
    """The cache entries that it keeps warm, which it does until `warm_until`."""
    warm_until: float


class AccountingContext:
    """The releases, calibrations and prices of some prefixes, loaded once for many calls.

    Calls before `since` serve only to explain later ones. They are costed only if they say how a
    task ended, and their causes may then be wrong.
    """

    since = 0.0

    def __init__(self, prefix_ids: Iterable[int]) -> None:
        self.prefix_ids = list(prefix_ids)
        self.timelines = load_timelines(self.prefix_ids)
        self.profiles = load_profiles(self.prefix_ids)
        self.prices = PriceBook()
        self._recent_calls: dict[int, dict[FirstCallKey, float]] = {}
        self._first_calls: dict[int, dict[FirstCallKey, float]] = {}

    def start_at(self, since: float) -> None:
        self.since, self._recent_calls = since, load_first_calls(self.prefix_ids, since - 2 * DAY)

    def get_first_calls(self, prefix: int) -> dict[FirstCallKey, float]:
        """Return when each version, release and model was first called, as first loaded."""
        if prefix not in self._first_calls:
            self._first_calls[prefix] = load_first_calls([prefix])[prefix]
        return self._first_calls[prefix]

    def cost_calls(self, periods: Periods) -> Iterator[CostedCall]:
        """Yield the stored calls of these periods, by prefix and time."""
        lookback = {prefix: self.profiles[prefix].max_lifetime for prefix in periods}
        calls = queries.load_calls(periods, lookback)
        for prefix, own in groupby(calls, attrgetter("prefix_id")):
            quarters = set(periods[prefix])
            costed = self.cost_prefix(prefix, own, MissClassifier())
            yield from (each for each in costed if each.call.quarter in quarters)

    def cost_prefix(
        self, prefix: int, calls: Iterable[Call], classifier: MissClassifier
    ) -> Iterator[CostedCall]:
        """Cost one prefix's calls, which must come by time."""
        timeline, profiles, until = self.timelines[prefix], self.profiles[prefix], -inf
        seen: set[FirstCallKey] = set()
        for call in calls:
            if call.time >= until:
                # Until the next release, the same names get the same attribution.
                until = timeline.find_next_release_time(call.time)
                known: dict[tuple, tuple[Attribution, CacheProfile, FirstCallKey]] = {}
            named, first = (call.version_id, call.release_id, call.environment, call.model), False
            if named not in known:
                attribution = timeline.attribute_call(
                    call.time,
                    version=call.version_id,
                    release=call.release_id,
                    environment=call.environment,
                )
                key = (attribution.version, attribution.release, call.model)
                known[named] = attribution, profiles[attribution.version, call.model], key
            attribution, profile, key = known[named]
            if call.extra and call.batch_requests:
                # Its requests were built long before it finished, from versions that nobody knows.
                attribution = Attribution(0, 0, attribution.environment, batched=True)
                key = (0, 0, call.model)
            is_cacheable = call.is_cacheable(profile.rule.minimum)
            if is_cacheable and key not in seen:
                first = self._is_first(prefix, key, call.time)
                seen.add(key)
            version, misses = attribution.version, []
            is_costed = call.time >= self.since or call.success is not None
            warms = profile.size and is_cacheable and not call.extra
            entries = list_entries(call, version) if warms else ()
            if not call.extra:
                misses = classifier.find_misses(call, version, profile, first) if is_costed else []
                classifier.remember(call, version, entries, call.time + profile.lifetime)
            if is_costed:
                yield CostedCall(
                    call=call,
                    attribution=attribution,
                    misses=misses,
                    rates=self.prices.get_rates(call),
                    is_first=first,
                    entries=entries,
                    warm_until=call.time + profile.lifetime,
                )

    def _is_first(self, prefix: int, key: FirstCallKey, time: float) -> bool:
        # The last two days nearly always hold an earlier call, which spares reading all history.
        if not key[0] or time < self.since:
            return False
        if self._recent_calls.get(prefix, {}).get(key, inf) < time:
            return False
        return time <= self.get_first_calls(prefix).get(key, inf)


def load_first_calls(
    prefix_ids: Iterable[int], since: float = 0
) -> defaultdict[int, dict[FirstCallKey, float]]:
    times: defaultdict[int, dict[FirstCallKey, float]] = defaultdict(dict)
    days = Rollup.objects.days().filter(prefix__in=list(prefix_ids), version__isnull=False)
    if since:
        start, end = (datetime.fromtimestamp(since + n * DAY, UTC) for n in (0, 3))
        days = days.filter(start__range=(start, end))
    rows = days.exclude(first_cacheable_at=None).values("prefix", "version", "release", "model")
    for row in rows.annotate(time=Min("first_cacheable_at")):
        times[row["prefix"]][row["version"], row["release"] or 0, row["model"]] = row["time"]
    return times
