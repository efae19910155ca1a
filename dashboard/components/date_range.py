"""The range of time that a page shows, which is read from its query string."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.http import HttpRequest

from dashboard.components.forms import DatePickerField, PageForm
from metrics import periods
from metrics.rollups.figures import FigureRow
from prefixledger.errors import BadInput
from registry import clock

DAY = timedelta(days=1)
MAX_DAYS = 731
_DATE_LIMITS = [MinValueValidator(date(2000, 1, 1)), MaxValueValidator(date(2999, 1, 1))]


class DateRangeForm(PageForm):
    days = forms.IntegerField(required=False, min_value=1, max_value=MAX_DAYS)
    start = DatePickerField(required=False, validators=_DATE_LIMITS)
    end = DatePickerField(required=False, validators=_DATE_LIMITS)


@dataclass(frozen=True)
class DateRange:
    """A range of whole UTC days, which are the cheapest to read, or else the last 24 hours."""

    start: datetime
    end: datetime
    days: int | None = None  # Set when it ends now.

    PRESETS = {1: "24 hours", 7: "7 days", 30: "30 days", 90: "90 days"}

    @classmethod
    def from_request(cls, request: HttpRequest, days: int = 7) -> "DateRange":
        given = DateRangeForm(request.GET).require_valid()
        if not given["start"]:
            return cls.last(given["days"] or days)
        last_day = given["end"] or clock.now().date()
        if not 0 <= (last_day - given["start"]).days < MAX_DAYS:
            raise BadInput(f"must be on or up to {MAX_DAYS} days before the end", "start")
        start, end = (datetime.combine(day, time(), UTC) for day in (given["start"], last_day))
        return cls(start, end + DAY)

    @classmethod
    def last(cls, days: int) -> "DateRange":
        step = 3600 if days == 1 else periods.DAY
        end = periods.floor_time(clock.now(), step) + timedelta(seconds=step)
        return cls(end - days * DAY, end, days)

    @property
    def bounds(self) -> dict[str, Any]:
        return {"start": self.start, "end": self.end}

    @property
    def previous(self) -> "DateRange":
        """The range just before this one, shortened to as much as has passed of this one."""
        length = self.end - self.start
        return DateRange(self.start - length, min(self.end, clock.now()) - length)

    @property
    def with_previous(self) -> "DateRange":
        return DateRange(self.previous.start, self.end)

    @property
    def last_day(self) -> datetime:
        return self.end - timedelta(seconds=1)

    @property
    def grain(self) -> str:
        return "hour" if self.end - self.start <= 2 * DAY else "day"

    @property
    def steps(self) -> list[Any]:
        """Every hour or every day of the range, according to `grain`."""
        step = timedelta(hours=1) if self.grain == "hour" else DAY
        starts = [self.start + n * step for n in range((self.end - self.start) // step)]
        return starts if self.grain == "hour" else [start.date() for start in starts]

    def locate(self, moment: datetime) -> float:
        """Return where a moment lies, from 0 at the start to 1 at the end."""
        return (moment - self.start) / (self.end - self.start)

    def group_by_step(self, rows: Iterable[FigureRow], key: str) -> dict[Any, list[FigureRow]]:
        """Give each value of `key` one row for every step, which is empty if it had no calls."""
        found: dict[Any, dict[Any, FigureRow]] = defaultdict(dict)
        for row in rows:
            found[row.get(key)][row[self.grain]] = row
        steps = self.steps
        return {name: [line.get(step, {}) for step in steps] for name, line in found.items()}
