"""CSV in which users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from django.http import StreamingHttpResponse

_ROWS_PER_CHUNK = 1000  # Sending a piece of a response costs as much as making ten rows.
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@]")
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")


def format_csv(rows: Iterable[Iterable[object]]) -> Iterator[str]:
    """Runs of whole lines, for a streaming response or `"".join(...)`. None is an empty cell."""
    cells = (map(_escape_cell, row) for row in rows)
    while run := list(islice(cells, _ROWS_PER_CHUNK)):
        csv.writer(lines := io.StringIO()).writerows(run)
        yield lines.getvalue()


def stream_csv(filename: str, rows: Iterable[Iterable[object]]) -> StreamingHttpResponse:
    headers = {"Content-Disposition": f'attachment; filename="{filename}"'}
    return StreamingHttpResponse(format_csv(rows), "text/csv; charset=utf-8", headers=headers)


def _escape_cell(value: object) -> object:
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return f"'{value}"
    return value
