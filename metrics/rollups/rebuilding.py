"""Rebuilding the figures of a period from its events."""

from itertools import islice
from operator import itemgetter
from typing import Any

from metrics.calibration import samples
from metrics.calibration.profiles import load_profiles
from metrics.events import bulk, pending_rebuilds, queries, retention
from metrics.events.calls import UNATTRIBUTED, Periods
from metrics.events.pending_rebuilds import PeriodSets
from metrics.models import Miss, Rollup
from metrics.periods import DAY, QUARTER, QUARTERS_A_DAY, quarter_of, quarter_offsets
from metrics.rollups import tallies
from metrics.rollups.accounting import AccountingContext, load_first_calls

_TALLIES_PER_COPY = 20_000
SumsModel = type[Rollup | Miss]


def rebuild_periods(periods: PeriodSets) -> None:
    """Bring these periods up to date, and any others whose figures rest on them."""
    periods = retention.drop_purged(periods)
    context = AccountingContext(periods)
    earlier, stale = context.profiles, pending_rebuilds.group_periods(())
    if samples.update_samples(periods, context.timelines):
        context.profiles = load_profiles(context.prefix_ids)
        stale = samples.find_stale_periods(earlier, context.profiles)
    for prefix in context.prefix_ids:
        # A call that was added or removed affects the calls within one cache lifetime after it.
        lifetime = max(earlier[prefix].max_lifetime, context.profiles[prefix].max_lifetime)
        ahead = quarter_offsets(lifetime)
        periods[prefix] = {q + step for q in periods[prefix] | stale[prefix] for step in ahead}
    while periods := retention.drop_purged(periods):
        _rewrite_periods(periods, context)
        # Only a release's first call can miss as `release`. If it moved, rebuild both periods.
        before, context.first_calls = context.first_calls, load_first_calls(periods)
        periods = pending_rebuilds.group_periods(
            (prefix, quarter_of(time))
            for prefix, first_calls in context.first_calls.items()
            for key, now in first_calls.items()
            if (was := before[prefix].get(key, now)) != now
            for time in (was, now)
        )


def _rewrite_periods(periods: Periods, context: AccountingContext) -> None:
    days = pending_rebuilds.group_periods(
        (prefix, quarter - quarter % QUARTERS_A_DAY)
        for prefix, quarters in periods.items()
        for quarter in quarters
    )
    for table in tallies.KEYS:
        _delete_rows(table, periods, QUARTER, daily=False)
        _delete_rows(table, days, DAY, daily=True)

    found = tallies.tally_calls(context.cost_calls(periods))
    while some := list(islice(found, _TALLIES_PER_COPY)):
        _insert_rows(Rollup, [tally.build_rollup_row() for tally in some])
        _insert_rows(Miss, [row for tally in some for row in tally.build_miss_rows()])

    for table in tallies.KEYS:
        _sum_days(table, days)


def _delete_rows(table: SumsModel, periods: Periods, seconds: int, *, daily: bool) -> None:
    ids = f"SELECT id FROM {_build_rows_sql(table, seconds, daily=daily)}"
    statement = f"DELETE FROM {table._meta.db_table} WHERE id = ANY(ARRAY({ids}))"
    bulk.execute_sql(statement, queries.encode_periods(periods))


def _insert_rows(table: SumsModel, rows: list[dict[str, Any]]) -> None:
    columns = ("daily", "start", *tallies.KEYS[table], *tallies.VALUES[table])
    bulk.copy_rows(table._meta.db_table, columns, map(itemgetter(*columns), rows))


def _sum_days(table: SumsModel, days: Periods) -> None:
    keys, values = tallies.KEYS[table], tallies.VALUES[table]
    groups = ", ".join(["since", *(f"slice.{key}" for key in keys)])
    ends = {"first_at": "min", "last_at": "max"}
    sums = ", ".join(f"{ends.get(value, 'sum')}({value})" for value in values)
    bulk.execute_sql(
        f"INSERT INTO {table._meta.db_table} (daily, start, {', '.join(keys + values)})"
        f" SELECT true, {groups}, {sums}"
        f" FROM {_build_rows_sql(table, DAY, daily=False)} GROUP BY {groups}",
        queries.encode_periods(days),
    )


def _build_rows_sql(table: SumsModel, seconds: int, *, daily: bool) -> str:
    """Return SQL for the rows that start within `seconds` of each due period's start."""
    rows = f"""
        SELECT * FROM {table._meta.db_table}
        WHERE daily = {daily} AND start >= since AND start < since + interval '{seconds} seconds'
    """
    # An index cannot serve IS NOT DISTINCT FROM, so unattributed traffic takes its own branch.
    return f"""
        {queries.PERIODS_SQL}, to_timestamp(quarter * {QUARTER}::float) AS since, LATERAL (
            {rows} AND prefix_id = due.prefix_id
            UNION ALL {rows} AND prefix_id IS NULL AND due.prefix_id = {UNATTRIBUTED} OFFSET 0
        ) AS slice
    """
