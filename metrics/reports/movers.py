"""Turning two weeks of rollups into the movers of a report."""

from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from operator import itemgetter

from django.db.models import F, FloatField, Max, Min, Sum
from django.db.models.functions import Cast, Greatest

from metrics.models import Miss, Rollup
from metrics.periods import DAY
from metrics.reports import split, wording
from metrics.reports.batches import split_batches
from metrics.reports.history import ReleaseHistory
from metrics.reports.price_changes import PriceHistory
from metrics.reports.schema import Mover, MoverPart
from metrics.reports.scope import ReportScope
from metrics.reports.traffic import NO_RELEASE, PrefixTraffic, ReleaseNode, TrafficSums
from metrics.reports.weeks import Week
from metrics.rollups.figures import FigureRow
from prefixledger.money import round_usd

_KEY = ("prefix_id", "model", "version_id", "release_id")
_read_key = itemgetter(*_KEY)
_PAID = {
    "read_usd": F("read_usd"),
    "other_usd": F("cost_usd") - F("read_usd") - F("missed_usd") - F("output_usd"),
    "output_usd": F("output_usd"),
}
_SUMS = {
    # An extra pass on its own model is not a request, but its tokens need a call to divide by.
    "calls": Greatest(Sum("requests"), 1),
    "read": Sum("read_tokens"),
    "other": Sum(F("input_tokens") - F("reusable_tokens")),
    "output": Sum("output_tokens"),
    **{name: Cast(Sum(paid, default=0), FloatField()) for name, paid in _PAID.items()},
}
_DETAILS = {
    "unpriced": Sum("unpriced_requests"),
    # What reading the missed tokens would have cost. It is null if no call has a price.
    "if_read_usd": Cast(Sum(F("missed_usd") - F("avoidable_usd")), FloatField()),
    "first": Min("first_at"),
    "last": Max("last_at"),
}
MAX_UNKNOWN_SHARE = 0.02
"""The weeks' spend is not compared if calls that gained or lost a price moved it by more."""


def find_movers(
    scope: ReportScope,
    week: Week,
    history: ReleaseHistory,
    has_rates: bool,
    spend: tuple[Decimal | None, Decimal | None],
) -> list[Mover]:
    """Split the change in known `spend` and, if both weeks have one, in hit rate."""
    found = split.split_change(list(_load_traffic(scope, week, history)))
    if (has_rates or None not in spend) and (batches := list(split_batches(scope, week))):
        found = split.sort_movers([*found, *batches])
    before, after = spend
    costs: list[Decimal | None] = [None] * len(found)
    if before is not None and after is not None:
        rounded = split.round_to_total([mover.cost for mover in found], after - before)
        unknown = sum(abs(mover.cost) for mover in found if mover.kind == "unpriced")
        hidden = "unpriced" if unknown > MAX_UNKNOWN_SHARE * float(max(before, after)) else ""
        costs = [
            cost if mover.priced and mover.kind != hidden else None
            for mover, cost in zip(found, rounded, strict=True)
        ]
    return [
        _describe_mover(mover, history, has_rates, cost)
        for mover, cost in zip(found, costs, strict=True)
    ]


def _load_traffic(
    scope: ReportScope, week: Week, history: ReleaseHistory
) -> Iterator[PrefixTraffic]:
    lineages = history.build_lineages()
    by_prefix: dict[int | None, dict] = defaultdict(dict)
    times: dict[tuple, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    for index, each in enumerate((week.plus(-1), week)):
        for row, sums in _sum_traffic(scope, each):
            prefix, model, version, release = _read_key(row)
            # A version that was called without a release gets a node with a negative key.
            key = release or -(version or 0)
            node = lineages[prefix].setdefault(key, ReleaseNode(None, version))
            by_prefix[prefix].setdefault(model, ({}, {}))[index][node] = sums
            times[prefix, model][index].extend((row["_first"], row["_last"]))
    prices = PriceHistory({model for _, model in times})
    for pk, by_model in by_prefix.items():
        changes = {
            model: prices.find_changes(model, *map(_list_days, times[pk, model]))
            for model in by_model
            if all(times[pk, model])
        }
        name = history.prefix_names[pk] if pk else None
        yield PrefixTraffic(name, list(lineages[pk].values()), by_model, changes)


def _list_days(times: list[float]) -> range:
    return range(int(min(times) // DAY), int(max(times) // DAY) + 1)


def _sum_traffic(scope: ReportScope, week: Week) -> Iterator[tuple[FigureRow, TrafficSums]]:
    missed = defaultdict(list)
    causes = scope.filter_week(Miss, week).values_list(*_KEY, "cause")
    premium = Cast(Sum("cost_usd", default=0), FloatField())
    for *key, cause, tokens, usd in causes.annotate(count=Sum("tokens"), usd=premium):
        missed[tuple(key)].append((cause, tokens, usd))
    rollups = scope.filter_week(Rollup, week).filter(batched=False).values(*_KEY).order_by(*_KEY)
    # Django refuses an annotation that is named like a field.
    for row in rollups.annotate(**{f"_{name}": each for name, each in (_SUMS | _DETAILS).items()}):
        sums = _build_sums(row, missed[_read_key(row)])
        yield row, sums if row["version_id"] else _count_other_as_missed(sums)


def _build_sums(row: FigureRow, misses: list[tuple[str, int, float]]) -> TrafficSums:
    """A miss holds its cause, its tokens, and what they cost above their read price."""
    sums = {name: row[f"_{name}"] for name in _SUMS}
    calls, if_read = sums["calls"], row["_if_read_usd"]
    sums["unpriced"] = calls if if_read is None else min(row["_unpriced"], calls - 1)
    read_rate = (if_read or 0) / max(sum(tokens for _, tokens, _ in misses), 1)
    for cause, tokens, premium in misses:
        sums[cause], sums[f"{cause}_usd"] = tokens, premium + tokens * read_rate
    return TrafficSums(**sums)


def _count_other_as_missed(sums: TrafficSums) -> TrafficSums:
    """Count all unread input as missed, since without a version the reusable part is unknown."""
    tokens, paid = sums.unexplained + sums.other, sums.unexplained_usd + sums.other_usd
    return sums._replace(unexplained=tokens, unexplained_usd=paid, other=0, other_usd=0)


def _describe_mover(
    mover: split.MoverEffects, history: ReleaseHistory, has_rates: bool, cost: Decimal | None
) -> Mover:
    node = mover.node or NO_RELEASE
    version = history.versions.get(node.version or 0)
    release = history.releases.get(node.release or 0)
    name = f"release {release.number}" if release else version and f"version {version.number}"
    return Mover(
        kind=mover.kind,
        prefix=mover.prefix,
        version=version.digest if version else None,
        version_number=version.number if version else None,
        release=node.release,
        release_number=release.number if release else None,
        hit_rate_change=mover.hit_rate if has_rates else None,
        cost_change_usd=cost,
        label=f"{name} of {mover.prefix}" if name else wording.name_mover(mover),
        explanation=wording.explain_mover(mover),
        diff_url=history.get_diff_url(node.release),
        parts=[
            MoverPart(
                reason=reason,
                hit_rate_change=part.hit_rate if has_rates else None,
                cost_change_usd=round_usd(part.cost) if cost is not None and part.priced else None,
            )
            for reason, part in mover.reasons.items()
            if reason
        ],
    )
