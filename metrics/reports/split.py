"""Split the change in hit rate and in cost between two weeks into parts that add up.

For each prefix on each model, cost and hit rate are sums of products of the factors below. Each
factor gets its Shapley value, and then each release claims the part that it caused.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from metrics.reports.claims import find_claims
from metrics.reports.shapley import ProductTerm, compute_slopes
from metrics.reports.traffic import PrefixTraffic, ReleaseNode, TrafficSums
from prefixledger.money import round_usd

MOVER_KINDS = {
    "calls": "volume",
    "prefix_share": "traffic_mix",
    "model_share": "model_mix",
    "reusable": "length",
    "other": "length",
    "undrifted": "unexplained",
    # What no release claims here is an unchanged fault that met different traffic.
    "cacheable": "traffic_pattern",
    "warm": "traffic_pattern",
    "read": "unexplained",
    "output": "output",
    "read_price": "price",
    "missed_price": "price",
    "other_price": "price",
    "output_price": "price",
}
"""The kind of mover that each factor is reported as."""

_SHARE = ("prefix_share", "model_share")
_READ = ("reusable", "undrifted", "cacheable", "warm", "read")
_COST: list[ProductTerm] = [
    (1, ("calls", *_SHARE, *_READ, "read_price")),
    (-1, ("calls", *_SHARE, *_READ, "missed_price")),
    (1, ("calls", *_SHARE, "reusable", "missed_price")),
    (1, ("calls", *_SHARE, "other", "other_price")),
    (1, ("calls", *_SHARE, "output", "output_price")),
]
_REMNANT = 0.1
_ROUNDING = 1e-12


@dataclass
class Effect:
    hit_rate: float = 0.0
    cost: float = 0.0
    shrinking: bool = False


@dataclass
class MoverEffects:
    kind: str
    prefix: str | None
    node: ReleaseNode | None
    reasons: dict[str, Effect] = field(default_factory=lambda: defaultdict(Effect))
    """The effect of each thing that a release did, or of `drift` within what is unexplained."""

    @property
    def hit_rate(self) -> float:
        return sum(effect.hit_rate for effect in self.reasons.values())

    @property
    def cost(self) -> float:
        return sum(effect.cost for effect in self.reasons.values())


def split_change(prefixes: Sequence[PrefixTraffic]) -> list[MoverEffects]:
    """Return the movers, largest effect on the hit rate first. Both weeks must have input."""
    totals = [_sum_week(prefixes, week) for week in (0, 1)]
    if not all(total.calls and total.reusable + total.other for total in totals):
        return []
    hit_rate_terms = _build_hit_rate_terms(totals)
    movers: dict[tuple[str, str | None, ReleaseNode | None], MoverEffects] = {}
    for traffic in prefixes:
        for kind, node, reason, effect in _split_prefix(traffic, totals, hit_rate_terms):
            key = (kind, None if kind == "volume" else traffic.prefix, node)
            if key not in movers:
                movers[key] = MoverEffects(*key)
            part = movers[key].reasons[reason]
            part.hit_rate += effect.hit_rate
            part.cost += effect.cost
            part.shrinking = effect.shrinking
    moved = [m for m in movers.values() if abs(m.hit_rate) > _ROUNDING or abs(m.cost) > 1e-9]
    return sorted(moved, key=lambda mover: (-round(abs(mover.hit_rate), 12), -abs(mover.cost)))


def round_to_total(amounts: Sequence[float], total: Decimal) -> list[Decimal]:
    """Round `amounts` so that they add up to `total` exactly: the largest takes up the rounding."""
    rounded = [round_usd(amount) for amount in amounts]
    if rounded:
        largest = max(range(len(amounts)), key=lambda index: abs(amounts[index]))
        rounded[largest] += total - sum(rounded)
    return rounded


def _sum_week(prefixes: Sequence[PrefixTraffic], week: int) -> TrafficSums:
    models = (weeks for traffic in prefixes for weeks in traffic.by_model.values())
    return TrafficSums.total(sums for weeks in models for sums in weeks[week].values())


def _build_hit_rate_terms(totals: Sequence[TrafficSums]) -> list[ProductTerm]:
    """Return terms for (reads - mean hit rate * input) / mean input per call.

    Unlike the hit rate this is a sum of products, and yet it changes by exactly as much.
    """
    rate = sum(total.read / (total.reusable + total.other) for total in totals) / 2
    size = sum((total.reusable + total.other) / total.calls for total in totals) / 2
    return [
        (1 / size, (*_SHARE, *_READ)),
        (-rate / size, (*_SHARE, "reusable")),
        (-rate / size, (*_SHARE, "other")),
    ]


def _split_prefix(
    traffic: PrefixTraffic, totals: Sequence[TrafficSums], hit_rate_terms: list[ProductTerm]
) -> Iterator[tuple[str, ReleaseNode | None, str, Effect]]:
    prefix_calls = [_sum_week([traffic], week).calls for week in (0, 1)]
    for model, claimed in find_claims(traffic).items():
        weeks = [TrafficSums.total(week.values()) for week in traffic.by_model[model]]
        before, after = _evaluate_factors(*map(_list_factor_ratios, weeks, prefix_calls, totals))
        _discount_remnant(before, after)
        hit_rate = compute_slopes(hit_rate_terms, before, after)
        cost = compute_slopes(_COST, before, after)
        left = {factor: after[factor] - before[factor] for factor in before}
        for node, reason, factor, change, shrinking in claimed:
            left[factor] -= change
            if change:
                effect = Effect(hit_rate[factor] * change, cost[factor] * change, shrinking)
                yield "release", node, reason, effect
        for factor, change in left.items():
            if change:
                effect = Effect(hit_rate[factor] * change, cost[factor] * change)
                yield MOVER_KINDS[factor], None, "drift" if factor == "undrifted" else "", effect


def _list_factor_ratios(
    sums: TrafficSums, prefix_calls: int, everything: TrafficSums
) -> dict[str, tuple[float, float]]:
    """Return each factor's numerator and denominator."""
    return {
        "calls": (everything.calls, 1),
        "prefix_share": (prefix_calls, everything.calls),
        "model_share": (sums.calls, prefix_calls),
        "reusable": (sums.reusable, sums.calls),
        "other": (sums.other, sums.calls),
        "undrifted": (sums.undrifted, sums.reusable),
        "cacheable": (sums.cacheable, sums.undrifted),
        "warm": (sums.warm, sums.cacheable),
        "read": (sums.read, sums.warm),
        "output": (sums.output, sums.calls),
        "read_price": (sums.read_usd, sums.read),
        "missed_price": (sums.missed_usd, sums.missed),
        "other_price": (sums.other_usd, sums.other),
        "output_price": (sums.output_usd, sums.output),
    }


def _evaluate_factors(
    before: dict[str, tuple[float, float]], after: dict[str, tuple[float, float]]
) -> tuple[dict[str, float], dict[str, float]]:
    """Return both weeks' factors. One that is 0/0 takes the other week's value."""
    old, new = (
        {factor: top / bottom for factor, (top, bottom) in week.items() if bottom}
        for week in (before, after)
    )
    neither = dict.fromkeys(before, 0.0)
    return neither | new | old, neither | old | new


def _discount_remnant(*weeks: dict[str, float]) -> None:
    """Ignore the warmth of a week in which a fault left almost nothing cacheable.

    A few cold calls on an old version would otherwise give `traffic_pattern` half of the fault's
    effect. So that week takes the other's `warm` and `read`, and `cacheable` absorbs the
    difference.
    """
    faulty, healthy = sorted(weeks, key=lambda week: week["cacheable"])
    usual = healthy["warm"] * healthy["read"]
    if faulty["cacheable"] < _REMNANT * healthy["cacheable"] * usual:
        faulty["cacheable"] *= faulty["warm"] * faulty["read"] / usual
        faulty["warm"], faulty["read"] = healthy["warm"], healthy["read"]
