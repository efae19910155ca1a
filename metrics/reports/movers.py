"""Turning two weeks of rollups into the movers of a report."""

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
from metrics.reports.traffic import NO_RELEASE, PrefixTraffic, ReleaseNode, TrafficSums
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
    # An extra pass on its own model is not a request, but its tokens need a call to divide by.
    "calls": Greatest(Sum("requests"), 1),
    "read": Sum("read_tokens"),
    "other": Sum(F("input_tokens") - F("reusable_tokens")),
    "output": Sum("output_tokens"),
    **{name: Cast(Sum(paid, default=0), FloatField()) for name, paid in _PAID.items()},
}
TrafficKey = tuple[int | None, str, int | None, int | None]


def find_movers(
    scope: ReportScope, week: Week, history: ReleaseHistory, has_rates: bool, change: Decimal | None
) -> list[Mover]:
    """Split the week's `change` in spend and, if both weeks have one, in hit rate."""
    found = split.split_change(list(_load_traffic(scope, week, history)))
    costs = split.round_to_total([mover.cost for mover in found], change or Decimal(0))
    return [
        _describe_mover(mover, history, has_rates, None if change is None else cost)
        for mover, cost in zip(found, costs, strict=True)
    ]


def _load_traffic(
    scope: ReportScope, week: Week, history: ReleaseHistory
) -> Iterator[PrefixTraffic]:
    lineages = history.build_lineages()
    by_prefix: dict[int | None, dict] = defaultdict(dict)
    for index, each in enumerate((week.plus(-1), week)):
        for (prefix, model, version, release), sums in _sum_traffic(scope, each):
            # A version that was called without a release gets a node with a negative key.
            key = release or -(version or 0)
            node = lineages[prefix].setdefault(key, ReleaseNode(None, version))
            by_prefix[prefix].setdefault(model, ({}, {}))[index][node] = sums
    for pk, by_model in by_prefix.items():
        name = scope.prefixes[pk].name if pk else None
        yield PrefixTraffic(name, list(lineages[pk].values()), by_model)


def _sum_traffic(scope: ReportScope, week: Week) -> Iterator[tuple[TrafficKey, TrafficSums]]:
    missed: dict[tuple, dict[str, int]] = defaultdict(dict)
    read_key = itemgetter(*_KEY)
    for row in scope.filter_week(Miss, week).values(*_KEY, "cause").annotate(count=Sum("tokens")):
        missed[read_key(row)][row["cause"]] = row["count"]
    rollups = scope.filter_week(Rollup, week).values(*_KEY).order_by(*_KEY)
    # Django refuses an annotation that is named like a field.
    for row in rollups.annotate(**{f"_{name}": total for name, total in _SUMS.items()}):
        sums = TrafficSums(**{name: row[f"_{name}"] for name in _SUMS}, **missed[read_key(row)])
        yield read_key(row), sums if row["version_id"] else _count_other_as_missed(sums)


def _count_other_as_missed(sums: TrafficSums) -> TrafficSums:
    """Count all unread input as missed, since without a version the reusable part is unknown."""
    tokens, paid = sums.unexplained + sums.other, sums.missed_usd + sums.other_usd
    return sums._replace(unexplained=tokens, missed_usd=paid, other=0, other_usd=0)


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
                cost_change_usd=None if cost is None else round_usd(part.cost),
            )
            for reason, part in mover.reasons.items()
            if reason
        ],
    )
