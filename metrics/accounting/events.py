"""The queries that read and write calls by the thousand."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import astuple

from metrics.accounting import bulk, labels
from metrics.accounting.calls import Call, Periods
from metrics.periods import steps_within

DUE = "unnest(%(prefixes)s::int[], %(quarters)s::int[]) AS due(prefix_id, quarter)"
"""SQL for a table of periods, given `due(periods)` as its parameters."""

# A row has one column where a call has its labels.
_START, _END = map(Call.__struct_fields__.index, ("model", "digest"))
_BOOKED = (*Call.__struct_fields__[:_START], "labels_id")
_COLUMNS = (*_BOOKED, *Call.__struct_fields__[_END:])
_OF_EVENT = ", ".join(f"event.{name}" for name in (*_BOOKED, "digest"))

# OFFSET 0 makes this an index look-up for each period, however stale the statistics are.
_EVENTS = """LATERAL (
    SELECT * FROM metrics_event WHERE prefix_id = due.prefix_id AND quarter = due.quarter OFFSET 0
) AS event"""
# Calls that share a time take the same order whichever arrived first, with the coldest ahead.
_ORDER = "time, extra, read, input, written, output, labels_id, version_id, conversation, digest"
# A call that names no version gets one by its time, so none of those stands for another.
_SAME_ENTRY = """event.prefix_id, event.quarter, version_id, variant, cache_scope, labels_id,
    CASE WHEN version_id = 0 THEN time END"""
_LAST_SUCCESS = """CASE WHEN success AND task IS NOT NULL AND NOT extra THEN NOT EXISTS (
    SELECT FROM metrics_event
    WHERE task = calls.task AND success AND NOT extra AND prefix_id + 0 = calls.prefix_id
        AND time >= calls.time AND (time, digest, input) > (calls.time, calls.digest, calls.input)
) END"""

_LOAD = f"""
    WITH latest_uses AS (
        SELECT DISTINCT ON ({_SAME_ENTRY}) {_OF_EVENT}
        FROM unnest(%(near_prefixes)s::int[], %(near_quarters)s::int[]) AS due(prefix_id, quarter),
            {_EVENTS}
        WHERE NOT extra ORDER BY {_SAME_ENTRY}, time DESC
    ), previous_turns AS (
        SELECT {_OF_EVENT} FROM (
            SELECT due.prefix_id AS in_prefix, conversation AS of, min(due.quarter) AS until
            FROM unnest(%(prefixes)s::int[], %(quarters)s::int[], %(runs)s::int[])
                AS due(prefix_id, quarter, run), {_EVENTS}
            WHERE conversation IS NOT NULL GROUP BY due.prefix_id, conversation, run
        ) AS open, LATERAL (
            -- Adding 0 keeps the planner off the index on periods, which would scan the prefix.
            SELECT * FROM metrics_event
            WHERE conversation = of AND quarter < until AND prefix_id + 0 = in_prefix
            ORDER BY quarter DESC, ({_ORDER}) DESC LIMIT 1
        ) AS event
        WHERE (prefix_id, quarter) NOT IN (SELECT * FROM {DUE})
    )
    SELECT {", ".join(_BOOKED).replace("success", _LAST_SUCCESS)} FROM (
        SELECT {_OF_EVENT} FROM {DUE}, {_EVENTS}
        UNION ALL (SELECT * FROM latest_uses UNION SELECT * FROM previous_turns)
    ) AS calls ORDER BY prefix_id, {_ORDER}
"""


def due(periods: Periods) -> dict[str, str]:
    """A run is a stretch of periods without a gap, which needs no look back from within."""
    rows = (
        (prefix, quarter, quarter - index)
        for prefix, quarters in periods.items()
        for index, quarter in enumerate(sorted(quarters))
    )
    return bulk.arrays(rows, "prefixes", "quarters", "runs")


def load(periods: Periods, reach: int | Mapping[int, int] = 0) -> Iterator[Call]:
    """The calls of these periods by prefix and time, among the earlier calls that explain them.

    Those are each conversation's previous call, and the last uses of the prefix in the `reach`
    seconds before a period. Their quarter tells them apart. So that a task counts once, only the
    last call to report its success has `success`.
    """
    near = []
    for prefix, quarters in periods.items():
        seconds = reach if isinstance(reach, int) else reach[prefix]
        earlier = {each - step for each in quarters for step in steps_within(seconds)}
        near += [(prefix, quarter) for quarter in earlier.difference(quarters)]
    return _calls(_LOAD, due(periods) | bulk.arrays(near, "near_prefixes", "near_quarters"))


def with_digests(digests: Iterable[int]) -> Iterator[Call]:
    query = f"SELECT {', '.join(_COLUMNS)} FROM metrics_event WHERE digest = ANY(%(of)s::bigint[])"
    return _calls(query, bulk.arrays(zip(digests), "of"))


def _calls(query: str, params: Mapping[str, Any]) -> Iterator[Call]:
    for row in bulk.stream(query, params):
        yield Call(*row[:_START] + labels.of(row[_START]) + row[_START + 1 :])


def insert(calls: Iterable[Call]) -> None:
    rows = list(map(astuple, calls))
    texts = [row[_START:_END] for row in rows]
    ids = map(labels.keep(texts).get, texts)
    narrow = ((*row[:_START], pk, *row[_END:]) for row, pk in zip(rows, ids, strict=True))
    bulk.copy("metrics_event", _COLUMNS, narrow)


def delete(keys: Iterable[tuple[int, int, int]]) -> None:
    bulk.execute(
        "DELETE FROM metrics_event WHERE (digest, input, named_id) IN"
        " (SELECT * FROM unnest(%(digests)s::bigint[], %(inputs)s::int[], %(named)s::int[]))",
        bulk.arrays(keys, "digests", "inputs", "named"),
    )
