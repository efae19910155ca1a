"""Which version and release a call belongs to."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from math import inf
from typing import NamedTuple

from registry.models import Environment, Release

PRODUCTION = Environment.PRODUCTION


class TimelineEntry(NamedTuple):
    """The fields of a release that attribution needs."""

    time: float
    release: int
    version: int
    environment: str
    canary: bool = False


class Attribution(NamedTuple):
    """The version and release that a call counts towards. An id of 0 means none."""

    version: int
    release: int
    environment: str
    inferred: bool = False
    batched: bool = False


class _Series:
    """Attributions in order of time, each valid until the next."""

    def __init__(self) -> None:
        self.times: list[float] = []
        self.attributions: list[Attribution] = []

    def add(self, time: float, attribution: Attribution) -> None:
        self.times.append(time)
        self.attributions.append(attribution)

    def find(self, time: float) -> Attribution | None:
        index = bisect_right(self.times, time)
        return self.attributions[index - 1] if index else None


class ReleaseTimeline:
    """One prefix's releases."""

    def __init__(self, releases: Iterable[TimelineEntry]) -> None:
        self._by_release: dict[int, Attribution] = {}
        self._by_version: dict[tuple[int, str], _Series] = defaultdict(_Series)
        self._live: dict[str, _Series] = defaultdict(_Series)
        self._times: list[float] = []
        for entry in sorted(releases):
            self._times.append(entry.time)
            attribution = Attribution(
                version=entry.version, release=entry.release, environment=entry.environment
            )
            self._by_release[entry.release] = attribution
            self._by_version[entry.version, entry.environment].add(entry.time, attribution)
            self._by_version[entry.version, ""].add(entry.time, attribution)
            # A call that names no version is counted for the control, never for the canary.
            if not entry.canary:
                self._live[entry.environment].add(entry.time, attribution._replace(inferred=True))

    def find_next_release_time(self, time: float) -> float:
        """Return the time of the next release. Attribution does not change before then."""
        index = bisect_right(self._times, time)
        return self._times[index] if index < len(self._times) else inf

    def attribute_call(
        self, time: float, version: int, release: int, environment: str
    ) -> Attribution:
        if release in self._by_release:
            return self._by_release[release]
        if not version:
            live = self._live[environment or PRODUCTION].find(time)
            return live or Attribution(0, 0, environment)
        likeliest = self._by_version[version, environment or PRODUCTION]
        if earlier := likeliest.find(time):
            return earlier
        anywhere = self._by_version[version, environment]
        later = likeliest.attributions or anywhere.attributions
        return anywhere.find(time) or (later[0] if later else Attribution(version, 0, environment))


def load_timelines(prefix_ids: Iterable[int]) -> dict[int, ReleaseTimeline]:
    entries: dict[int, list[TimelineEntry]] = {prefix: [] for prefix in prefix_ids}
    releases = Release.objects.filter(prefix__in=list(entries))
    for row in releases.values(
        "prefix", "created_at", "id", "version", "environment__name", "kind"
    ):
        entry = TimelineEntry(
            time=row["created_at"].timestamp(),
            release=row["id"],
            version=row["version"],
            environment=row["environment__name"],
            canary=row["kind"] == Release.Kind.CANARY,
        )
        entries[row["prefix"]].append(entry)
    return {prefix: ReleaseTimeline(each) for prefix, each in entries.items()}
