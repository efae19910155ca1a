"""Times, as providers, loggers and spreadsheets write them."""

import re
from datetime import UTC, datetime

from prefixledger.errors import BadInput

EARLIEST = datetime(2015, 1, 1, tzinfo=UTC).timestamp()
LATEST = datetime(2100, 1, 1, tzinfo=UTC).timestamp()
EXAMPLE = "write it like 2026-12-21T09:30:00Z"
NUMBER = re.compile(r"[0-9]{1,19}(\.[0-9]{1,9})?")
DAY_AND_YEAR = re.compile(r"\d\D+\d")
DAY_OR_MONTH_FIRST = re.compile(r"\b(0?[1-9]|1[0-2])[-/.](0?[1-9]|1[0-2])[-/.]\d{2,4}\b")

DAY_OR_YEAR_FIRST = re.compile(r"\s*\d\d-\d\d-\d\d\b")


def parse_time(value: str | float) -> float | None:
    """Return Unix seconds, or None for zero. A time without a zone is in UTC."""
    seconds = _parse_text(value) if isinstance(value, str) else value
    if EARLIEST <= seconds < LATEST:
        return seconds
    if seconds == 0:
        return None
    for per_second in (1e3, 1e6, 1e9):
        if EARLIEST <= seconds / per_second < LATEST:
            return seconds / per_second
    raise BadInput(f"time: not between the years 2015 and 2099; {EXAMPLE}")


def _parse_text(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text)
        if moment.tzinfo:
            return moment.timestamp()
    except ValueError:
        moment = None
    if NUMBER.fullmatch(text):
        return float(text)
    return (moment.replace(tzinfo=UTC) if moment else _parse_free_form(text)).timestamp()


def _parse_free_form(text: str) -> datetime:
    from dateutil import parser  # Slow to import, and seldom needed.

    if (date := DAY_OR_MONTH_FIRST.search(text)) and int(date[1]) != int(date[2]):
        raise BadInput(f"time: {date[0]} could be day first or month first; {EXAMPLE}")
    if date := DAY_OR_YEAR_FIRST.match(text):
        raise BadInput(f"time: {date[0].strip()} could be day first or year first; {EXAMPLE}")
    try:
        if not DAY_AND_YEAR.search(text := text[:100]):
            raise ValueError(text)
        # dateutil reads GMT+1 as POSIX does, which is the opposite of what logs mean by it.
        text = re.sub(r"(GMT|UTC)(?=[+-])|\(.*\)", "", text)
        moment = parser.parse(text, default=datetime(1, 1, 1, tzinfo=UTC), tzinfos=_get_offset)
        moment.timestamp()
    except (ValueError, ArithmeticError):
        raise BadInput(f"time: not a date and time in a known zone; {EXAMPLE}") from None
    return moment


def _get_offset(name: str | None, offset: int | None) -> int:
    """Names such as CST belong to several zones, so only an offset or UTC is believed."""
    if name and offset is None:
        raise ValueError(name)
    return offset or 0
