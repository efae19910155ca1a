"""Runs: the stretches of time in which a cache entry stayed warm. See `CacheRun`."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, fields
from operator import attrgetter

from psycopg.rows import kwargs_row

from metrics.events import bulk, queries
from metrics.events.calls import Call, Periods
from metrics.models import CacheRun
from metrics.periods import quarter_of

ANY_VARIANT = 0
"""The variant of the entry that all calls of a version share."""


@dataclass(slots=True, unsafe_hash=True)
class Run:
    """A `CacheRun` without its id. Only the collector that makes it may change it."""

    prefix_id: int
    quarter: int
    variant: int
    version_id: int
    model: str
    cache_scope: int | None
    starts_at: float
    expires_at: float
    first_digest: int

    @property
    def entry(self) -> "Entry":
        return self.version_id, self.model, self.cache_scope, self.variant


Entry = tuple[int, str, int | None, int]
"""A cache entry: its version, model, cache scope and variant."""

_TABLE = CacheRun._meta.db_table
_COLUMNS = [field.name for field in fields(Run)]
_SELECTED = ", ".join(("id", *_COLUMNS))
_read_columns = attrgetter(*_COLUMNS)


def list_entries(call: Call, version: int) -> tuple[Entry, ...]:
    """Return the entries that a call keeps warm."""
    shared = version, call.model, call.cache_scope, ANY_VARIANT
    return (
        (shared, (version, call.model, call.cache_scope, call.variant))
        if call.variant
        else (shared,)
    )


class RunCollector:
    """Joins uses of cache entries into runs. One prefix's uses must come by time."""

    def __init__(self) -> None:
        self.runs: list[Run] = []
        self._latest: dict[tuple[int, Entry], Run] = {}

    def add_use(self, prefix: int, entry: Entry, time: float, until: float, digest: int) -> None:
        run, quarter = self._latest.get((prefix, entry)), quarter_of(time)
        if run and run.quarter == quarter and time <= run.expires_at:
            run.expires_at = max(run.expires_at, until)
            return
        version, model, cache_scope, variant = entry
        self._latest[prefix, entry] = run = Run(
            prefix_id=prefix,
            quarter=quarter,
            variant=variant,
            version_id=version,
            model=model,
            cache_scope=cache_scope,
            starts_at=time,
            expires_at=until,
            first_digest=digest,
        )
        self.runs.append(run)


def load_period_runs(periods: Periods) -> dict[Run, int]:
    """Return every run that starts in these periods, with its id."""
    query = f"""
        SELECT run.* FROM {queries.PERIODS_SQL}, LATERAL (
            SELECT {_SELECTED} FROM {_TABLE}
            WHERE prefix_id = due.prefix_id AND quarter = due.quarter OFFSET 0
        ) AS run
    """
    return dict(_query_runs(query, queries.encode_periods(periods)))


def load_variant_runs(keys: Iterable[tuple[int, int, int]]) -> dict[Run, int]:
    """Return the runs of each prefix, quarter-hour and variant, with their ids."""
    query = f"""
        SELECT run.* FROM unnest(%(prefixes)s::int[], %(quarters)s::int[], %(variants)s::bigint[])
            AS due(prefix_id, quarter, variant), LATERAL (
            SELECT {_SELECTED} FROM {_TABLE}
            WHERE (prefix_id, quarter, variant) = (due.prefix_id, due.quarter, due.variant) OFFSET 0
        ) AS run
    """
    return dict(_query_runs(query, bulk.encode_arrays(keys, "prefixes", "quarters", "variants")))


def replace_runs(stored: dict[Run, int], runs: Collection[Run]) -> set[Run]:
    """Put `runs` in the place of `stored`, and return those that are in only one of the two."""
    changed = stored.keys() ^ set(runs)
    if gone := [(stored[run],) for run in changed if run in stored]:
        statement = f"DELETE FROM {_TABLE} WHERE id = ANY(%(ids)s::bigint[])"
        bulk.execute_sql(statement, bulk.encode_arrays(gone, "ids"))
    if new := [_read_columns(run) for run in runs if run not in stored]:
        bulk.copy_rows(_TABLE, _COLUMNS, new)
    return changed


def _query_runs(query: str, params: dict[str, str]) -> Iterator[tuple[Run, int]]:
    return bulk.fetch_rows(query, params, kwargs_row(lambda id, **values: (Run(**values), id)))
