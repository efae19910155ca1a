"""CSV output that a spreadsheet cannot mistake for formulas."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from django.http import StreamingHttpResponse

_ROWS_PER_CHUNK = 1000  # Sending one chunk costs as much as formatting ten rows.
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@]")
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")


def format_csv(rows: Iterable[Iterable[object]]) -> Iterator[str]:
    """Yield the CSV in chunks of whole lines. None becomes an empty cell."""
    cells = (map(_escape_cell, row) for row in rows)
    while chunk := list(islice(cells, _ROWS_PER_CHUNK)):
        csv.writer(lines := io.StringIO()).writerows(chunk)
        yield lines.getvalue()


def stream_csv(filename: str, rows: Iterable[Iterable[object]]) -> StreamingHttpResponse:
    headers = {"Content-Disposition": f'attachment; filename="{filename}"'}
    return StreamingHttpResponse(format_csv(rows), "text/csv; charset=utf-8", headers=headers)


def _escape_cell(value: object) -> object:
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return f"'{value}"
    return value
