"""ISO weeks, which start at midnight on Monday in the report's time zone."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from django.conf import settings

from prefixledger.errors import BadInput
from registry import clock


@dataclass(frozen=True, order=True)
class Week:
    monday: date

    @classmethod
    def parse(cls, text: str) -> "Week":
        """Parse `2026-W52`, `last` (the latest whole week) or `current`."""
        if text in ("last", "current"):
            return cls.containing(clock.now()).plus(-1 if text == "last" else 0)
        match = re.fullmatch(r"(2\d{3}|19[7-9]\d)-?W(\d\d?)", text, re.IGNORECASE | re.ASCII)
        if not match:
            raise BadInput("write it as 2026-W52, or say last or current", field="week")
        try:
            return cls(date.fromisocalendar(int(match[1]), int(match[2]), 1))
        except ValueError:
            raise BadInput(f"{match[1]} has no week {match[2]}", field="week") from None

    @classmethod
    def containing(cls, moment: datetime) -> "Week":
        day = moment.astimezone(get_report_zone()).date()
        return cls(day - timedelta(days=day.weekday()))

    def plus(self, weeks: int) -> "Week":
        return Week(self.monday + timedelta(weeks=weeks))

    @property
    def sunday(self) -> date:
        return self.monday + timedelta(days=6)

    @property
    def start(self) -> datetime:
        # In UTC, because Python subtracts times of one zone as if its clocks never changed.
        return datetime.combine(self.monday, time(), get_report_zone()).astimezone(UTC)

    @property
    def end(self) -> datetime:
        return self.plus(1).start

    def __str__(self) -> str:
        return self.monday.strftime("%G-W%V")


def get_report_zone() -> ZoneInfo:
    return ZoneInfo(settings.REPORT_TIME_ZONE)
