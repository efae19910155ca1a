"""Times, as providers, loggers and spreadsheets write them."""

import re
from datetime import UTC, datetime

from prefixledger.errors import BadInput

EARLIEST = datetime(2015, 1, 1, tzinfo=UTC).timestamp()
LATEST = datetime(2100, 1, 1, tzinfo=UTC).timestamp()
EXAMPLE = "write it like 2026-12-21T09:30:00Z"
NUMBER = re.compile(r"[0-9]{1,19}(\.[0-9]{1,9})?")
DAY_AND_YEAR = re.compile(r"\d\D+\d")
# A date that ends in its year, such as 8/1/2026, and not the end of one such as 2026. 8. 1. 09:30.
NUMERIC_DATE = re.compile(
    r"(?<![0-9:])(?<![0-9][-/.])(?<![0-9][-/.] )"
    r"([0-9]{1,2})[-/.] ?([0-9]{1,2})[-/.] ?[0-9]{2,4}(?![0-9])"
)
DAY_FIRST, MONTH_FIRST = DATE_ORDERS = ("day-first", "month-first")
DAY_OR_YEAR_FIRST = re.compile(r"\s*\d\d-\d\d-\d\d\b")


def find_date_orders(text: str) -> set[str]:
    """Return the orders in which a date such as 8/1/2026 can be read, if they matter to it."""
    date = NUMERIC_DATE.search(text[:100])
    if not date or int(date[1]) == int(date[2]):
        return set()
    months = {DAY_FIRST: int(date[2]), MONTH_FIRST: int(date[1])}
    return {order for order, month in months.items() if 1 <= month <= 12}


def parse_time(value: str | float, date_order: str = "") -> float | None:
    """Return Unix seconds, or None for zero. A time without a zone is in UTC.

    `date_order` settles a date that can be read both ways. Without it, such a date is refused.
    """
    seconds = _parse_text(value, date_order) if isinstance(value, str) else value
    if EARLIEST <= seconds < LATEST:
        return seconds
    if seconds == 0:
        return None
    for per_second in (1e3, 1e6, 1e9):
        if EARLIEST <= seconds / per_second < LATEST:
            return seconds / per_second
    raise BadInput(f"time: not between the years 2015 and 2099; {EXAMPLE}")


def _parse_text(text: str, date_order: str) -> float:
    try:
        moment = datetime.fromisoformat(text)
        if moment.tzinfo:
            return moment.timestamp()
    except ValueError:
        moment = None
    if NUMBER.fullmatch(text):
        return float(text)
    moment = moment.replace(tzinfo=UTC) if moment else _parse_free_form(text, date_order)
    return moment.timestamp()


def _parse_free_form(text: str, date_order: str) -> datetime:
    from dateutil import parser  # Slow to import, and seldom needed.

    is_ambiguous = len(find_date_orders(text)) > 1
    if is_ambiguous and not date_order and (date := NUMERIC_DATE.search(text)):
        raise BadInput(f"time: {date[0]} could be day first or month first; {EXAMPLE}")
    if date := DAY_OR_YEAR_FIRST.match(text):
        raise BadInput(f"time: {date[0].strip()} could be day first or year first; {EXAMPLE}")
    try:
        if not DAY_AND_YEAR.search(text := text[:100]):
            raise ValueError(text)
        # dateutil reads GMT+1 as POSIX does, which is the opposite of what logs mean by it.
        text = re.sub(r"(GMT|UTC)(?=[+-])|\(.*\)", "", text)
        moment = parser.parse(
            text,
            default=datetime(1, 1, 1, tzinfo=UTC),
            tzinfos=_get_offset,
            dayfirst=is_ambiguous and date_order == DAY_FIRST,
        )
        moment.timestamp()
    except (ValueError, ArithmeticError):
        raise BadInput(f"time: not a date and time in a known zone; {EXAMPLE}") from None
    return moment


def _get_offset(name: str | None, offset: int | None) -> int:
    """Names such as CST belong to several zones, so only an offset or UTC is believed."""
    if name and offset is None:
        raise ValueError(name)
    return offset or 0
