"""What a chart shows. The browser draws it, and the page lists the same figures in a table."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Literal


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


def draw_sparkline(rates: Sequence[float | None], width: int = 120, height: int = 24) -> str:
    """An SVG path on a fixed scale of 0 to 1, broken where a rate is unknown."""
    step = width / max(len(rates) - 1, 1)
    return "".join(
        f"{'M' if before is None else 'L'}{index * step:.0f} {(1 - rate) * height:.1f}h0"
        for index, (before, rate) in enumerate(zip([None, *rates], rates, strict=False))
        if rate is not None
    )
