"""The periods of every figure: quarter-hours, which fit every time zone, and UTC days."""

import math
from datetime import UTC, datetime

QUARTER = 900
DAY = 86_400
QUARTERS_A_DAY = DAY // QUARTER


def quarter_of(time: float) -> int:
    """Return the number of the quarter-hour that contains a Unix time."""
    return int(time // QUARTER)


def start_of(quarter: int) -> datetime:
    return datetime.fromtimestamp(quarter * QUARTER, UTC)


def quarter_offsets(seconds: int) -> range:
    """Return each distance, in quarter-hours, between two moments at most `seconds` apart."""
    return range(math.ceil(seconds / QUARTER) + 1)


def floor_time(moment: datetime, seconds: int = QUARTER) -> datetime:
    return datetime.fromtimestamp(moment.timestamp() // seconds * seconds, UTC)


def ceil_time(moment: datetime, seconds: int = QUARTER) -> datetime:
    return datetime.fromtimestamp(math.ceil(moment.timestamp() / seconds) * seconds, UTC)
