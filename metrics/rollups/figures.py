"""Hit rate, cost and misses, read from the rollups."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from django.db.models import Case, CharField, F, Func, Q, QuerySet, Sum, Value, When
from django.db.models.functions import NullIf, TruncDate, TruncHour

from metrics import periods
from metrics.models import Miss, Rollup
from metrics.models.rollups import PeriodSumsQuerySet
from metrics.rollups import owners
from registry import access, clock
from registry.access import Actor
from registry.models import Prefix

FigureRow = dict[str, Any]
MAX_COVERAGE_SHIFT = 0.02

# What each key of `by` puts in a row, as an expression or a function that builds one.
GROUP_COLUMNS: dict[str, dict[str, Any]] = {
    "team": {"team": owners.name_owning_team},
    "prefix": {"prefix": F("prefix__name")},
    "release": {"release": F("release"), "release_number": F("release__number")},
    "version": {"version_number": F("version__number"), "version": F("version__digest")},
    "model": {"model": F("model")},
    "environment": {"environment": NullIf("environment", Value(""), output_field=CharField())},
    "caller": {"caller": NullIf("caller", Value(""), output_field=CharField())},
    "month": {
        "month": Func(
            TruncDate("start", tzinfo=UTC),
            Value("YYYY-MM"),
            function="to_char",
            output_field=CharField(),
        )
    },
    "day": {"day": TruncDate("start", tzinfo=UTC)},
    "hour": {"hour": TruncHour("start", tzinfo=UTC)},
}

# Without a version, nobody knows how much was reusable.
_VERSIONED = Q(version__isnull=False)
_REPORTED = Q(requests__gt=F("unreported_requests"))
# A conversation's history shows some misses even then, and their cost is a known part.
_MEASURED = (_VERSIONED & _REPORTED) | Q(reusable_tokens__gt=F("read_tokens"))
_SUMS = {
    **{
        name: Sum(name, default=0)
        for name in (
            *("requests", "hit_requests", "unpriced_requests", "unreported_requests"),
            *("input_tokens", "read_tokens", "write_tokens", "output_tokens", "estimated_tokens"),
        )
    },
    "inferred_requests": Sum("requests", filter=Q(inferred=True), default=0),
    "before_adoption_requests": Sum(
        "requests", filter=Q(prefix__isnull=False, version=None, batched=False), default=0
    ),
    "batched_requests": Sum("requests", filter=Q(batched=True), default=0),
    "reused_tokens": Sum("read_tokens", filter=_VERSIONED, default=0),
    "reusable_tokens": Sum("reusable_tokens", filter=_VERSIONED, default=0),
    "missed_tokens": Sum(F("reusable_tokens") - F("read_tokens"), default=0),
    "cost_usd": Sum("cost_usd"),
    "list_usd": Sum("list_usd"),
    "avoidable_usd": Sum("avoidable_usd", filter=_MEASURED),
    "unmeasured_requests": Sum(
        Case(When(_VERSIONED, then="unreported_requests"), default="requests"), default=0
    ),
}


def resolve_range(
    start: datetime | None = None, end: datetime | None = None
) -> tuple[datetime, datetime]:
    """Widen a range to whole quarter-hours. The default is the seven days up to now."""
    now = clock.now()
    start = start or (end or now) - timedelta(days=7)
    # Ending at midnight lets one daily row stand for today, and adds only calls from fast clocks.
    end = end or periods.floor_time(now, periods.DAY) + timedelta(days=1)
    return periods.floor_time(start), periods.ceil_time(end)


def filter_visible(
    table: type[Rollup | Miss], actor: Actor, prefix: Prefix | None = None
) -> PeriodSumsQuerySet:
    """Return the rows that `actor` may see. Only admins see unattributed traffic."""
    rows = table.objects.all()
    if not actor.is_admin:
        lost = owners.match_periods(() if prefix else owners.load_lost_periods(actor))
        rows = rows.filter(Q(prefix__in=access.list_prefixes(actor)) | lost)
    return rows.filter(prefix=prefix) if prefix else rows


def query_hit_rate(
    actor: Actor,
    by: Sequence[str] = (),
    *,
    prefix: Prefix | None = None,
    start: datetime | None = None,
    end: datetime | None = None,
) -> list[FigureRow]:
    """Return a row for each combination of `by` that has calls, or one total if `by` is empty."""
    return sum_rollups(filter_range(filter_visible(Rollup, actor, prefix), by, start, end), by)


def filter_range(
    rollups: PeriodSumsQuerySet, by: Sequence[str], start: datetime | None, end: datetime | None
) -> PeriodSumsQuerySet:
    start, end = resolve_range(start, end)
    if "hour" in by:
        return rollups.quarters(start, end)
    return owners.filter_between(rollups, start, end)


def sum_rollups(rollups: QuerySet, by: Sequence[str] = ()) -> list[FigureRow]:
    """Sum rollups that are already narrowed to a range, in the rows of `query_hit_rate`."""
    return [add_rates(sums) for sums in group_rollups(rollups, by)]


def group_rollups(rollups: QuerySet, by: Sequence[str]) -> Sequence[FigureRow]:
    """Return lazy sums, so that a caller can fetch one page. Pass each row to `add_rates`."""
    keys = _get_group_columns(by)
    sums = {f"_{name}": value for name, value in _SUMS.items()}
    if not keys:
        return [rollups.aggregate(**sums)]
    return rollups.values(**keys).annotate(**sums).order_by(*keys)


def _get_group_columns(by: Iterable[str]) -> dict[str, Any]:
    # Django refuses an annotation named like a field, so each name starts with "_" for now.
    columns = {f"_{name}": value for key in by for name, value in GROUP_COLUMNS[key].items()}
    return {name: value() if callable(value) else value for name, value in columns.items()}


def add_rates(sums: FigureRow) -> FigureRow:
    row = {name[1:]: value for name, value in sums.items()}
    reported = row["requests"] > row["unreported_requests"] or row["read_tokens"] > 0
    list_usd = row.pop("list_usd")
    single_requests = row["requests"] - row.pop("batched_requests")  # Their hits are unknown.
    return row | {
        "uncached_tokens": row["input_tokens"] - row["read_tokens"] - row["write_tokens"],
        "hit_rate": divide(row["read_tokens"], row["input_tokens"] * reported),
        "request_hit_rate": divide(row["hit_requests"], single_requests * reported),
        "reuse_rate": divide(row["reused_tokens"], row["reusable_tokens"]),
        "saved_usd": list_usd - row["cost_usd"] if reported and list_usd is not None else None,
    }


def is_coverage_steady(before: FigureRow, after: FigureRow, *counts: str) -> bool:
    """Return whether two periods leave out about the same share of calls, by each of `counts`.

    If they do not, a difference between their sums says little about what was really spent.
    """
    return all(
        abs(after[count] / max(after["requests"], 1) - before[count] / max(before["requests"], 1))
        <= MAX_COVERAGE_SHIFT
        for count in counts
    )


def divide(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def query_misses(actor: Actor, prefix: Prefix, start: datetime, end: datetime) -> list[FigureRow]:
    return sum_misses(filter_range(filter_visible(Miss, actor, prefix), (), start, end))


def sum_misses(misses: QuerySet, by: Iterable[str] = ()) -> list[FigureRow]:
    """Return a row for each cause that occurred, the most expensive first."""
    keys = _get_group_columns(by)
    causes: dict[tuple, list[FigureRow]] = defaultdict(list)
    groups = misses.values("cause", "estimated", "provider_reason", **keys)
    unpriced = Sum("tokens", filter=Q(cost_usd=None), default=0)
    for part in groups.annotate(count=Sum("tokens"), usd=Sum("cost_usd"), unpriced=unpriced):
        causes[*(part[key] for key in keys), part["cause"]].append(part)
    names = [*(key[1:] for key in keys), "cause"]
    found = [
        dict(zip(names, key, strict=True)) | _merge_parts(parts) for key, parts in causes.items()
    ]
    return sorted(found, key=lambda row: (-(row["cost_usd"] or 0), -row["tokens"], str(row)))


def _merge_parts(parts: list[FigureRow]) -> FigureRow:
    costs = [part["usd"] for part in parts if part["usd"] is not None]
    reasons: dict[str, int] = defaultdict(int)
    for part in parts:
        reasons[part["provider_reason"]] += part["count"]
    return {
        "tokens": sum(reasons.values()),
        "cost_usd": sum(costs) if costs else None,
        "estimated_tokens": sum(part["count"] for part in parts if part["estimated"]),
        "unpriced_tokens": sum(part["unpriced"] for part in parts),
        "provider_reasons": {reason: count for reason, count in sorted(reasons.items()) if reason},
    }
