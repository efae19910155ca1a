"""Hit rate, cost and misses, read from the rollups."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from django.db.models import CharField, F, Func, Q, QuerySet, Sum, Value
from django.db.models.functions import NullIf, TruncDate, TruncHour

from metrics import periods
from metrics.models import Miss, Rollup
from metrics.models.rollups import PeriodSumsQuerySet
from registry import access, clock
from registry.access import Actor
from registry.models import Prefix

FigureRow = dict[str, Any]

# What each key of `by` puts in a row. Unknown is null.
GROUP_COLUMNS: dict[str, dict[str, Any]] = {
    "team": {"team": F("prefix__owner__name")},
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
        "requests", filter=Q(prefix__isnull=False, version=None), default=0
    ),
    "reused_tokens": Sum("read_tokens", filter=_VERSIONED, default=0),
    "reusable_tokens": Sum("reusable_tokens", filter=_VERSIONED, default=0),
    "missed_tokens": Sum(F("reusable_tokens") - F("read_tokens"), default=0),
    "cost_usd": Sum("cost_usd"),
    "list_usd": Sum("list_usd"),
    "avoidable_usd": Sum("avoidable_usd"),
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
        rows = rows.filter(prefix__in=access.list_prefixes(actor))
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
    return (rollups.quarters if "hour" in by else rollups.between)(*resolve_range(start, end))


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
    return {f"_{name}": value for key in by for name, value in GROUP_COLUMNS[key].items()}


def add_rates(sums: FigureRow) -> FigureRow:
    row = {name[1:]: value for name, value in sums.items()}
    reported = row["requests"] > row["unreported_requests"] or row["read_tokens"] > 0
    list_usd = row.pop("list_usd")
    return row | {
        "uncached_tokens": row["input_tokens"] - row["read_tokens"] - row["write_tokens"],
        "hit_rate": divide(row["read_tokens"], row["input_tokens"] * reported),
        "request_hit_rate": divide(row["hit_requests"], row["requests"] * reported),
        "reuse_rate": divide(row["reused_tokens"], row["reusable_tokens"]),
        "saved_usd": None if list_usd is None else list_usd - row["cost_usd"],
    }


def divide(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def query_misses(
    actor: Actor,
    by: Sequence[str] = (),
    *,
    prefix: Prefix | None = None,
    start: datetime | None = None,
    end: datetime | None = None,
) -> list[FigureRow]:
    return sum_misses(filter_range(filter_visible(Miss, actor, prefix), by, start, end), by)


def sum_misses(misses: QuerySet, by: Iterable[str] = ()) -> list[FigureRow]:
    """Return a row for each cause that occurred, the most expensive first."""
    keys = _get_group_columns(by)
    causes: dict[tuple, list[FigureRow]] = defaultdict(list)
    groups = misses.values("cause", "estimated", "provider_reason", **keys)
    for part in groups.annotate(count=Sum("tokens"), usd=Sum("cost_usd")):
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
        "provider_reasons": {reason: count for reason, count in sorted(reasons.items()) if reason},
    }
