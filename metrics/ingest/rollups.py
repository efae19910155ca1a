"""Rebuilding the figures of a period from its events."""

from itertools import islice
from operator import itemgetter
from typing import Any

from metrics.accounting import bulk, events
from metrics.accounting.booking import Books, first_calls
from metrics.accounting.calls import UNATTRIBUTED, Periods
from metrics.ingest import calibration, dirty, retention, tallies
from metrics.ingest.dirty import PeriodSets
from metrics.models import Miss, Rollup
from metrics.periods import DAY, QUARTER, QUARTERS_A_DAY, quarter_of, steps_within

_TALLIES_A_COPY = 20_000
Table = type[Rollup | Miss]


def rebuild(periods: PeriodSets) -> None:
    """Bring these periods up to date, and any others whose figures rest on them."""
    periods = retention.unpurged(periods)
    books = Books(periods)
    earlier = books.profiles
    stale = calibration.update(periods, books)
    for prefix in books.prefix_ids:
        # A call that came or went may have warmed the cache for those after it.
        ahead = steps_within(max(earlier[prefix].reach, books.profiles[prefix].reach))
        periods[prefix] = {q + step for q in periods[prefix] | stale[prefix] for step in ahead}
    while periods := retention.unpurged(periods):
        _rewrite(periods, books)
        # Only a release's first call may blame the release, so both its old and new place change.
        before, books.firsts = books.firsts, first_calls(periods)
        periods = dirty.collect(
            (prefix, quarter_of(time))
            for prefix, firsts in books.firsts.items()
            for key, now in firsts.items()
            if (was := before[prefix].get(key, now)) != now
            for time in (was, now)
        )


def _rewrite(periods: Periods, books: Books) -> None:
    days = dirty.collect(
        (prefix, quarter - quarter % QUARTERS_A_DAY)
        for prefix, quarters in periods.items()
        for quarter in quarters
    )
    for table in tallies.KEYS:
        _delete(table, periods, QUARTER, daily=False)
        _delete(table, days, DAY, daily=True)

    found = tallies.of(books.bookings(periods))
    while some := list(islice(found, _TALLIES_A_COPY)):
        _insert(Rollup, [tally.rollup_row() for tally in some])
        _insert(Miss, [row for tally in some for row in tally.miss_rows()])

    for table in tallies.KEYS:
        _sum_days(table, days)


def _delete(table: Table, periods: Periods, seconds: int, *, daily: bool) -> None:
    ids = f"SELECT id FROM {_slices(table, seconds, daily=daily)}"
    statement = f"DELETE FROM {table._meta.db_table} WHERE id = ANY(ARRAY({ids}))"
    bulk.execute(statement, events.due(periods))


def _insert(table: Table, rows: list[dict[str, Any]]) -> None:
    columns = ("daily", "start", *tallies.KEYS[table], *tallies.VALUES[table])
    bulk.copy(table._meta.db_table, columns, map(itemgetter(*columns), rows))


def _sum_days(table: Table, days: Periods) -> None:
    keys, values = tallies.KEYS[table], tallies.VALUES[table]
    groups = ", ".join(["since", *(f"slice.{key}" for key in keys)])
    ends = {"first_at": "min", "last_at": "max"}
    sums = ", ".join(f"{ends.get(value, 'sum')}({value})" for value in values)
    bulk.execute(
        f"INSERT INTO {table._meta.db_table} (daily, start, {', '.join(keys + values)})"
        f" SELECT true, {groups}, {sums} FROM {_slices(table, DAY, daily=False)} GROUP BY {groups}",
        events.due(days),
    )


def _slices(table: Table, seconds: int, *, daily: bool) -> str:
    """SQL for the rows that start within so many seconds of each due period's start."""
    rows = f"""
        SELECT * FROM {table._meta.db_table}
        WHERE daily = {daily} AND start >= since AND start < since + interval '{seconds} seconds'
    """
    # An index cannot serve IS NOT DISTINCT FROM, so unattributed traffic takes its own branch.
    return f"""
        {events.DUE}, to_timestamp(quarter * {QUARTER}::float) AS since, LATERAL (
            {rows} AND prefix_id = due.prefix_id
            UNION ALL {rows} AND prefix_id IS NULL AND due.prefix_id = {UNATTRIBUTED} OFFSET 0
        ) AS slice
    """
