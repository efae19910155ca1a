"""Rebuilding the figures of a period from its events."""

from itertools import islice

from metrics import booking, bulk, calibration, calls, dirty, retention, tallies
from metrics.calls import UNATTRIBUTED, Periods
from metrics.dirty import PeriodSets
from metrics.models import Miss, Rollup
from metrics.periods import DAY, QUARTER, QUARTERS_A_DAY, quarter_of, steps_within

_TALLIES_A_COPY = 20_000


def rebuild(periods: PeriodSets) -> None:
    """Bring these periods up to date, and any others whose figures rest on them."""
    periods = retention.unpurged(periods)
    stale = calibration.update(periods)
    for prefix, profiles in calibration.profiles_of(periods).items():
        # A late call may have warmed the cache for those that came after it.
        ahead = steps_within(profiles.reach)
        periods[prefix] = stale[prefix] | {q + step for q in periods[prefix] for step in ahead}
    while periods := retention.unpurged(periods):
        before = booking.first_calls(periods)
        _rewrite(periods)
        # Only a release's first call may blame the release, so both its old and new place change.
        periods = dirty.collect(
            (prefix, quarter_of(time))
            for prefix, firsts in booking.first_calls(periods).items()
            for key, now in firsts.items()
            if (was := before[prefix].get(key, now)) != now
            for time in (was, now)
        )


def _rewrite(periods: Periods) -> None:
    days = dirty.collect(
        (prefix, quarter - quarter % QUARTERS_A_DAY)
        for prefix, quarters in periods.items()
        for quarter in quarters
    )
    for table in tallies.KEYS:
        _run(f"DELETE FROM {table._meta.db_table} AS slice USING {{due}}", periods, QUARTER)
        _run(f"DELETE FROM {table._meta.db_table} AS slice USING {{due}}", days, DAY, daily=True)

    found = tallies.of(booking.in_periods(periods))
    while some := list(islice(found, _TALLIES_A_COPY)):
        _insert(Rollup, [tally.rollup_row() for tally in some])
        _insert(Miss, [row for tally in some for row in tally.miss_rows()])

    for table in tallies.KEYS:
        _sum_days(table, days)


def _insert(table: type[Rollup | Miss], rows: list[tuple]) -> None:
    columns = ("daily", "start", *tallies.KEYS[table], *tallies.VALUES[table])
    bulk.copy(table._meta.db_table, columns, rows)


def _sum_days(table: type[Rollup | Miss], days: Periods) -> None:
    name, keys, values = table._meta.db_table, tallies.KEYS[table], tallies.VALUES[table]
    groups = ", ".join(f"slice.{key}" for key in keys)
    ends = {"first_at": "min", "last_at": "max"}
    sums = ", ".join(f"{ends.get(value, 'sum')}({value})" for value in values)
    _run(
        f"INSERT INTO {name} (daily, start, {', '.join(keys + values)})"
        f" SELECT true, due.start, {groups}, {sums} FROM {name} AS slice, {{due}}"
        f" GROUP BY due.start, {groups}",
        days,
        DAY,
    )


def _run(statement: str, periods: Periods, seconds: int, *, daily: bool = False) -> None:
    """Run a statement in which `{due}` selects the slices that start within the periods."""
    # An index cannot serve IS NOT DISTINCT FROM, so unattributed traffic takes its own statement.
    named = {prefix: each for prefix, each in periods.items() if prefix != UNATTRIBUTED}
    loose = {UNATTRIBUTED: periods.get(UNATTRIBUTED, ())}
    for part, same_prefix in ((named, "= due.prefix_id"), (loose, "IS NULL")):
        due = f"""
            (SELECT prefix_id, to_timestamp(quarter * {QUARTER}::float) AS start FROM {calls.DUE})
            AS due WHERE slice.prefix_id {same_prefix} AND slice.daily = {daily}
            AND slice.start >= due.start AND slice.start < due.start + interval '{seconds} seconds'
        """
        if any(part.values()):
            bulk.execute(statement.format(due=due), calls.due(part))
