"""The weekly report, in the shape of its JSON. Null means unknown, never zero."""

from datetime import datetime
from decimal import Decimal
from typing import Any

from msgspec import Struct

from registry.api.formats import MsgspecRenderer

ReportRow = dict[str, Any]


class ReportShare(Struct, frozen=True):
    value: float | None
    numerator: int
    denominator: int


class WeeklyRate(ReportShare, frozen=True):
    previous: float | None
    previous_numerator: int
    previous_denominator: int
    change: float | None


class WeeklySpend(Struct, frozen=True):
    value: Decimal | None
    previous: Decimal | None
    change: Decimal | None
    """Null also if calls gained or lost a price, so that the two sums cannot be compared."""
    model_choice: Decimal | None
    """The part of the change that came from which models were called."""
    layout: Decimal | None
    """The part that came from what releases did to the prefix and its cache."""
    unpriced_requests: int | None = None
    """The calls that `value` leaves out. Null in a report that was kept by version 0.1."""
    previous_unpriced_requests: int | None = None


class WeeklyCount(Struct, frozen=True):
    value: int
    previous: int


class MoverPart(Struct, frozen=True):
    """What one thing that a release did contributed, or drift within what is unexplained."""

    reason: str
    hit_rate_change: float | None
    cost_change_usd: Decimal | None


class Mover(Struct, frozen=True, kw_only=True):
    kind: str
    prefix: str | None
    version: str | None = None
    version_number: int | None = None
    release: int | None = None
    release_number: int | None = None
    hit_rate_change: float | None
    cost_change_usd: Decimal | None
    label: str
    explanation: str
    diff_url: str | None = None
    parts: list[MoverPart]

    @property
    def known_cost_usd(self) -> Decimal:
        """The change in cost for sums and ranking, where an unknown cost counts as zero."""
        return self.cost_change_usd or Decimal(0)


class GateOverride(Struct, frozen=True):
    prefix: str
    environment: str
    release: int
    release_number: int
    by: str
    reason: str
    at: datetime


class OldCaller(Struct, frozen=True):
    prefix: str
    environment: str
    caller: str | None
    version: str
    version_number: int
    withdrawn: bool
    requests: int
    """The calls in the week's last 24 hours."""
    last_call_at: datetime


class TaskCost(Struct, frozen=True):
    prefix: str | None
    version: str | None
    version_number: int | None
    model: str
    completed: int
    cost_usd: Decimal | None
    """The cost of every call that named a task, completed or not."""
    cost_per_task_usd: Decimal | None
    cost_per_million_tokens_usd: Decimal | None
    unpriced_requests: int | None = None
    """Calls with no known price. If there are any, both rates are null."""


class ReportCoverage(Struct, frozen=True):
    """How far to trust the report."""

    unattributed: ReportShare | None
    """Input tokens that name no prefix. Null in a report that leaves them out."""
    unpriced: ReportShare
    """Requests to models with no known price."""
    unreported: ReportShare
    """Requests whose provider gave no cache fields."""
    billed: ReportShare | None
    """Input tokens that could be attributed, of those that providers billed."""
    status: str
    """`reconciled` or `not reconciled`."""


class Report(Struct, frozen=True, kw_only=True):
    week: str
    start: datetime
    end: datetime
    time_zone: str
    team: str | None
    prefix: str | None
    complete: bool
    """False while the week is still running."""
    simulated: bool
    revision: int | None = None
    """The stored revision that has these figures, if there is one."""
    url: str
    headline: str
    hit_rate: WeeklyRate
    reuse_rate: WeeklyRate
    cost_usd: WeeklySpend
    requests: WeeklyCount
    movers: list[Mover]
    misses: list[ReportRow]
    releases: list[ReportRow]
    overrides: list[GateOverride]
    old_callers: list[OldCaller]
    tasks: list[TaskCost]
    coverage: ReportCoverage
    advice: list[ReportRow]

    def dumps(self) -> str:
        """Return the JSON that the API serves."""
        return MsgspecRenderer().render(self).decode()

    @property
    def title(self) -> str:
        subject = self.prefix or (self.team and f"team {self.team}")
        title = f"Weekly report {self.week}" + (f" for {subject}" if subject else "")
        return f"{title} (simulated data)" if self.simulated else title
