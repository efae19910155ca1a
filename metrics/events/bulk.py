"""Moving many rows in and out of PostgreSQL, where the ORM's objects would cost the most."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import count
from operator import attrgetter
from typing import Any

import msgspec
from django.db import connection
from django.db.models import Model, QuerySet
from psycopg import Cursor
from psycopg.rows import RowFactory, tuple_row

_FETCH_SIZE = 10_000
_cursor_numbers = count()


def encode_arrays(rows: Iterable[Sequence[float | None]], *names: str) -> dict[str, str]:
    """Encode rows of numbers as one array parameter per column, for use with `unnest`."""
    columns = list(zip(*rows, strict=True)) or [()] * len(names)
    # This is faster than psycopg, which formats each element in Python.
    literals = (f"{{{msgspec.json.encode(column)[1:-1].decode()}}}" for column in columns)
    return dict(zip(names, literals, strict=True))


class RowCheck:
    """Call it to ask whether any of these querysets has a row. It builds its SQL only once."""

    def __init__(self, *querysets: QuerySet) -> None:
        self._querysets = querysets

    @cached_property
    def _query(self) -> tuple[str, list[Any]]:
        parts = [each.values("pk").query.sql_with_params() for each in self._querysets]
        tests = " OR ".join(f"EXISTS ({sql})" for sql, _ in parts)
        return f"SELECT {tests}", [param for _, params in parts for param in params]

    def __call__(self) -> bool:
        with connection.cursor() as cursor:
            cursor.execute(*self._query)
            return cursor.fetchone()[0]


def execute_sql(statement: str, params: Mapping[str, Any]) -> None:
    with connection.cursor() as cursor:
        cursor.execute(statement, params)


def fetch_rows(
    query: str, params: Mapping[str, Any], rows: RowFactory[Any] = tuple_row
) -> Iterator[Any]:
    """Run a query whose result fits in memory."""
    connection.ensure_connection()
    with connection.wrap_database_errors, Cursor(connection.connection, row_factory=rows) as cursor:
        # A prepared statement would keep a plan that was made when the tables were empty.
        return iter(cursor.execute(query, params, prepare=False, binary=True).fetchall())


def stream_rows(
    query: str, params: Mapping[str, Any], rows: RowFactory[Any] = tuple_row
) -> Iterator[Any]:
    """Run a query through a server-side cursor, so that memory does not grow with the result."""
    name, held = f"bulk_{next(_cursor_numbers)}", not connection.in_atomic_block
    connection.ensure_connection()
    with connection.wrap_database_errors, Cursor(connection.connection, row_factory=rows) as cursor:
        cursor.execute(f"DECLARE {name} CURSOR {'WITH HOLD' * held} FOR {query}", params)
        fetch = f"FETCH {_FETCH_SIZE} FROM {name}"
        try:
            while True:
                yield from cursor.execute(fetch, binary=True).fetchall()
                if cursor.rowcount < _FETCH_SIZE:
                    break
        finally:
            # A cursor without HOLD is closed by the end of its transaction.
            if held:
                cursor.execute(f"CLOSE {name}")


def copy_rows(table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    names = ", ".join(columns)
    types = _get_column_types(table, names)
    statement = f"COPY {table} ({names}) FROM STDIN (FORMAT BINARY)"
    with connection.wrap_database_errors, connection.cursor() as cur, cur.copy(statement) as pipe:
        pipe.set_types(types)
        for row in rows:
            pipe.write_row(row)


def insert_instances(table: type[Model], rows: Iterable[Model]) -> None:
    """Insert rows with COPY, because `save()` would send a large binary value as hexadecimal."""
    columns = [field.attname for field in table._meta.concrete_fields if not field.auto_created]
    copy_rows(table._meta.db_table, columns, map(attrgetter(*columns), rows))


@cache
def _get_column_types(table: str, columns: str) -> list[int]:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {columns} FROM {table} LIMIT 0")
        return [column.type_code for column in cursor.description]
