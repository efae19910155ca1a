"""Split the change in hit rate and in cost between two weeks into parts that add up.

For each prefix on each model, cost and hit rate are sums of products of the factors below. Each
factor gets its Shapley value, and then releases take the parts that they answer for.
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
    "faithful": "unexplained",
    # What no release claims of this one is a standing fault, met by different traffic.
    "sound": "traffic_pattern",
    "warm": "traffic_pattern",
    "lucky": "unexplained",
    "output": "output",
    "read_price": "price",
    "missed_price": "price",
    "other_price": "price",
    "output_price": "price",
}
"""The kind of mover that each factor is reported as."""

_SHARE = ("prefix_share", "model_share")
_READ = ("reusable", "faithful", "sound", "warm", "lucky")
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
    waning: bool = False


@dataclass
class MoverEffects:
    kind: str
    prefix: str | None
    served: ReleaseNode | None
    reasons: dict[str, Effect] = field(default_factory=lambda: defaultdict(Effect))
    """Its parts: by what a release did, or `drift` within what is unexplained."""

    @property
    def hit_rate(self) -> float:
        return sum(effect.hit_rate for effect in self.reasons.values())

    @property
    def cost(self) -> float:
        return sum(effect.cost for effect in self.reasons.values())


def split_change(prefixes: Sequence[PrefixTraffic]) -> list[MoverEffects]:
    """The movers, largest effect on the hit rate first; none unless both weeks had input."""
    totals = [_sum_week(prefixes, week) for week in (0, 1)]
    if not all(total.calls and total.reusable + total.other for total in totals):
        return []
    hit_rate_terms = _build_hit_rate_terms(totals)
    movers: dict[tuple[str, str | None, ReleaseNode | None], MoverEffects] = {}
    for traffic in prefixes:
        for kind, served, reason, effect in _split_prefix(traffic, totals, hit_rate_terms):
            key = (kind, None if kind == "volume" else traffic.prefix, served)
            if key not in movers:
                movers[key] = MoverEffects(*key)
            part = movers[key].reasons[reason]
            part.hit_rate += effect.hit_rate
            part.cost += effect.cost
            part.waning = effect.waning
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
    cells = (cell for traffic in prefixes for cell in traffic.cells.values())
    return TrafficSums.total(tally for cell in cells for tally in cell[week].values())


def _build_hit_rate_terms(totals: Sequence[TrafficSums]) -> list[ProductTerm]:
    """Reads less the mean hit rate's share of input, over mean input per call.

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
        weeks = [TrafficSums.total(week.values()) for week in traffic.cells[model]]
        before, after = _evaluate_factors(*map(_list_factor_ratios, weeks, prefix_calls, totals))
        _discount_remnant(before, after)
        hit_rate, cost = (
            compute_slopes(hit_rate_terms, before, after),
            compute_slopes(_COST, before, after),
        )
        left = {factor: after[factor] - before[factor] for factor in before}
        for served, reason, factor, change, waning in claimed:
            left[factor] -= change
            if change:
                effect = Effect(hit_rate[factor] * change, cost[factor] * change, waning)
                yield "release", served, reason, effect
        for factor, change in left.items():
            if change:
                effect = Effect(hit_rate[factor] * change, cost[factor] * change)
                yield MOVER_KINDS[factor], None, "drift" if factor == "faithful" else "", effect


def _list_factor_ratios(
    cell: TrafficSums, prefix_calls: int, everything: TrafficSums
) -> dict[str, tuple[float, float]]:
    """Each factor's numerator and denominator."""
    return {
        "calls": (everything.calls, 1),
        "prefix_share": (prefix_calls, everything.calls),
        "model_share": (cell.calls, prefix_calls),
        "reusable": (cell.reusable, cell.calls),
        "other": (cell.other, cell.calls),
        "faithful": (cell.faithful, cell.reusable),
        "sound": (cell.sound, cell.faithful),
        "warm": (cell.warm, cell.sound),
        "lucky": (cell.read, cell.warm),
        "output": (cell.output, cell.calls),
        "read_price": (cell.read_usd, cell.read),
        "missed_price": (cell.missed_usd, cell.missed),
        "other_price": (cell.other_usd, cell.other),
        "output_price": (cell.output_usd, cell.output),
    }


def _evaluate_factors(
    before: dict[str, tuple[float, float]], after: dict[str, tuple[float, float]]
) -> tuple[dict[str, float], dict[str, float]]:
    """Both weeks' factors. One that is 0/0 takes the other week's value, and so moves nothing."""
    old, new = (
        {factor: top / bottom for factor, (top, bottom) in week.items() if bottom}
        for week in (before, after)
    )
    neither = dict.fromkeys(before, 0.0)
    return neither | new | old, neither | old | new


def _discount_remnant(*weeks: dict[str, float]) -> None:
    """Where a fault takes nearly everything, how the remnant fared says nothing of the rest.

    A few cold calls on an old version would otherwise give `traffic_pattern` half of the fault's
    effect. So this is treated as 0/0 is, and `sound` takes up the little that it changes.
    """
    thin, full = sorted(weeks, key=lambda week: week["sound"])
    usual = full["warm"] * full["lucky"]
    if thin["sound"] < _REMNANT * full["sound"] * usual:
        thin["sound"] *= thin["warm"] * thin["lucky"] / usual
        thin["warm"], thin["lucky"] = full["warm"], full["lucky"]
