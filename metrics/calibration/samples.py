"""Sampling each version's first calls on each model, and saving the calibration they give."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from math import inf

import msgspec
from django.db.models import Q
from psycopg.rows import namedtuple_row

from metrics.calibration import sizes
from metrics.calibration.profiles import CacheProfiles
from metrics.calibration.sizes import SAMPLE_SIZE, SampledCall, SizeEstimate
from metrics.events import bulk, labels, pending_rebuilds, queries, retention
from metrics.events.attribution import ReleaseTimeline
from metrics.events.calls import Call, Periods
from metrics.events.pending_rebuilds import PeriodSets
from metrics.models import Calibration, Rollup
from metrics.periods import QUARTER, quarter_of
from prefixledger.documents.document import Document
from registry.models import Version

CalibrationKey = tuple[int, int, str]
"""The ids of a prefix and a version, and a model."""

Timelines = Mapping[int, ReleaseTimeline]
Samples = dict[CalibrationKey, list[SampledCall]]
Calibrations = dict[CalibrationKey, Calibration]

_decode = msgspec.msgpack.Decoder(list[SampledCall]).decode

_CALL_GROUPS = f"""
    SELECT due.*, call_group.* FROM {queries.PERIODS_SQL}, LATERAL (
        SELECT version_id, labels_id, min(time) AS first, max(time) AS last, count(*) AS calls
        FROM metrics_event
        WHERE prefix_id = due.prefix_id AND quarter = due.quarter AND reported AND NOT extra
        GROUP BY version_id, labels_id
    ) AS call_group WHERE due.prefix_id > 0 ORDER BY quarter
"""


def find_stale_periods(
    before: Mapping[int, CacheProfiles], after: Mapping[int, CacheProfiles]
) -> PeriodSets:
    """Return the periods whose figures used a profile that has changed."""
    return _find_affected_periods(_list_changed_keys(before, after))


def find_stale_calls(
    before: Mapping[int, CacheProfiles], after: Mapping[int, CacheProfiles], replaced: Calibrations
) -> tuple[set[int], PeriodSets]:
    """Like `find_stale_periods`, but return calls' digests in place of periods where it can.

    Until a sample is full, it lists every call whose misses depend on it. `replaced` are the
    calibrations as they were before `add_to_samples`.
    """
    changed = _list_changed_keys(before, after)
    rows = _load_calibrations([key for key in changed if key not in replaced]) | replaced
    digests, others = set[int](), []
    for key in changed:
        row, (old, new) = rows.get(key), (side[key[0]].get(key[1:]) for side in (before, after))
        sample = _decode(row.sample) if row and not row.sample_end else []
        if not (sample and all(c.digest for c in sample) and old and new and old.size and new.size):
            others.append(key)
        elif old.differs_only_in_history(new):
            digests.update(call.digest for call in sample if not call.conversation)
        else:
            digests.update(call.digest for call in sample)
    return digests, _find_affected_periods(others)


def _list_changed_keys(
    before: Mapping[int, CacheProfiles], after: Mapping[int, CacheProfiles]
) -> list[CalibrationKey]:
    # A new profile counts too: calls without cache fields warm the cache only once it has a size.
    return [
        (prefix, *key)
        for prefix in {*before, *after}
        for key in before[prefix].keys() | after[prefix].keys()
        if before[prefix].get(key) != after[prefix].get(key)
    ]


def add_to_samples(calls: Iterable[Call], timelines: Timelines) -> Calibrations | None:
    """Add the calls that are among a version's first.

    Return the calibrations that this replaced, or None if no sample changed.
    """
    groups: defaultdict[CalibrationKey, list[Call]] = defaultdict(list)
    for call in calls:
        if call.prefix_id and call.reported and not call.extra:
            timeline = timelines[call.prefix_id]
            if version := _resolve_version(timeline, call.version_id, call.time, call.environment):
                groups[call.prefix_id, version, call.model].append(call)
    rows = Calibration.objects.filter(version__in={version for _, version, _ in groups})
    ends = {
        (p, v, m): end
        for p, v, m, end in rows.values_list("prefix", "version", "model", "sample_end")
    }
    early: Samples = {}
    for key, group in groups.items():
        end = ends.get(key) or inf
        if sampled := [SampledCall.from_call(call) for call in group if call.time <= end]:
            early[key] = sampled
    if not early:
        return None
    stored = _load_calibrations(early)
    for key in early.keys() & stored.keys():
        early[key] += _decode(stored[key].sample)
    _save_samples({key: sorted(sample)[:SAMPLE_SIZE] for key, sample in early.items()}, stored)
    return stored


def update_samples(periods: Periods, timelines: Timelines) -> bool:
    """Update each version's sample from these periods, and return True if any of them changed."""
    since = min(map(min, periods.values()), default=0) * QUARTER
    rows = Calibration.objects.filter(prefix__in=list(periods))
    stored = _index_by_key(rows.filter(Q(sample_end=None) | Q(sample_end__gte=since)))
    settled = set(rows.filter(sample_end__lt=since).values_list("prefix", "version", "model"))
    samples = _build_samples(stored, settled, periods, timelines)
    changed = {
        key: sample
        for key, sample in samples.items()
        if key not in stored or stored[key].sample != msgspec.msgpack.encode(sample)
    }
    if changed:
        _save_samples(changed, stored)

    # A full sample that lost a call needs a replacement from later periods.
    short = [
        key for key, row in stored.items() if row.sample_end and len(samples[key]) < SAMPLE_SIZE
    ]
    if short:
        further = _find_affected_periods(short)
        for prefix, _, _ in short:
            further[prefix].update(periods[prefix])  # These may have no rollups yet.
        update_samples(retention.drop_purged(further), timelines)
    return bool(changed)


def recalibrate_all() -> None:
    """Calculate every calibration again from its sample, with the current cache rules."""
    stored = _index_by_key(Calibration.objects.all())
    _save_samples({key: _decode(row.sample) for key, row in stored.items()}, stored)


def _load_calibrations(keys: Collection[CalibrationKey]) -> Calibrations:
    """Load at least these calibrations."""
    versions, models = {key[1] for key in keys}, {key[2] for key in keys}
    return _index_by_key(Calibration.objects.filter(version__in=versions, model__in=models))


def _index_by_key(rows: Iterable[Calibration]) -> Calibrations:
    return {(row.prefix_id, row.version_id, row.model): row for row in rows}


def _build_samples(
    stored: Calibrations,
    settled: set[CalibrationKey],
    periods: Periods,
    timelines: Timelines,
) -> Samples:
    samples: Samples = defaultdict(list)
    for key, row in stored.items():
        renewed = periods[row.prefix_id]
        samples[key] = [s for s in _decode(row.sample) if quarter_of(s.time) not in renewed]
    ends = dict.fromkeys(settled, -inf)
    ends |= {key: row.sample_end or inf for key, row in stored.items()}
    wanted = pending_rebuilds.group_periods(_find_periods_to_sample(periods, ends, timelines))
    for call in queries.load_calls(wanted) if wanted else ():
        prefix = call.prefix_id
        version = _resolve_version(timelines[prefix], call.version_id, call.time, call.environment)
        key, counts = (prefix, version, call.model), version and call.reported and not call.extra
        if counts and call.time <= ends.get(key, inf) and call.quarter in wanted[prefix]:
            sample = samples[key]
            sample.append(SampledCall.from_call(call))
            if len(sample) == 2 * SAMPLE_SIZE:
                samples[key] = sorted(sample)[:SAMPLE_SIZE]
                ends[key] = samples[key][-1].time
    return {key: sorted(sample)[:SAMPLE_SIZE] for key, sample in samples.items()}


def _find_periods_to_sample(
    periods: Periods, ends: Mapping[CalibrationKey, float], timelines: Timelines
) -> Iterator[tuple[int, int]]:
    """Yield the periods that may hold a call early enough for a sample. Most hold none."""
    counted: Counter[CalibrationKey] = Counter()
    filled_in: dict[CalibrationKey, int] = {}
    groups = list(bulk.fetch_rows(_CALL_GROUPS, queries.encode_periods(periods), namedtuple_row))
    every_text = labels.load_labels({group.labels_id for group in groups})
    for group in groups:
        prefix, quarter, texts = group.prefix_id, group.quarter, every_text[group.labels_id]
        timeline = timelines[prefix]
        version = _resolve_version(timeline, group.version_id, group.first, texts["environment"])
        key = prefix, version, texts["model"]
        if not group.version_id and timeline.find_next_release_time(group.first) <= group.last:
            yield prefix, quarter  # These calls may belong to several versions.
        elif (
            version and group.first <= ends.get(key, inf) and quarter <= filled_in.get(key, quarter)
        ):
            counted[key] += group.calls
            if counted[key] >= SAMPLE_SIZE:
                filled_in[key] = quarter
            yield prefix, quarter


def _resolve_version(timeline: ReleaseTimeline, named: int, time: float, environment: str) -> int:
    return named or timeline.attribute_call(time, 0, 0, environment).version


def _save_samples(samples: Samples, stored: Calibrations) -> None:
    Calibration.objects.filter(pk__in=[stored[key].pk for key in samples if key in stored]).delete()
    versions = Version.objects.only("digest").in_bulk({version for _, version, _ in samples})
    rows = [
        _build_calibration(prefix, versions[version], model, sample)
        for (prefix, version, model), sample in sorted(samples.items())
        if sample
    ]
    bulk.insert_instances(Calibration, rows)
    _correct_estimates({prefix for prefix, _, _ in samples})


def _correct_estimates(prefix_ids: set[int]) -> None:
    """Scale each unmeasured estimate by the error of the last version that was measured."""
    errors: dict[tuple[int, str], float] = {}
    rows = Calibration.objects.filter(prefix__in=prefix_ids)
    names = ("pk", "prefix_id", "model", "measured", "tokens", "estimated_tokens", "min_input")
    for row in rows.order_by("version_id").values_list(*names, named=True):
        if row.measured:
            errors[row.prefix_id, row.model] = row.tokens / (
                row.estimated_tokens or row.tokens or 1
            )
            continue
        error = errors.get((row.prefix_id, row.model), 1)
        if row.tokens != (tokens := min(round(row.estimated_tokens * error), row.min_input)):
            rows.filter(pk=row.pk).update(tokens=tokens)


def _build_calibration(
    prefix: int, version: Version, model: str, sample: list[SampledCall]
) -> Calibration:
    expected = _estimate_size(version.digest, model)
    tokens, measured, min_input = sizes.measure_size(sample, expected)
    return Calibration(
        prefix_id=prefix,
        version=version,
        model=model,
        tokens=tokens,
        measured=measured,
        history_share=sizes.measure_history_share(sample, tokens),
        max_history=sizes.measure_max_history(sample),
        estimated_tokens=expected.estimate,
        min_input=min_input,
        stable_share=expected.stable_share,
        lifetime=expected.lifetime,
        sample=msgspec.msgpack.encode(sample),
        sample_end=sample[-1].time if len(sample) == SAMPLE_SIZE else None,
    )


@lru_cache(maxsize=10_000)
def _estimate_size(digest: str, model: str) -> SizeEstimate:
    return SizeEstimate.from_document(_load_document(digest), model)


@lru_cache(maxsize=1)  # Samples are saved in the order of their versions.
def _load_document(digest: str) -> Document:
    return Version.objects.get(digest=digest).document


def _find_affected_periods(keys: Iterable[CalibrationKey]) -> PeriodSets:
    prefixes, models = set(), defaultdict(list)
    for prefix, version, model in keys:
        prefixes.add(prefix)
        models[version].append(model)
    wanted = Q(
        *(Q(version=version, model__in=of) for version, of in models.items()), _connector=Q.OR
    )
    return pending_rebuilds.list_periods(Rollup.objects.filter(wanted, prefix__in=prefixes))
