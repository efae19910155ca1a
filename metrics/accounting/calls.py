"""Events as light values, and the queries that read and write them by the thousand."""

from collections.abc import Collection, Iterable, Iterator, Mapping

import msgspec

from metrics.accounting import bulk
from metrics.periods import QUARTER, steps_within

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
    provider: str = ""
    tariff: str = ""
    environment: str = ""
    caller: str = ""
    miss_reason: str = ""
    media: str = ""
    # No figure rests on the rest, so `load` leaves them out.
    digest: int = 0
    named_id: int = UNATTRIBUTED
    conflict: bool = False
    caller_given: bool = True
    success: bool | None = None
    key: str = ""

    @property
    def quarter(self) -> int:
        return int(self.time // QUARTER)

    @property
    def identity(self) -> tuple[int, int, int]:
        return self.digest, self.input, self.named_id


DUE = "unnest(%(prefixes)s::int[], %(quarters)s::int[]) AS due(prefix_id, quarter)"
"""SQL for a table of periods, given `due(periods)` as its parameters."""

# OFFSET 0 makes this an index look-up for each period, however stale the statistics are.
EVENTS = """LATERAL (
    SELECT * FROM metrics_event WHERE prefix_id = due.prefix_id AND quarter = due.quarter OFFSET 0
) AS event"""
"""SQL for the events of each period in `due`."""

_FIELDS = Call.__struct_fields__
_BOOKED = ", ".join(_FIELDS[: _FIELDS.index("digest")])
_OF_EVENT = ", ".join(f"event.{name}" for name in _FIELDS[: _FIELDS.index("digest") + 1])
# Calls that share a time take the same order whichever arrived first, with the coldest ahead.
_ORDER = "time, extra, read, input, written, output, model, version_id, conversation, digest"
# A call that names no version gets one by its time, so none of those stands for another.
_SAME_ENTRY = """event.prefix_id, event.quarter, version_id, variant, cache_scope,
    model COLLATE "C", CASE WHEN version_id = 0 THEN time END"""

_LOAD = f"""
    WITH latest_uses AS (
        SELECT DISTINCT ON ({_SAME_ENTRY}) {_OF_EVENT}
        FROM unnest(%(near_prefixes)s::int[], %(near_quarters)s::int[]) AS due(prefix_id, quarter),
            {EVENTS}
        WHERE NOT extra ORDER BY {_SAME_ENTRY}, time DESC
    ), previous_turns AS (
        SELECT {_OF_EVENT} FROM (
            SELECT due.prefix_id AS in_prefix, conversation AS of, min(due.quarter) AS until
            FROM unnest(%(prefixes)s::int[], %(quarters)s::int[], %(runs)s::int[])
                AS due(prefix_id, quarter, run), {EVENTS}
            WHERE conversation IS NOT NULL GROUP BY due.prefix_id, conversation, run
        ) AS open, LATERAL (
            -- Adding 0 keeps the planner off the index on periods, which would scan the prefix.
            SELECT * FROM metrics_event
            WHERE conversation = of AND quarter < until AND prefix_id + 0 = in_prefix
            ORDER BY quarter DESC, ({_ORDER}) DESC LIMIT 1
        ) AS event
        WHERE (prefix_id, quarter) NOT IN (SELECT * FROM {DUE})
    )
    SELECT {_BOOKED} FROM (
        SELECT {_OF_EVENT} FROM {DUE}, {EVENTS}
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
    seconds before a period. Their quarter tells them apart.
    """
    near = []
    for prefix, quarters in periods.items():
        seconds = reach if isinstance(reach, int) else reach[prefix]
        earlier = {each - step for each in quarters for step in steps_within(seconds)}
        near += [(prefix, quarter) for quarter in earlier.difference(quarters)]
    params = due(periods) | bulk.arrays(near, "near_prefixes", "near_quarters")
    return bulk.stream(_LOAD, params, Call)


def with_digests(digests: Iterable[int]) -> Iterator[Call]:
    query = f"SELECT {', '.join(_FIELDS)} FROM metrics_event WHERE digest = ANY(%(of)s::bigint[])"
    return bulk.stream(query, bulk.arrays(zip(digests), "of"), Call)


def insert(calls: Iterable[Call]) -> None:
    bulk.copy("metrics_event", _FIELDS, map(msgspec.structs.astuple, calls))


def delete(keys: Iterable[tuple[int, int, int]]) -> None:
    bulk.execute(
        "DELETE FROM metrics_event WHERE (digest, input, named_id) IN"
        " (SELECT * FROM unnest(%(digests)s::bigint[], %(inputs)s::int[], %(named)s::int[]))",
        bulk.arrays(keys, "digests", "inputs", "named"),
    )
