"""The range of time that a page shows, which lives in its address."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.http import HttpRequest

from dashboard.components.charts import Chart, ChartMark, ChartSeries
from dashboard.components.forms import DatePickerField, PageForm
from dashboard.templatetags.ui import describe_hit_rate
from metrics import periods
from metrics.rollups.figures import FigureRow
from prefixledger.errors import BadInput
from registry import clock

DAY = timedelta(days=1)
MAX_DAYS = 731
MAX_LINES = 8
_DATE_LIMITS = [MinValueValidator(date(2000, 1, 1)), MaxValueValidator(date(2999, 1, 1))]


class DateRangeForm(PageForm):
    days = forms.IntegerField(required=False, min_value=1, max_value=MAX_DAYS)
    start = DatePickerField(required=False, validators=_DATE_LIMITS)
    end = DatePickerField(required=False, validators=_DATE_LIMITS)


@dataclass(frozen=True)
class DateRange:
    """Whole UTC days, since those are the cheapest to read, or else the last 24 hours."""

    start: datetime
    end: datetime
    days: int | None = None  # Set when it ends now.

    PRESETS = {1: "24 hours", 7: "7 days", 30: "30 days", 90: "90 days"}

    @classmethod
    def of(cls, request: HttpRequest, days: int = 7) -> "DateRange":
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
    def span(self) -> dict[str, Any]:
        return {"start": self.start, "end": self.end}

    @property
    def before(self) -> "DateRange":
        """The period ahead of this one, cut to as much as has passed of this one."""
        length = self.end - self.start
        return DateRange(self.start - length, min(self.end, clock.now()) - length)

    @property
    def doubled(self) -> "DateRange":
        return DateRange(self.before.start, self.end)

    @property
    def last_day(self) -> datetime:
        return self.end - timedelta(seconds=1)

    @property
    def grain(self) -> str:
        return "hour" if self.end - self.start <= 2 * DAY else "day"

    @property
    def steps(self) -> list[Any]:
        """Each value that a row's `grain` can have."""
        step = timedelta(hours=1) if self.grain == "hour" else DAY
        starts = [self.start + n * step for n in range((self.end - self.start) // step)]
        return starts if self.grain == "hour" else [start.date() for start in starts]

    def place(self, moment: datetime) -> float:
        return (moment - self.start) / (self.end - self.start)

    def lines(self, rows: Iterable[FigureRow], key: str) -> dict[Any, list[FigureRow]]:
        """For each value of `key`, a row for every step. It is empty where there were no calls."""
        found: dict[Any, dict[Any, FigureRow]] = defaultdict(dict)
        for row in rows:
            found[row.get(key)][row[self.grain]] = row
        steps = self.steps
        return {name: [line.get(step, {}) for step in steps] for name, line in found.items()}

    def chart(
        self, title: str, rows: Iterable[FigureRow], marks: Sequence[ChartMark], key: str = ""
    ) -> Chart:
        """The hit rate over time, with a line for each of the busiest values of `key`."""
        busiest = sorted(
            self.lines(rows, key).items(),
            key=lambda line: -sum(row.get("input_tokens", 0) for row in line[1]),
        )
        series = [
            ChartSeries(
                name or "All calls",
                [row.get("hit_rate") for row in line],
                [describe_hit_rate(row) for row in line],
            )
            for name, line in busiest[:MAX_LINES]
        ]
        pattern = "%-d %b %H:%M" if self.grain == "hour" else "%-d %b"
        labels = [step.strftime(pattern) for step in self.steps]
        return Chart(
            title, f"{self.grain.capitalize()} (UTC)", labels, series, marks, legend=bool(key)
        )
