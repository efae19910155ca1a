"""Keeping each version's calibration in step with its first calls."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from math import inf
from operator import attrgetter

import msgspec

from metrics.accounting import bulk, calls, sizes
from metrics.accounting.attribution import timelines
from metrics.accounting.calls import Periods
from metrics.accounting.causes import Profile, Profiles
from metrics.accounting.sizes import SAMPLE_SIZE, Layout, Seen
from metrics.ingest import dirty, retention
from metrics.ingest.dirty import PeriodSets
from metrics.models import Calibration, Rollup
from metrics.periods import quarter_of
from prefixledger.rules import rule_for
from registry.models import Version

Key = tuple[int, int, str]
"""The ids of a prefix and a version, and a model."""

_decode = msgspec.msgpack.Decoder(list[Seen]).decode

_CANDIDATES = f"""
    SELECT due.prefix_id, version_id, model, environment,
        time, read, input - tail, written, coalesce(variant, 0)
    FROM {calls.DUE}, {calls.EVENTS}
    WHERE due.prefix_id > 0 AND reported AND NOT extra AND NOT EXISTS (
        SELECT FROM metrics_calibration AS known
        WHERE known.version_id = event.version_id AND known.model = event.model AND until < time
    )
"""


def profiles_of(prefix_ids: Iterable[int]) -> defaultdict[int, Profiles]:
    found: defaultdict[int, Profiles] = defaultdict(Profiles)
    rows = Calibration.objects.filter(prefix__in=list(prefix_ids)).defer("sample")
    for prefix, group in groupby(
        rows.order_by("prefix_id", "version_id", "model"), attrgetter("prefix_id")
    ):
        share = 0.0
        for row in group:
            # A version that never hits cannot show its share, so it takes the one before it.
            share = share if row.history_share is None else row.history_share
            rule = rule_for(row.model)
            stable = sizes.stable_tokens(rule, row.tokens, row.stable_share)
            profile = Profile(rule, row.lifetime, row.tokens, stable, row.measured, share)
            found[prefix][row.version_id, row.model] = profile
    return found


def update(periods: Periods) -> PeriodSets:
    """Take in the calls of these periods, and return the periods that this puts out of date."""
    before = profiles_of(periods)
    stored = _by_key(Calibration.objects.filter(prefix__in=list(periods)))
    samples = _resample(stored, periods)
    _save({key: new for key, new in samples.items() if _differs(stored.get(key), new)}, stored)

    # A sample that lost a call must look further on for another.
    short = [key for key, row in stored.items() if row.until and len(samples[key]) < SAMPLE_SIZE]
    if short:
        update(retention.unpurged(_periods_with(short)))
    return _periods_with(_changed(before))


def refresh() -> None:
    """Judge every sample again, by the cache rules as they now stand."""
    stored = _by_key(Calibration.objects.all())
    _save({key: _decode(row.sample) for key, row in stored.items()}, stored)


def _by_key(rows: Iterable[Calibration]) -> dict[Key, Calibration]:
    return {(row.prefix_id, row.version_id, row.model): row for row in rows}


def _resample(stored: dict[Key, Calibration], periods: Periods) -> dict[Key, list[Seen]]:
    samples: dict[Key, list[Seen]] = defaultdict(list)
    for key, row in stored.items():
        renewed = periods[key[0]]
        samples[key] = [s for s in _decode(row.sample) if quarter_of(s.time) not in renewed]
    ends = {key: row.until for key, row in stored.items() if row.until}
    for key, seen in _candidates(periods):
        if seen.time <= ends.get(key, inf):
            sample = samples[key]
            sample.append(seen)
            if len(sample) == 2 * SAMPLE_SIZE:
                samples[key] = sorted(sample)[:SAMPLE_SIZE]
                ends[key] = samples[key][-1].time
    return {key: sorted(sample)[:SAMPLE_SIZE] for key, sample in samples.items()}


def _candidates(periods: Periods) -> Iterator[tuple[Key, Seen]]:
    timeline = timelines(periods)
    for row in bulk.stream(_CANDIDATES, calls.due(periods)):
        prefix, version, model, environment, time = row[:5]
        if version := version or timeline[prefix].locate(time, 0, 0, environment).version:
            yield (prefix, version, model), Seen._make(row[4:])


def _differs(row: Calibration | None, sample: list[Seen]) -> bool:
    return row is None or row.sample != msgspec.msgpack.encode(sample)


def _save(samples: dict[Key, list[Seen]], stored: dict[Key, Calibration]) -> None:
    Calibration.objects.filter(pk__in=[stored[key].pk for key in samples if key in stored]).delete()
    versions = Version.objects.only("digest").in_bulk({version for _, version, _ in samples})
    rows = []
    for (prefix, version, model), sample in sorted(samples.items()):
        if sample:
            layout = _layout(versions[version].digest, model)
            rows.append(_calibration(prefix, version, model, sample, layout))
    Calibration.objects.bulk_create(rows)
    _correct_estimates({prefix for prefix, _, _ in samples})


def _correct_estimates(prefix_ids: set[int]) -> None:
    """An estimate is taken to be as far out as that of the last version that was measured."""
    errors: dict[tuple[int, str], float] = {}
    rows = Calibration.objects.filter(prefix__in=prefix_ids).defer("sample")
    for row in rows.order_by("version_id"):
        if row.measured:
            errors[row.prefix_id, row.model] = row.tokens / (row.estimate or row.tokens or 1)
            continue
        error = errors.get((row.prefix_id, row.model), 1)
        if row.tokens != (tokens := min(round(row.estimate * error), row.least_input)):
            rows.filter(pk=row.pk).update(tokens=tokens)


def _calibration(
    prefix: int, version: int, model: str, sample: list[Seen], layout: Layout
) -> Calibration:
    tokens, measured = sizes.size(sample, layout)
    return Calibration(
        prefix_id=prefix,
        version_id=version,
        model=model,
        tokens=tokens,
        measured=measured,
        history_share=sizes.history_share(sample, tokens),
        estimate=layout.estimate,
        least_input=min(seen.input for seen in sample),
        stable_share=layout.stable_share,
        lifetime=layout.lifetime,
        sample=msgspec.msgpack.encode(sample),
        until=sample[-1].time if len(sample) == SAMPLE_SIZE else None,
    )


@lru_cache(maxsize=10_000)
def _layout(digest: str, model: str) -> Layout:
    return Layout.of(Version.objects.get(digest=digest).document, model)


def _changed(before: dict[int, Profiles]) -> list[Key]:
    after = profiles_of(before)
    return [
        (prefix, *key)
        for prefix, profiles in before.items()
        for key, profile in profiles.items()
        if after[prefix].get(key) != profile
    ]


def _periods_with(keys: list[Key]) -> PeriodSets:
    # This may take in a few periods too many, which only rebuilds them to what they were.
    prefixes, versions, models = map(set, zip(*keys, strict=True)) if keys else ((), (), ())
    rows = Rollup.objects.filter(prefix__in=prefixes, version__in=versions, model__in=models)
    return dirty.periods_of(rows)
