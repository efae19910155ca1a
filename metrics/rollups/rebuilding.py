"""Rebuilding the figures of some periods from their events."""

from collections.abc import Iterable, Iterator

from django.db import transaction

from metrics.calibration import samples
from metrics.calibration.profiles import load_profiles
from metrics.events import bulk, pending_rebuilds, queries, retention
from metrics.events.calls import UNATTRIBUTED, Periods
from metrics.events.pending_rebuilds import PeriodSets
from metrics.locks import AdvisoryLock
from metrics.periods import DAY, QUARTER, QUARTERS_A_DAY, quarter_of
from metrics.rollups import cache_runs, tallies
from metrics.rollups.accounting import AccountingContext, CostedCall, load_first_calls
from metrics.rollups.cache_runs import RunCollector
from metrics.rollups.sums import Sums, SumsModel, select_period_rows
from registry.models import Prefix


@transaction.atomic
def queue_full_rebuild() -> None:
    """Calculate every calibration again, and queue every period of every prefix."""
    AdvisoryLock.FIGURES.acquire()
    samples.recalibrate_all()
    pending_rebuilds.queue_prefixes([UNATTRIBUTED, *Prefix.objects.values_list("pk", flat=True)])


def rebuild_periods(prefix: int, quarters: Iterable[int]) -> set[int]:
    """Rebuild a prefix's quarter-hours, and return those that this has put out of date."""
    periods = retention.drop_purged({prefix: set(quarters)})
    if not periods:
        return set()
    context, stale = AccountingContext([prefix]), set[int]()
    first_calls = context.get_first_calls(prefix)
    if samples.update_samples(periods, context.timelines):
        earlier, context.profiles = context.profiles, load_profiles([prefix])
        stale = samples.find_stale_periods(earlier, context.profiles)[prefix]
    runs = _rewrite_periods(periods, context)
    # A run that has changed affects the calls that come while it is warm.
    for run in cache_runs.replace_runs(cache_runs.load_period_runs(periods), runs):
        stale.update(range(run.quarter + 1, quarter_of(run.expires_at) + 1))
    stale -= periods[prefix]
    # Only a release's first call can miss as `release`. If it moved, rebuild both periods.
    for key, now in load_first_calls([prefix])[prefix].items():
        if (was := first_calls.get(key, now)) != now:
            stale |= {quarter_of(was), quarter_of(now)}
    return stale


def _rewrite_periods(periods: PeriodSets, context: AccountingContext) -> list[cache_runs.Run]:
    days = pending_rebuilds.group_periods(
        (prefix, quarter - quarter % QUARTERS_A_DAY)
        for prefix, quarters in periods.items()
        for quarter in quarters
    )
    for table in tallies.KEYS:
        _delete_rows(table, periods, QUARTER, daily=False)
        _delete_rows(table, days, DAY, daily=True)
    collector, sums = RunCollector(), Sums()
    sums.add(tallies.tally_calls(_collect_runs(context.cost_calls(periods), collector)))
    sums.insert()
    for table in tallies.KEYS:
        _sum_days(table, days)
    return collector.runs


def _collect_runs(costed: Iterable[CostedCall], collector: RunCollector) -> Iterator[CostedCall]:
    for each in costed:
        call = each.call
        for entry in each.entries:
            collector.add_use(call.prefix_id, entry, call.time, each.warm_until, call.digest)
        yield each


def _delete_rows(table: SumsModel, periods: Periods, seconds: int, *, daily: bool) -> None:
    ids = f"SELECT id FROM {_build_rows_sql(table, seconds, daily=daily)}"
    statement = f"DELETE FROM {table._meta.db_table} WHERE id = ANY(ARRAY({ids}))"
    bulk.execute_sql(statement, queries.encode_periods(periods))


def _sum_days(table: SumsModel, days: Periods) -> None:
    keys, values = tallies.KEYS[table], tallies.VALUES[table]
    groups = ", ".join(["since", *(f"slice.{key}" for key in keys)])
    ends = {"first_at": "min", "first_cacheable_at": "min", "last_at": "max"}
    sums = ", ".join(f"{ends.get(value, 'sum')}({value})" for value in values)
    bulk.execute_sql(
        f"INSERT INTO {table._meta.db_table} (daily, start, {', '.join(keys + values)})"
        f" SELECT true, {groups}, {sums}"
        f" FROM {_build_rows_sql(table, DAY, daily=False)} GROUP BY {groups}",
        queries.encode_periods(days),
    )


def _build_rows_sql(table: SumsModel, seconds: int, *, daily: bool) -> str:
    """Return SQL for the rows that start within `seconds` of each due period's start."""
    condition = f"daily = {daily} AND start >= since AND start < since + interval '{seconds} s'"
    return f"""
        {queries.PERIODS_SQL}, to_timestamp(quarter * {QUARTER}::float) AS since,
        {select_period_rows(table, condition)}
    """
