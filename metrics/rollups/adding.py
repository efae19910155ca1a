"""Adding stored calls to the figures, at a cost that does not depend on what is already there.

A call's causes depend on a few neighbours: the previous call of its conversation, and the runs of
its cache entries. So a new call can change the causes of only a few stored calls. Those are costed
twice, without the new calls and with them, and the difference is added to the figures.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from copy import copy

from msgspec.structs import replace

from metrics.calibration import samples
from metrics.calibration.profiles import load_profiles
from metrics.events import pending_rebuilds, queries
from metrics.events.calls import Call
from metrics.events.pending_rebuilds import PeriodSets
from metrics.periods import quarter_of, quarter_offsets
from metrics.rollups import cache_runs
from metrics.rollups.accounting import AccountingContext, CostedCall
from metrics.rollups.cache_runs import ANY_VARIANT, Run, RunCollector
from metrics.rollups.causes import MissClassifier
from metrics.rollups.sums import Sums
from metrics.rollups.tallies import tally_calls


def add_calls(added: Collection[Call], removed: Collection[Call]) -> PeriodSets:
    """Update the figures, and return the periods that only a rebuild can make exact.

    `added` must already be in the events table. `removed` are the rows that merging replaced, and
    whoever removed them has queued their periods.
    """
    context = AccountingContext({call.prefix_id for call in (*added, *removed)})
    earlier_profiles = context.profiles
    recalibrated, stale = _recalibrate(context, added)
    changed = [*added, *removed, *recalibrated]
    context.start_at(min(call.time for call in changed))
    earlier = copy(context)
    earlier.profiles = earlier_profiles

    stored_runs = _load_nearby_runs(changed, context)
    digests = {run.first_digest for run in stored_runs if run.starts_at >= context.since}
    digests.update(call.digest for call in recalibrated)
    neighbours = _group_by_prefix(queries.load_neighbours(changed, digests, excluding=added))
    new, gone, runs = _group_by_prefix(added), _group_by_prefix(removed), defaultdict(list)
    for run in sorted(stored_runs, key=lambda run: run.starts_at):
        runs[run.prefix_id].append(run)

    sums, collector = Sums(), RunCollector()
    for prefix in context.prefix_ids:
        known = neighbours[prefix]
        before = _cost_calls(earlier, prefix, [*known, *gone[prefix]], runs[prefix])
        after = _cost_calls(context, prefix, [*known, *new[prefix]], runs[prefix])
        were, are = ({each.call.identity: each for each in side} for side in (before, after))
        sums.add(tally_calls(each for each in after if were.get(each.call.identity) != each))
        sums.add(tally_calls(each for each in before if are.get(each.call.identity) != each), -1)
        _collect_runs(collector, after, {call.identity for call in known}, runs[prefix])
        stale[prefix].update(_find_displaced_first_calls(context, after, were.keys()))
    sums.add_days()
    sums.add_to_stored()
    cache_runs.replace_runs(stored_runs, collector.runs)
    return stale


def _recalibrate(
    context: AccountingContext, added: Collection[Call]
) -> tuple[list[Call], PeriodSets]:
    """Update the profiles. Return the stored calls to cost again, and the periods to rebuild."""
    if (replaced := samples.add_to_samples(added, context.timelines)) is None:
        return [], pending_rebuilds.group_periods(())
    earlier, context.profiles = context.profiles, load_profiles(context.prefix_ids)
    digests, stale = samples.find_stale_calls(earlier, context.profiles, replaced)
    return [c for c in queries.load_by_digest(digests) if c.prefix_id in context.prefix_ids], stale


def _load_nearby_runs(changed: list[Call], context: AccountingContext) -> dict[Run, int]:
    """Load the runs that may be warm at a changed call, or may start while it keeps one warm."""
    reach = {p: quarter_offsets(context.profiles[p].max_lifetime) for p in context.prefix_ids}
    uses = {(call.prefix_id, call.quarter, call.variant) for call in changed}

    def list_near(prefix: int, quarter: int) -> Iterator[tuple[int, int]]:
        return ((prefix, quarter + way * step) for step in reach[prefix] for way in (-1, 1))

    periods = {near for period in {use[:2] for use in uses} for near in list_near(*period)}
    runs = cache_runs.load_variant_runs((*period, ANY_VARIANT) for period in periods)
    # A variant has runs only in the periods in which its version has one.
    busy = {(run.prefix_id, run.quarter) for run in runs}
    if variants := {
        (*near, variant)
        for prefix, quarter, variant in uses
        if variant
        for near in busy.intersection(list_near(prefix, quarter))
    }:
        runs |= cache_runs.load_variant_runs(variants)
    return {run: id for run, id in runs.items() if run.expires_at >= context.since}


def _cost_calls(
    context: AccountingContext, prefix: int, calls: list[Call], runs: list[Run]
) -> list[CostedCall]:
    classifier = MissClassifier({(run.entry, run.starts_at): run.expires_at for run in runs})
    for run in runs:
        if run.starts_at < context.since:
            classifier.keep_warm(run.entry, run.expires_at)
    return list(
        context.cost_prefix(prefix, queries.sort_calls(_count_tasks_once(calls)), classifier)
    )


def _count_tasks_once(calls: list[Call]) -> Iterator[Call]:
    """Leave `success` only on the last successful call of each task."""
    successes = [call for call in calls if call.success and call.task and not call.extra]
    last = {
        call.task: call for call in sorted(successes, key=lambda c: (c.time, c.digest, c.input))
    }
    for call in calls:
        is_repeat = call.success and last.get(call.task) is not call
        yield replace(call, success=False) if is_repeat else call


def _collect_runs(
    collector: RunCollector,
    costed: list[CostedCall],
    stored: set[tuple[int, int, int]],
    runs: list[Run],
) -> None:
    """Join one prefix's loaded runs with the uses of its new calls."""
    uses = [(r.starts_at, r.entry, r.expires_at, r.first_digest, r.prefix_id) for r in runs]
    # Among calls at the same moment, the one that was costed first starts the run.
    place = {(each.call.time, each.call.digest): at for at, each in enumerate(costed)}
    for each in costed:
        if (call := each.call).identity not in stored:
            uses += (
                (call.time, entry, each.warm_until, call.digest, call.prefix_id)
                for entry in each.entries
            )
    uses.sort(key=lambda use: (use[0], place.get((use[0], use[3]), 0)))
    for time, entry, until, digest, prefix in uses:
        collector.add_use(prefix, entry, time, until, digest)


def _find_displaced_first_calls(
    context: AccountingContext, costed: list[CostedCall], stored: Collection[tuple[int, int, int]]
) -> Iterator[int]:
    """Yield the quarter-hours whose first call of a release is no longer the first."""
    for each in costed:
        if each.is_first and each.call.identity not in stored:
            key = (each.attribution.version, each.attribution.release, each.call.model)
            if time := context.get_first_calls(each.call.prefix_id).get(key):
                yield quarter_of(time)


def _group_by_prefix(calls: Iterable[Call]) -> defaultdict[int, list[Call]]:
    groups: defaultdict[int, list[Call]] = defaultdict(list)
    for call in calls:
        groups[call.prefix_id].append(call)
    return groups
