"""Keeping each version's calibration in step with its first calls."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from math import inf

import msgspec
from django.db.models import Q
from psycopg.rows import namedtuple_row

from metrics.calibration import sizes
from metrics.calibration.profiles import load_profiles
from metrics.calibration.sizes import SAMPLE_SIZE, SampledCall, SizeEstimate
from metrics.events import bulk, labels, pending_rebuilds, queries, retention
from metrics.events.attribution import ReleaseTimeline
from metrics.events.calls import Periods
from metrics.events.pending_rebuilds import PeriodSets
from metrics.models import Calibration, Rollup
from metrics.periods import QUARTER, quarter_of
from metrics.rollups.accounting import AccountingContext
from registry.models import Version

CalibrationKey = tuple[int, int, str]
"""The ids of a prefix and a version, and a model."""

_decode = msgspec.msgpack.Decoder(list[SampledCall]).decode

_CALL_GROUPS = f"""
    SELECT due.*, kind.* FROM {queries.PERIODS_SQL}, LATERAL (
        SELECT version_id, labels_id, min(time) AS first, max(time) AS last, count(*) AS calls
        FROM metrics_event
        WHERE prefix_id = due.prefix_id AND quarter = due.quarter AND reported AND NOT extra
        GROUP BY version_id, labels_id
    ) AS kind WHERE due.prefix_id > 0 ORDER BY quarter
"""


def update_calibrations(periods: Periods, books: AccountingContext) -> PeriodSets:
    """Take the calls of these periods into `books`, and give the periods that this outdates."""
    if not _update_samples(periods, books.timelines):
        return pending_rebuilds.group_periods(())
    before, after = books.profiles, load_profiles(books.prefix_ids)
    books.profiles = after
    # A new one counts too: calls without cache fields warm the cache only once it has a size.
    return _find_affected_periods(
        (prefix, *key)
        for prefix in books.prefix_ids
        for key in before[prefix].keys() | after[prefix].keys()
        if before[prefix].get(key) != after[prefix].get(key)
    )


def _update_samples(periods: Periods, timelines: Mapping[int, ReleaseTimeline]) -> bool:
    """Gives whether any sample changed."""
    since = min(map(min, periods.values()), default=0) * QUARTER
    rows = Calibration.objects.filter(prefix__in=list(periods))
    stored = _index_by_key(rows.filter(Q(until=None) | Q(until__gte=since)))
    settled = set(rows.filter(until__lt=since).values_list("prefix", "version", "model"))
    samples = _build_samples(stored, settled, periods, timelines)
    changed = {key: new for key, new in samples.items() if _has_changed(stored.get(key), new)}
    if changed:
        _save_samples(changed, stored)

    # A sample that lost a call must look further on for another.
    short = [key for key, row in stored.items() if row.until and len(samples[key]) < SAMPLE_SIZE]
    if short:
        further = _find_affected_periods(short)
        for prefix, _, _ in short:
            further[prefix].update(periods[prefix])  # These may have no rollups yet.
        _update_samples(retention.drop_purged(further), timelines)
    return bool(changed)


def recalibrate_all() -> None:
    """Judge every sample again, by the cache rules as they now stand."""
    stored = _index_by_key(Calibration.objects.all())
    _save_samples({key: _decode(row.sample) for key, row in stored.items()}, stored)


def _index_by_key(rows: Iterable[Calibration]) -> dict[CalibrationKey, Calibration]:
    return {(row.prefix_id, row.version_id, row.model): row for row in rows}


def _build_samples(
    stored: dict[CalibrationKey, Calibration],
    settled: set[CalibrationKey],
    periods: Periods,
    timelines: Mapping[int, ReleaseTimeline],
) -> dict[CalibrationKey, list[SampledCall]]:
    samples: dict[CalibrationKey, list[SampledCall]] = defaultdict(list)
    for key, row in stored.items():
        renewed = periods[row.prefix_id]
        samples[key] = [s for s in _decode(row.sample) if quarter_of(s.time) not in renewed]
    ends = dict.fromkeys(settled, -inf) | {key: row.until or inf for key, row in stored.items()}
    wanted = pending_rebuilds.group_periods(_find_periods_to_sample(periods, ends, timelines))
    for call in queries.load_calls(wanted) if wanted else ():
        prefix = call.prefix_id
        version = _resolve_version(timelines[prefix], call.version_id, call.time, call.environment)
        key, counts = (prefix, version, call.model), version and call.reported and not call.extra
        if counts and call.time <= ends.get(key, inf) and call.quarter in wanted[prefix]:
            sample = samples[key]
            sample.append(SampledCall.of(call))
            if len(sample) == 2 * SAMPLE_SIZE:
                samples[key] = sorted(sample)[:SAMPLE_SIZE]
                ends[key] = samples[key][-1].time
    return {key: sorted(sample)[:SAMPLE_SIZE] for key, sample in samples.items()}


def _find_periods_to_sample(
    periods: Periods, ends: Mapping[CalibrationKey, float], timelines: Mapping[int, ReleaseTimeline]
) -> Iterator[tuple[int, int]]:
    """The periods that may hold a call early enough for a sample. Most hold none."""
    counted: Counter[CalibrationKey] = Counter()
    filled_in: dict[CalibrationKey, int] = {}
    for kind in bulk.stream_rows(_CALL_GROUPS, queries.encode_periods(periods), namedtuple_row):
        prefix, quarter, texts = kind.prefix_id, kind.quarter, labels.get_labels(kind.labels_id)
        version = _resolve_version(
            timelines[prefix], kind.version_id, kind.first, texts["environment"]
        )
        key = prefix, version, texts["model"]
        if not kind.version_id and timelines[prefix].steady_until(kind.first) <= kind.last:
            yield prefix, quarter  # These calls may belong to several versions.
        elif (
            version and kind.first <= ends.get(key, inf) and quarter <= filled_in.get(key, quarter)
        ):
            counted[key] += kind.calls
            if counted[key] >= SAMPLE_SIZE:
                filled_in[key] = quarter
            yield prefix, quarter


def _resolve_version(timeline: ReleaseTimeline, named: int, time: float, environment: str) -> int:
    return named or timeline.locate(time, 0, 0, environment).version


def _has_changed(row: Calibration | None, sample: list[SampledCall]) -> bool:
    return row is None or row.sample != msgspec.msgpack.encode(sample)


def _save_samples(
    samples: dict[CalibrationKey, list[SampledCall]], stored: dict[CalibrationKey, Calibration]
) -> None:
    Calibration.objects.filter(pk__in=[stored[key].pk for key in samples if key in stored]).delete()
    versions = Version.objects.only("digest").in_bulk({version for _, version, _ in samples})
    rows = []
    for (prefix, version, model), sample in sorted(samples.items()):
        if sample:
            layout = _estimate_size(versions[version].digest, model)
            rows.append(_build_calibration(prefix, version, model, sample, layout))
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


def _build_calibration(
    prefix: int, version: int, model: str, sample: list[SampledCall], layout: SizeEstimate
) -> Calibration:
    tokens, measured = sizes.measure_size(sample, layout)
    return Calibration(
        prefix_id=prefix,
        version_id=version,
        model=model,
        tokens=tokens,
        measured=measured,
        history_share=sizes.measure_history_share(sample, tokens),
        estimate=layout.estimate,
        least_input=min(seen.input for seen in sample),
        stable_share=layout.stable_share,
        lifetime=layout.lifetime,
        sample=msgspec.msgpack.encode(sample),
        until=sample[-1].time if len(sample) == SAMPLE_SIZE else None,
    )


@lru_cache(maxsize=10_000)
def _estimate_size(digest: str, model: str) -> SizeEstimate:
    return SizeEstimate.of(Version.objects.get(digest=digest).document, model)


def _find_affected_periods(keys: Iterable[CalibrationKey]) -> PeriodSets:
    prefixes, versions = set(), defaultdict(list)
    for prefix, version, model in keys:
        prefixes.add(prefix)
        versions[model].append(version)
    wanted = Q(*(Q(model=model, version__in=of) for model, of in versions.items()), _connector=Q.OR)
    return pending_rebuilds.list_periods(Rollup.objects.filter(wanted, prefix__in=prefixes))
