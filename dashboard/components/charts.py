"""The data of charts. The browser draws them, and the page lists the same figures in a table."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Literal

from dashboard.components.date_range import DateRange
from dashboard.components.formatting import describe_hit_rate
from metrics.rollups.figures import FigureRow

MAX_LINES = 8


@dataclass(frozen=True)
class ChartSeries:
    name: str
    values: Sequence[float | None]
    notes: Sequence[str]  # Each value in words, for the tooltip and the table.


@dataclass(frozen=True)
class ChartMark:
    at: float  # From 0 at the left of the axis to 1 at its right.
    label: str
    tone: str = "muted"


@dataclass(frozen=True)
class Chart:
    title: str
    axis: str
    labels: Sequence[str]
    series: Sequence[ChartSeries]
    marks: Sequence[ChartMark] = ()
    kind: Literal["line", "waterfall"] = "line"
    unit: Literal["percent", "usd"] = "percent"
    legend: bool = True

    def as_json(self) -> str:
        return json.dumps(asdict(self))

    def rows(self) -> Iterator[tuple[str, ...]]:
        return zip(self.labels, *(series.notes for series in self.series), strict=True)


def chart_hit_rate(
    title: str, period: DateRange, rows: Iterable[FigureRow], marks: list[ChartMark], key: str = ""
) -> Chart:
    """Chart the hit rate over time, with a line for each of the busiest values of `key`."""
    lines = period.group_by_step(rows, key)
    busiest = sorted(lines, key=lambda name: -sum(r.get("input_tokens", 0) for r in lines[name]))
    series = []
    for name in busiest[:MAX_LINES]:
        rates, notes = [r.get("hit_rate") for r in lines[name]], map(describe_hit_rate, lines[name])
        series.append(ChartSeries(name or "All calls", rates, list(notes)))
    pattern = "%-d %b %H:%M" if period.grain == "hour" else "%-d %b"
    labels = [step.strftime(pattern) for step in period.steps]
    axis = f"{period.grain.capitalize()} (UTC)"
    return Chart(title, axis, labels, series, marks, legend=bool(key))


def draw_sparkline(rates: Sequence[float | None], width: int = 120, height: int = 24) -> str:
    """Return an SVG path on a fixed scale of 0 to 1, with a gap where a rate is unknown."""
    step = width / max(len(rates) - 1, 1)
    return "".join(
        f"{'M' if before is None else 'L'}{index * step:.0f} {(1 - rate) * height:.1f}h0"
        for index, (before, rate) in enumerate(zip([None, *rates], rates, strict=False))
        if rate is not None
    )
