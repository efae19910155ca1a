"""Adding tallies to the rows of `Rollup` and `Miss`, and writing only the rows that change."""

from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any

import msgspec

from metrics.events import bulk
from metrics.events.calls import UNATTRIBUTED
from metrics.models import Miss, Rollup
from metrics.periods import DAY, floor_time
from metrics.rollups.tallies import KEYS, VALUES, CallTally

SumsModel = type[Rollup | Miss]
Row = dict[str, Any]

_ENDS: dict[str, Callable] = {"first_at": min, "first_cacheable_at": min, "last_at": max}
_SQL_ENDS = {"first_at": "LEAST", "first_cacheable_at": "LEAST", "last_at": "GREATEST"}
_KEY_COLUMNS = {table: ("daily", "start", *keys) for table, keys in KEYS.items()}
_read_key = {table: itemgetter(*columns) for table, columns in _KEY_COLUMNS.items()}


class Sums:
    """Rows of both tables, one for each key. An amount of money is None until a call is priced."""

    def __init__(self) -> None:
        self.rows: dict[SumsModel, dict[tuple, Row]] = {Rollup: {}, Miss: {}}

    def add(self, tallies: Iterable[CallTally], sign: int = 1) -> None:
        for tally in tallies:
            self._add_row(Rollup, tally.build_rollup_row(), sign)
            for row in tally.build_miss_rows():
                self._add_row(Miss, row, sign)

    def add_days(self) -> None:
        """Add each quarter-hour's row to a row for its day."""
        for table, rows in self.rows.items():
            for row in list(rows.values()):
                self._add_row(table, row | {"daily": True, "start": floor_time(row["start"], DAY)})

    def insert(self) -> None:
        for table, rows in self.rows.items():
            _insert_rows(table, rows.values())

    def add_to_stored(self) -> None:
        for table, rows in self.rows.items():
            if rows:
                ids = _find_row_ids(table, rows.values())
                _update_rows(table, [row | {"id": ids[k]} for k, row in rows.items() if k in ids])
                # A missing row has nothing to subtract from. Its period is waiting for a rebuild.
                size = itemgetter("tokens" if table is Miss else "input_tokens")
                new = [row for key, row in rows.items() if key not in ids and size(row) >= 0]
                _insert_rows(table, [row for row in new if table is Rollup or size(row)])

    def _add_row(self, table: SumsModel, row: Row, sign: int = 1) -> None:
        if sign < 0:
            row |= {name: row[name] and -row[name] for name in VALUES[table] if name not in _ENDS}
        total = self.rows[table].setdefault(_read_key[table](row), row)
        if total is not row:
            for name in VALUES[table]:
                if total[name] is None:
                    total[name] = row[name]
                elif row[name] is not None:
                    total[name] = _ENDS.get(name, sum)((total[name], row[name]))


def select_period_rows(table: SumsModel, condition: str) -> str:
    """Return SQL for the rows of the prefix `due.prefix_id` that meet a condition."""
    rows = f"SELECT * FROM {table._meta.db_table} WHERE {condition}"
    # An index cannot serve IS NOT DISTINCT FROM, so unattributed traffic takes its own branch.
    return f"""LATERAL (
        {rows} AND prefix_id = due.prefix_id
        UNION ALL {rows} AND prefix_id IS NULL AND due.prefix_id = {UNATTRIBUTED} OFFSET 0
    ) AS slice"""


def _find_row_ids(table: SumsModel, rows: Iterable[Row]) -> dict[tuple, int]:
    """Return the ids of stored rows by their keys, for at least the keys of these rows."""
    periods, narrowest = set(), "caller" if table is Rollup else "cause"
    values = set()
    for row in rows:
        periods.add((row["prefix_id"] or UNATTRIBUTED, row["daily"], int(row["start"].timestamp())))
        values.add(row[narrowest])
    condition = "daily = due.daily AND start = to_timestamp(due.start)"
    query = f"""
        SELECT slice.id, {", ".join(f"slice.{name}" for name in _KEY_COLUMNS[table])}
        FROM unnest(%(prefixes)s::int[], %(daily)s::bool[], %(starts)s::bigint[])
            AS due(prefix_id, daily, start), {select_period_rows(table, condition)}
        WHERE {narrowest} = ANY(%(values)s)
    """
    params = bulk.encode_arrays(periods, "prefixes", "daily", "starts") | {"values": list(values)}
    return {tuple(key): id for id, *key in bulk.fetch_rows(query, params)}


def _update_rows(table: SumsModel, rows: list[Row]) -> None:
    if not rows:
        return
    name = table._meta.db_table
    assignments = ", ".join(
        f"{column} = {_SQL_ENDS[column]}(stored.{column}, more.{column})"
        if column in _SQL_ENDS
        else f"{column} = COALESCE(stored.{column} + more.{column}, stored.{column}, more.{column})"
        for column in VALUES[table]
    )
    sent = [{column: row[column] for column in ("id", *VALUES[table])} for row in rows]
    params = bulk.encode_arrays(((row["id"],) for row in rows), "ids")
    params["rows"] = msgspec.json.encode(sent).decode()
    bulk.execute_sql(
        f"UPDATE {name} AS stored SET {assignments}"
        f" FROM json_populate_recordset(NULL::{name}, %(rows)s) AS more WHERE stored.id = more.id",
        params,
    )
    if table is Miss and any(row["tokens"] < 0 for row in rows):
        statement = f"DELETE FROM {name} WHERE id = ANY(%(ids)s::bigint[]) AND tokens <= 0"
        bulk.execute_sql(statement, params)


def _insert_rows(table: SumsModel, rows: Iterable[Row]) -> None:
    columns = (*_KEY_COLUMNS[table], *VALUES[table])
    if values := list(map(itemgetter(*columns), rows)):
        bulk.copy_rows(table._meta.db_table, columns, values)
