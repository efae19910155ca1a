"""Events as light values, and their way in and out of PostgreSQL at bulk speed."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
from django.db import connection, transaction
from psycopg.rows import RowFactory, args_row, tuple_row

from metrics.periods import QUARTER

UNATTRIBUTED = 0
MERGED = -1

Periods = Mapping[int, Collection[int]]
"""Quarter-hours, by the id of their prefix."""


class Call(msgspec.Struct, array_like=True, gc=False):
    """A row of `Event`, whose fields say what these mean."""

    time: float
    model: str
    input: int
    read: int = 0
    written: int = 0
    written_long: int = 0
    output: int = 0
    tail: int = 0
    digest: int = 0
    named_id: int = UNATTRIBUTED
    prefix_id: int = UNATTRIBUTED
    version_id: int = 0
    release_id: int = 0
    conversation: int | None = None
    task: int | None = None
    variant: int | None = None
    cache_scope: int | None = None
    reported: bool = True
    extra: bool = False
    drift: bool = False
    conflict: bool = False
    success: bool | None = None
    provider: str = ""
    tariff: str = ""
    environment: str = ""
    caller: str = ""
    key: str = ""
    miss_reason: str = ""

    @property
    def quarter(self) -> int:
        return int(self.time // QUARTER)


COLUMNS = ", ".join(Call.__struct_fields__)

DUE = "unnest(%(prefixes)s::int[], %(quarters)s::int[]) AS due(prefix_id, quarter)"
"""SQL for a table of periods, given `arrays(periods)` as parameters."""

# Calls that share a time take the same order whichever arrived first, with the coldest ahead.
_ORDER = "time, extra, read, input, written, output, model, version_id, conversation, digest"

_LOAD = f"""
    WITH due AS (SELECT * FROM {DUE}),
    before AS (
        SELECT prefix_id, generate_series(quarter - back, quarter - 1) AS quarter
        FROM due JOIN unnest(%(reaching)s::int[], %(backs)s::int[]) AS reach(prefix_id, back)
        USING (prefix_id)
        EXCEPT SELECT * FROM due
    ),
    latest_uses AS (
        -- A call that names no version gets one by its time, so none of those can be left out.
        SELECT DISTINCT ON (
            prefix_id, quarter, version_id, variant, cache_scope, model COLLATE "C",
            CASE WHEN version_id = 0 THEN time END
        ) {COLUMNS}
        FROM before JOIN metrics_event USING (prefix_id, quarter) WHERE NOT extra
        ORDER BY prefix_id, quarter, version_id, variant, cache_scope, model COLLATE "C",
            CASE WHEN version_id = 0 THEN time END, time DESC
    ),
    previous_turns AS (
        SELECT {COLUMNS} FROM (
            SELECT DISTINCT prefix_id AS in_prefix, conversation AS of, quarter AS until
            FROM due JOIN metrics_event USING (prefix_id, quarter) WHERE conversation IS NOT NULL
        ) AS open, LATERAL (
            -- Adding 0 keeps the planner off the index on periods, which would scan the prefix.
            SELECT * FROM metrics_event
            WHERE conversation = of AND quarter < until AND prefix_id + 0 = in_prefix
            ORDER BY quarter DESC, ({_ORDER}) DESC LIMIT 1
        ) AS previous
        WHERE NOT EXISTS (
            SELECT FROM due WHERE (prefix_id, quarter) = (previous.prefix_id, previous.quarter)
        )
    )
    SELECT * FROM (
        SELECT {COLUMNS} FROM due JOIN metrics_event USING (prefix_id, quarter)
        UNION ALL (SELECT * FROM latest_uses UNION SELECT * FROM previous_turns)
    ) AS calls ORDER BY prefix_id, {_ORDER}
"""


def arrays(periods: Periods) -> dict[str, list[int]]:
    pairs = [(prefix, quarter) for prefix, quarters in periods.items() for quarter in quarters]
    return {"prefixes": [pair[0] for pair in pairs], "quarters": [pair[1] for pair in pairs]}


def load(periods: Periods, reach: int | Mapping[int, int] = 0) -> Iterator[Call]:
    """The calls of these periods by prefix and time, among the earlier calls that explain them.

    Those are each conversation's previous call, and the last uses of the prefix in the `reach`
    seconds before a period. Their quarter tells them apart.
    """
    reaches = reach if isinstance(reach, Mapping) else dict.fromkeys(periods, reach)
    backs = [-(-seconds // QUARTER) for seconds in reaches.values()]
    return stream(
        _LOAD, arrays(periods) | {"reaching": list(reaches), "backs": backs}, args_row(Call)
    )


def with_digests(digests: Iterable[int]) -> Iterator[Call]:
    query = f"SELECT {COLUMNS} FROM metrics_event WHERE digest = ANY(%(digests)b::bigint[])"
    return stream(query, {"digests": sorted(digests)}, args_row(Call))


def stream(query: str, params: Mapping[str, Any], rows: RowFactory = tuple_row) -> Iterator[Any]:
    """Run a query through a server-side cursor, so that memory does not grow with its answer."""
    name = f"calls_{id(params)}"
    with (
        transaction.atomic(savepoint=False),
        connection.connection.cursor(name, binary=True, row_factory=rows) as cursor,
    ):
        cursor.execute(query, params)
        while some := cursor.fetchmany(10_000):
            yield from some


def insert(calls: Iterable[Call]) -> None:
    copy("metrics_event", Call.__struct_fields__, map(msgspec.structs.astuple, calls))


def delete(calls: Sequence[Call]) -> None:
    with connection.cursor() as cursor:
        cursor.execute(
            "DELETE FROM metrics_event WHERE (digest, input, named_id) IN"
            " (SELECT * FROM unnest(%s::bigint[], %s::int[], %s::int[]))",
            [[c.digest for c in calls], [c.input for c in calls], [c.named_id for c in calls]],
        )


def copy(table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    names = ", ".join(columns)
    with connection.cursor() as cursor, connection.wrap_database_errors:
        cursor.execute(f"SELECT {names} FROM {table} LIMIT 0")
        types = [column.type_code for column in cursor.description]
        with cursor.copy(f"COPY {table} ({names}) FROM STDIN (FORMAT BINARY)") as pipe:
            pipe.set_types(types)
            for row in rows:
                pipe.write_row(row)
