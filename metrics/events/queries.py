"""The queries that read and write calls by the thousand."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from math import inf
from operator import attrgetter
from typing import Any

from metrics.events import bulk, labels
from metrics.events.calls import MAX_SIZE_CLASS, SIZE_CLASS_TOKENS, Call, Periods
from metrics.periods import QUARTER, quarter_offsets

PERIODS_SQL = "unnest(%(prefixes)s::int[], %(quarters)s::int[]) AS due(prefix_id, quarter)"
"""SQL for a table of periods. `encode_periods` makes its parameters."""

# The fields of a call that are columns of its row. The column `labels_id` stands for the rest.
_COLUMNS = [name for name in Call.__struct_fields__ if name not in labels.NAMES]
_FOR_MERGING = ("named_prefix_id", "conflict", "caller_given")
_FOR_FIGURES = [name for name in _COLUMNS if name not in _FOR_MERGING]
_OF_EVENT = ", ".join(f"event.{name}" for name in (*_FOR_FIGURES, "labels_id"))

# OFFSET 0 makes this an index look-up for each period, however stale the statistics are.
_EVENTS = """LATERAL (
    SELECT * FROM metrics_event WHERE prefix_id = due.prefix_id AND quarter = due.quarter OFFSET 0
) AS event"""
# Calls with the same time sort alike whichever arrived first, with the fewest reads first.
_ORDER = "time, extra, read, input, written, output, labels_id, version_id, conversation, digest"
# A call that names no version is attributed by its time, so each of those is its own entry.
_SAME_ENTRY = f"""event.prefix_id, event.quarter, version_id, variant, cache_scope, labels_id,
    CASE WHEN version_id = 0 THEN time END, least(input / {SIZE_CLASS_TOKENS}, {MAX_SIZE_CLASS})"""
_LAST_SUCCESS = """CASE WHEN success AND task IS NOT NULL AND NOT extra THEN NOT EXISTS (
    SELECT FROM metrics_event
    WHERE task = calls.task AND success AND NOT extra AND prefix_id + 0 = calls.prefix_id
        AND time >= calls.time AND (time, digest, input) > (calls.time, calls.digest, calls.input)
) END"""
_SELECTED = ", ".join(_LAST_SUCCESS if name == "success" else name for name in _FOR_FIGURES)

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
        WHERE (prefix_id, quarter) NOT IN (SELECT * FROM {PERIODS_SQL})
    )
    SELECT labels_id, {_SELECTED} FROM (
        SELECT {_OF_EVENT} FROM {PERIODS_SQL}, {_EVENTS}
        UNION ALL (SELECT * FROM latest_uses UNION SELECT * FROM previous_turns)
    ) AS calls ORDER BY prefix_id, {_ORDER}
"""

_NEXT_TURNS = """
    SELECT DISTINCT in_prefix, quarter
    FROM unnest(%(prefixes)s::int[], %(quarters)s::int[], %(conversations)s::bigint[])
        AS late(in_prefix, since, of),
    LATERAL (
        SELECT quarter FROM metrics_event
        WHERE conversation = of AND quarter > since AND prefix_id + 0 = in_prefix
        ORDER BY quarter LIMIT 1
    ) AS next
"""
# One more than the number of changed successes is sure to include the last unchanged one.
_LAST_SUCCESSES = """
    SELECT event.* FROM unnest(%(task_prefixes)s::int[], %(tasks)s::bigint[], %(changes)s::int[])
        AS done(in_prefix, of, changes), LATERAL (
        SELECT * FROM metrics_event
        WHERE task = of AND success AND NOT extra AND prefix_id + 0 = in_prefix
        ORDER BY time DESC FETCH FIRST (changes + 1) ROWS WITH TIES
    ) AS event
"""
_TURNS = "SELECT * FROM metrics_event WHERE conversation = of AND prefix_id + 0 = in_prefix"
_NEIGHBOURS = f"""
    SELECT labels_id, {", ".join(_COLUMNS)} FROM (
        SELECT event.* FROM unnest(
            %(prefixes)s::int[], %(conversations)s::bigint[], %(since)s::float[], %(until)s::float[]
        ) AS open(in_prefix, of, since, until), LATERAL (
            SELECT floor(since / {QUARTER})::int AS first, floor(until / {QUARTER})::int AS last
        ) AS quarters, LATERAL (
            ({_TURNS} AND quarter <= first AND time < since
                ORDER BY quarter DESC, ({_ORDER}) DESC LIMIT 1)
            UNION ALL ({_TURNS} AND quarter BETWEEN first AND last AND time BETWEEN since AND until)
            UNION ALL ({_TURNS} AND quarter >= last AND time > until
                ORDER BY quarter, ({_ORDER}) LIMIT 1)
        ) AS event
        UNION ALL ({_LAST_SUCCESSES})
        UNION ALL SELECT * FROM metrics_event WHERE digest = ANY(%(wanted)s::bigint[])
        OFFSET 0
    ) AS event WHERE (digest, input, named_prefix_id) NOT IN (
        SELECT * FROM unnest(%(digests)s::bigint[], %(inputs)s::int[], %(named)s::int[])
    )
"""


def encode_periods(periods: Periods) -> dict[str, str]:
    """Encode periods as SQL parameters. Consecutive quarter-hours share a number in `runs`."""
    rows = (
        (prefix, quarter, quarter - index)
        for prefix, quarters in periods.items()
        for index, quarter in enumerate(sorted(quarters))
    )
    return bulk.encode_arrays(rows, "prefixes", "quarters", "runs")


def load_calls(periods: Periods, lookback: int | Mapping[int, int] = 0) -> Iterator[Call]:
    """Load the calls of these periods by prefix and time, with earlier calls that explain them.

    The earlier calls are each conversation's previous call, and the last uses of the prefix in the
    `lookback` seconds before a period. Check a call's `quarter` to tell them apart. Only the last
    successful call of a task has `success`, so that the task counts once.
    """
    near = []
    for prefix, quarters in periods.items():
        seconds = lookback if isinstance(lookback, int) else lookback[prefix]
        earlier = {each - step for each in quarters for step in quarter_offsets(seconds)}
        near += [(prefix, quarter) for quarter in earlier.difference(quarters)]
    params = encode_periods(periods) | bulk.encode_arrays(near, "near_prefixes", "near_quarters")
    return _read_calls(bulk.stream_rows(_LOAD, params), _FOR_FIGURES)


def load_neighbours(
    calls: Collection[Call], digests: Iterable[int], excluding: Iterable[Call]
) -> Iterable[Call]:
    """Load the calls around these in their conversations and tasks, and those with `digests`."""
    times = defaultdict(list)
    for call in calls:
        if call.conversation is not None:
            times[call.prefix_id, call.conversation].append(call.time)
    turns = ((*key, min(own), max(own)) for key, own in times.items())
    params = bulk.encode_arrays(turns, "prefixes", "conversations", "since", "until")
    params |= _encode_tasks(calls) | bulk.encode_arrays(zip(digests), "wanted")
    params |= bulk.encode_arrays((c.identity for c in excluding), "digests", "inputs", "named")
    found = _read_calls(bulk.fetch_rows(_NEIGHBOURS, params), _COLUMNS)
    return {call.identity: call for call in found}.values()


def find_dependent_periods(calls: Collection[Call]) -> Iterator[tuple[int, int]]:
    """Yield the periods of these calls' next turns, and of their tasks' last successes."""
    turns = {(c.prefix_id, c.quarter, c.conversation) for c in calls if c.conversation is not None}
    params = bulk.encode_arrays(turns, "prefixes", "quarters", "conversations")
    query = f"{_NEXT_TURNS} UNION SELECT prefix_id, quarter FROM ({_LAST_SUCCESSES}) AS last"
    return bulk.fetch_rows(query, params | _encode_tasks(calls))


def _encode_tasks(calls: Iterable[Call]) -> dict[str, str]:
    tasks = Counter((c.prefix_id, c.task) for c in calls if c.success and c.task is not None)
    rows = ((*key, count) for key, count in tasks.items())
    return bulk.encode_arrays(rows, "task_prefixes", "tasks", "changes")


def limit_periods(prefix: int, quarters: list[int], limit: int) -> list[int]:
    """Return the first of these quarter-hours, up to the one that reaches `limit` events."""
    query = f"SELECT due.quarter FROM {PERIODS_SQL}, {_EVENTS} OFFSET %(limit)s LIMIT 1"
    params = encode_periods({prefix: quarters}) | {"limit": limit}
    [last] = next(bulk.fetch_rows(query, params), [inf])
    return [quarter for quarter in quarters if quarter <= last]


def load_by_digest(digests: Iterable[int]) -> Iterator[Call]:
    query = f"""
        SELECT labels_id, {", ".join(_COLUMNS)} FROM metrics_event
        WHERE digest = ANY(%(of)s::bigint[])
    """
    return _read_calls(bulk.fetch_rows(query, bulk.encode_arrays(zip(digests), "of")), _COLUMNS)


def _read_calls(rows: Iterable[Sequence[Any]], columns: Sequence[str]) -> Iterator[Call]:
    """Read rows that hold `labels_id` and then `columns`."""
    rows = iter(rows)
    while some := list(islice(rows, 1000)):
        texts = labels.load_labels({row[0] for row in some})
        for labels_id, *values in some:
            yield Call(**dict(zip(columns, values, strict=True), **texts[labels_id]))


def sort_calls(calls: Iterable[Call]) -> list[Call]:
    """Sort calls exactly as `load_calls` does."""
    ordered = sorted(calls, key=attrgetter("time"))
    if len({call.time for call in ordered}) < len(ordered):
        ordered.sort(key=_build_sort_key)
    return ordered


def _build_sort_key(c: Call) -> tuple[float, ...]:
    conversation = inf if c.conversation is None else c.conversation
    counts = (c.time, c.extra, c.read, c.input, c.written, c.output)
    return *counts, labels.get_labels_id(c), c.version_id, conversation, c.digest


def insert_calls(calls: Sequence[Call]) -> None:
    read_columns = attrgetter(*_COLUMNS)
    labelled = zip(labels.store_labels(calls), calls, strict=True)
    rows = ((labels_id, *read_columns(call)) for labels_id, call in labelled)
    bulk.copy_rows("metrics_event", ("labels_id", *_COLUMNS), rows)


def delete_calls(keys: Iterable[tuple[int, int, int]]) -> None:
    bulk.execute_sql(
        "DELETE FROM metrics_event WHERE (digest, input, named_prefix_id) IN"
        " (SELECT * FROM unnest(%(digests)s::bigint[], %(inputs)s::int[], %(named)s::int[]))",
        bulk.encode_arrays(keys, "digests", "inputs", "named"),
    )
