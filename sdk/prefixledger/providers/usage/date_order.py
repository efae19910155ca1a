"""Settles whether a file's dates, such as 8/1/2026, put the day or the month first."""

import pickle
import tempfile
from collections.abc import Iterator
from itertools import chain

from prefixledger.errors import BadInput
from prefixledger.providers.usage.parsing import get_stated_time
from prefixledger.providers.usage.schemas import UsageRecord
from prefixledger.providers.usage.times import NUMERIC_DATE, find_date_orders, parse_time

FileLine = tuple[int, UsageRecord | str | None]
"""A line's number, with its record, the reason to refuse it, or None if it is not a call."""


class AmbiguousDates(BadInput):
    """A file's dates do not show their order, and none was given."""


def settle_dates(lines: Iterator[FileLine], fallback: str) -> Iterator[FileLine]:
    """Read every date in the order that the whole file shows, or else in the order `fallback`."""
    for line in lines:
        if NUMERIC_DATE.search(_get_time_text(line)):
            yield from _settle_rest(chain([line], lines), fallback)
            return
        yield line


def _get_time_text(line: FileLine) -> str:
    stated = get_stated_time(line[1]) if isinstance(line[1], UsageRecord) else None
    return stated[:100] if isinstance(stated, str) else ""


def _settle_rest(lines: Iterator[FileLine], fallback: str) -> Iterator[FileLine]:
    """Hold the lines back until the last has been seen. They have no prompt text by now."""
    shown: set[str] = set()
    first_doubt = count = 0
    with tempfile.TemporaryFile() as held:
        for line in lines:
            if len(orders := find_date_orders(_get_time_text(line))) == 1:
                shown |= orders
            elif orders:
                first_doubt = first_doubt or line[0]
            pickle.dump(line, held)
            count += 1
        order = min(shown) if len(shown) == 1 else fallback
        if first_doubt and not order:
            others = "other lines use both orders" if shown else "no other line shows which"
            problem = f"its date could be day first or month first, and {others}"
            raise AmbiguousDates(problem, f"line {first_doubt}")
        held.seek(0)
        for _ in range(count):
            yield _set_time(pickle.load(held), order)


def _set_time(line: FileLine, order: str) -> FileLine:
    number, record = line
    if isinstance(record, UsageRecord) and (stated := get_stated_time(record)):
        try:
            record.time = parse_time(stated, order)
        except BadInput as error:
            return number, str(error)
    return line
