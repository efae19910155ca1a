"""From two weeks of rollups to the movers of a report."""

from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from operator import itemgetter

from django.db.models import F, FloatField, Sum
from django.db.models.functions import Cast, Greatest

from metrics.models import Miss, Rollup
from metrics.reports import split, wording
from metrics.reports.history import ReleaseHistory
from metrics.reports.schema import Mover, MoverPart
from metrics.reports.scope import ReportScope
from metrics.reports.traffic import (
    NO_RELEASE,
    ModelTraffic,
    PrefixTraffic,
    ReleaseNode,
    TrafficSums,
)
from metrics.reports.weeks import Week
from prefixledger.money import round_usd

_KEY = ("prefix_id", "model", "version_id", "release_id")
_PAID = {
    "read_usd": F("read_usd"),
    "missed_usd": F("missed_usd"),
    "other_usd": F("cost_usd") - F("read_usd") - F("missed_usd") - F("output_usd"),
    "output_usd": F("output_usd"),
}
_SUMS = {
    # An advisor pass on a model of its own is no request, yet its tokens need a call to divide.
    "calls": Greatest(Sum("requests"), 1),
    "read": Sum("read_tokens"),
    "other": Sum(F("input_tokens") - F("reusable_tokens")),
    "output": Sum("output_tokens"),
    **{name: Cast(Sum(paid, default=0), FloatField()) for name, paid in _PAID.items()},
}
TrafficKey = tuple[int | None, str, int | None, int | None]


def find_movers(
    scope: ReportScope,
    week: Week,
    history: ReleaseHistory,
    *,
    rated: bool,
    cost_change: Decimal | None,
) -> list[Mover]:
    """A column is null where the week's own change is unknown: `rated` is for the hit rate's."""
    found = split.split_change(load_traffic(scope, week, history))
    costs = split.round_to_total([mover.cost for mover in found], cost_change or Decimal(0))
    return [
        _describe_mover(mover, history, rated, None if cost_change is None else cost)
        for mover, cost in zip(found, costs, strict=True)
    ]


def load_traffic(scope: ReportScope, week: Week, history: ReleaseHistory) -> list[PrefixTraffic]:
    lineages = history.lineages()
    cells: dict[int | None, dict[str, ModelTraffic]] = defaultdict(
        lambda: defaultdict(lambda: ({}, {}))
    )
    for side, each in enumerate((week.plus(-1), week)):
        for (prefix, model, version, release), tally in _sum_traffic(scope, each):
            # Calls with no release are keyed apart from those that have one.
            key, lineage = release or -(version or 0), lineages[prefix]
            if key not in lineage:
                lineage[key] = ReleaseNode(None, version)
            cells[prefix][model][side][lineage[key]] = tally
    return [
        PrefixTraffic(
            scope.prefixes[pk].name if pk else None, list(lineages[pk].values()), by_model
        )
        for pk, by_model in cells.items()
    ]


def _sum_traffic(scope: ReportScope, week: Week) -> Iterator[tuple[TrafficKey, TrafficSums]]:
    missed: dict[tuple, dict[str, int]] = defaultdict(dict)
    read_key = itemgetter(*_KEY)
    for row in scope.slices(Miss, week).values(*_KEY, "cause").annotate(count=Sum("tokens")):
        missed[read_key(row)][row["cause"]] = row["count"]
    rollups = scope.slices(Rollup, week).values(*_KEY).order_by(*_KEY)
    # Django will not let a sum share a field's name.
    for row in rollups.annotate(**{f"_{name}": total for name, total in _SUMS.items()}):
        tally = TrafficSums(**{name: row[f"_{name}"] for name in _SUMS}, **missed[read_key(row)])
        yield read_key(row), tally if row["version_id"] else _count_other_as_missed(tally)


def _count_other_as_missed(tally: TrafficSums) -> TrafficSums:
    """What was reusable is unknown, so a fall in reads must not pass for a change of length."""
    return tally._replace(
        unexplained=tally.unexplained + tally.other,
        missed_usd=tally.missed_usd + tally.other_usd,
        other=0,
        other_usd=0,
    )


def _describe_mover(
    mover: split.MoverEffects, history: ReleaseHistory, rated: bool, cost: Decimal | None
) -> Mover:
    served = mover.served or NO_RELEASE
    version = history.versions.get(served.version or 0)
    release = history.releases.get(served.release or 0)
    name = f"release {release.number}" if release else version and f"version {version.number}"
    return Mover(
        kind=mover.kind,
        prefix=mover.prefix,
        version=version.digest if version else None,
        version_number=version.number if version else None,
        release=served.release,
        release_number=release.number if release else None,
        hit_rate_change=mover.hit_rate if rated else None,
        cost_change_usd=cost,
        label=f"{name} of {mover.prefix}" if name else wording.name_mover(mover),
        explanation=wording.explain_mover(mover),
        diff_url=history.diff_url(served.release),
        parts=[
            MoverPart(
                reason=reason,
                hit_rate_change=part.hit_rate if rated else None,
                cost_change_usd=None if cost is None else round_usd(part.cost),
            )
            for reason, part in mover.reasons.items()
            if reason
        ],
    )
