"""Which version and release a call belongs to."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from math import inf
from typing import NamedTuple

from registry.models import Environment, Release

PRODUCTION = Environment.PRODUCTION


class TimelineEntry(NamedTuple):
    """A release, as far as attribution needs it."""

    time: float
    release: int
    version: int
    environment: str
    canary: bool = False


class Attribution(NamedTuple):
    """Where a call counts. A version or release of 0 is none."""

    version: int
    release: int
    environment: str
    inferred: bool = False


class _AttributionSeries:
    def __init__(self) -> None:
        self.times: list[float] = []
        self.places: list[Attribution] = []

    def add(self, time: float, place: Attribution) -> None:
        self.times.append(time)
        self.places.append(place)

    def at(self, time: float) -> Attribution | None:
        index = bisect_right(self.times, time)
        return self.places[index - 1] if index else None


class ReleaseTimeline:
    """One prefix's releases."""

    def __init__(self, releases: Iterable[TimelineEntry] = ()) -> None:
        self._named: dict[int, Attribution] = {}
        self._of_version: dict[tuple[int, str], _AttributionSeries] = defaultdict(
            _AttributionSeries
        )
        self._live: dict[str, _AttributionSeries] = defaultdict(_AttributionSeries)
        self._times: list[float] = []
        for served in sorted(releases):
            self._times.append(served.time)
            place = Attribution(
                version=served.version, release=served.release, environment=served.environment
            )
            self._named[served.release] = place
            self._of_version[served.version, served.environment].add(served.time, place)
            self._of_version[served.version, ""].add(served.time, place)
            # A call that names no version cannot be told from the control's.
            if not served.canary:
                self._live[served.environment].add(served.time, place._replace(inferred=True))

    def steady_until(self, time: float) -> float:
        """When the next release comes. Until then, `locate` answers as it does at `time`."""
        index = bisect_right(self._times, time)
        return self._times[index] if index < len(self._times) else inf

    def locate(self, time: float, version: int, release: int, environment: str) -> Attribution:
        if release in self._named:
            return self._named[release]
        if not version:
            live = self._live[environment or PRODUCTION].at(time)
            return live or Attribution(0, 0, environment)
        likeliest = self._of_version[version, environment or PRODUCTION]
        if earlier := likeliest.at(time):
            return earlier
        anywhere = self._of_version[version, environment]
        later = likeliest.places or anywhere.places
        return anywhere.at(time) or (later[0] if later else Attribution(version, 0, environment))


def load_timelines(prefix_ids: Iterable[int]) -> defaultdict[int, ReleaseTimeline]:
    served = defaultdict(list)
    releases = Release.objects.filter(prefix__in=list(prefix_ids))
    for row in releases.values(
        "prefix", "created_at", "id", "version", "environment__name", "kind"
    ):
        release = TimelineEntry(
            time=row["created_at"].timestamp(),
            release=row["id"],
            version=row["version"],
            environment=row["environment__name"],
            canary=row["kind"] == Release.Kind.CANARY,
        )
        served[row["prefix"]].append(release)
    return defaultdict(
        ReleaseTimeline, {prefix: ReleaseTimeline(each) for prefix, each in served.items()}
    )
