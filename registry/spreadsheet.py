"""CSV in which users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@]")
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")


def csv_lines(rows: Iterable[Iterable[object]]) -> Iterator[str]:
    """One line a row, for a streaming response or `"".join(...)`. None is an empty cell."""
    for row in rows:
        line = io.StringIO()
        csv.writer(line).writerow(map(_cell, row))
        yield line.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return f"'{value}"
    return value
