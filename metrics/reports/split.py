"""Split the change in hit rate and in cost between two weeks into parts that add up.

Each factor of `metrics.reports.factors` gets its Shapley value. Then each release, and each change
of a price, claims the part that it caused.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

from metrics.reports import factors
from metrics.reports.claims import ReleaseClaim, find_claims
from metrics.reports.factors import MOVER_KINDS, RATES
from metrics.reports.shapley import ProductTerm, compute_slopes
from metrics.reports.traffic import PrefixTraffic, RatePairs, ReleaseNode, TrafficSums
from metrics.rollups.figures import MAX_COVERAGE_SHIFT
from prefixledger.money import round_usd

_ROUNDING = 1e-12


@dataclass
class Effect:
    hit_rate: float = 0.0
    cost: float = 0.0
    priced: bool = False
    """False if it comes only from calls with no known price, so that its cost is unknown."""
    shrinking: bool = False

    def add(self, other: "Effect") -> None:
        self.hit_rate += other.hit_rate
        self.cost += other.cost
        self.priced |= other.priced
        self.shrinking = other.shrinking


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

    @property
    def priced(self) -> bool:
        return any(effect.priced for effect in self.reasons.values())


class _Totals(NamedTuple):
    """What all prefixes add up to. Each list has both weeks."""

    calls: list[int]
    billed_calls: list[int]
    hit_rate_terms: list[ProductTerm]


_Part = tuple[str, ReleaseNode | None, str, Effect]
"""A mover's kind and release, a reason, and its effect."""


def split_change(prefixes: Sequence[PrefixTraffic]) -> list[MoverEffects]:
    """Return the movers, largest effect on the hit rate first. Both weeks must have input."""
    weeks = [TrafficSums.total(each.weeks[week] for each in prefixes) for week in (0, 1)]
    if not all(week.calls and week.reusable + week.other for week in weeks):
        return []
    billed = [each.weeks for each in prefixes if any(week.priced for week in each.weeks)]
    totals = _Totals(
        calls=[week.calls for week in weeks],
        billed_calls=[sum(each[week].calls for each in billed) for week in (0, 1)],
        hit_rate_terms=factors.build_hit_rate_terms(weeks),
    )
    volume = MoverEffects("volume", None, None)
    movers = [volume]
    for traffic in prefixes:
        for mover in _split_prefix(traffic, totals):
            if mover.kind == "volume":
                volume.reasons[""].add(mover.reasons[""])
            else:
                movers.append(mover)
    moved = [m for m in movers if abs(m.hit_rate) > _ROUNDING or abs(m.cost) > 1e-9]
    return sort_movers(moved)


def sort_movers(movers: Sequence[MoverEffects]) -> list[MoverEffects]:
    return sorted(movers, key=lambda mover: (-round(abs(mover.hit_rate), 12), -abs(mover.cost)))


def round_to_total(amounts: Sequence[float], total: Decimal) -> list[Decimal]:
    """Round `amounts` so that they add up to `total` exactly: the largest takes up the rounding."""
    rounded = [round_usd(amount) for amount in amounts]
    if rounded:
        largest = max(range(len(amounts)), key=lambda index: abs(amounts[index]))
        rounded[largest] += total - sum(rounded)
    return rounded


def _split_prefix(traffic: PrefixTraffic, totals: _Totals) -> list[MoverEffects]:
    found: dict[tuple[str, ReleaseNode | None], MoverEffects] = {}
    for model, claims in find_claims(traffic).items():
        for kind, node, reason, effect in _split_model(traffic, model, claims, totals):
            if (kind, node) not in found:
                found[kind, node] = MoverEffects(kind, traffic.prefix, node)
            found[kind, node].reasons[reason].add(effect)
    movers, (before, after) = list(found.values()), traffic.weeks
    # The rises exceed this week's spend by exactly as much as the savings exceed last week's.
    rises, savings = [m for m in movers if m.cost > 0], [m for m in movers if m.cost < 0]
    _limit_costs(rises, after.cost_usd)
    _limit_costs(savings, before.cost_usd)
    return movers


def _limit_costs(movers: Sequence[MoverEffects], most: float) -> None:
    """Cut the largest of these movers down to one size, until together they come to `most`.

    Factors that moved far in opposite directions can each be worth more than was ever spent.
    """
    for index, mover in enumerate(sorted(movers, key=lambda mover: abs(mover.cost))):
        size = abs(mover.cost)
        allowed = min(size, most / (len(movers) - index))
        for effect in mover.reasons.values():
            effect.cost *= allowed / size
        most -= allowed


def _split_model(
    traffic: PrefixTraffic, model: str, claims: Sequence[ReleaseClaim], totals: _Totals
) -> Iterator[_Part]:
    weeks, prefix_calls = traffic.model_weeks[model], [week.calls for week in traffic.weeks]
    actual = list(map(factors.list_ratios, weeks, prefix_calls, totals.calls, totals.billed_calls))
    # A few titles on a model say nothing about the calls that move there the next week.
    odd = list(map(factors.has_only_odd_calls, weeks, weeks[::-1]))
    ratios = [
        factors.keep_shares(r) if is_odd else r for r, is_odd in zip(actual, odd, strict=True)
    ]
    # The rollups do not say which tokens were unpriced, so many of them leave the rates unknown.
    blurred = any(week.unpriced > MAX_COVERAGE_SHIFT * week.calls for week in weeks)
    before, after = factors.evaluate_ratios(
        *map(factors.pool_miss_rates, ratios) if blurred else ratios
    )
    is_levelled = factors.level_priced_share(before, after)
    is_remnant = factors.discount_remnant(before, after)
    claimed = {claim.factor for claim in claims}
    left = {
        factor: after[factor] - before[factor]
        for factor in MOVER_KINDS
        if after[factor] != before[factor] or factor in claimed
    }
    hit_rate = compute_slopes(totals.hit_rate_terms, before, after, left)
    cost = factors.compute_cost_slopes(before, after, left)
    explained = sum(cost[factor] * change for factor, change in left.items())
    priced = any(week.priced for week in weeks)

    # A move to or from a model with no price is no saving and no rise: its cost is unknown.
    known = _measure_priced_move(traffic, model) if priced else 0
    if hidden := cost["model_share"] * left.get("model_share", 0) * (1 - known):
        yield "unpriced", None, "", Effect(cost=hidden, priced=True)
    cost["model_share"] *= known

    def take(factor: str, change: float, shrinking: bool = False) -> Effect:
        left[factor] -= change
        is_known = bool(known) if factor == "model_share" else priced
        return Effect(hit_rate[factor] * change, cost[factor] * change, is_known, shrinking)

    for node, reason, factor, change, shrinking in claims:
        if change:
            yield "release", node, reason, take(factor, change, shrinking)
    if changes := traffic.price_changes.get(model):
        for rate in RATES:
            if change := _measure_price_change(changes, rate, before[rate], after[rate]):
                yield "price", None, "", take(rate, change)
    rate_kind = "unpriced" if blurred else "rate_mix"
    for factor, change in list(left.items()):
        if change:
            kind = rate_kind if factor in RATES else MOVER_KINDS[factor]
            yield kind, None, "drift" if factor == "undrifted" else "", take(factor, change)
    # The factors leave out calls that gained or lost a price, a discounted remnant, and some fees.
    rest = weeks[1].cost_usd - weeks[0].cost_usd - explained
    if any(odd):
        whole = factors.compute_change(totals.hit_rate_terms, *factors.evaluate_ratios(*actual))
        unsplit = whole - factors.compute_change(totals.hit_rate_terms, before, after)
        yield "model_mix", None, "", Effect(unsplit)
    if abs(rest) > _ROUNDING * (weeks[0].cost_usd + weeks[1].cost_usd):
        kind = "model_mix" if any(odd) and not blurred else rate_kind
        kind = "unpriced" if is_levelled else kind
        kind = "traffic_pattern" if is_remnant and not blurred else kind
        yield kind, None, "", Effect(0, rest, priced)


def _measure_priced_move(traffic: PrefixTraffic, model: str) -> float:
    """Return how much of the change in a model's share was a move among models with a price."""
    if all(any(week.priced for week in weeks) for weeks in traffic.model_weeks.values()):
        return 1
    priced = [weeks for weeks in traffic.model_weeks.values() if any(w.priced for w in weeks)]
    ratios: list[factors.Ratios] = []
    for week in (0, 1):
        own, all_calls = traffic.model_weeks[model][week].calls, traffic.weeks[week].calls
        calls = sum(weeks[week].calls for weeks in priced)
        ratios.append({"share": (own, all_calls), "among": (own, calls), "of": (calls, all_calls)})
    old, new = factors.evaluate_ratios(*ratios)
    among_priced = (new["among"] - old["among"]) * (old["of"] + new["of"]) / 2
    change = new["share"] - old["share"]
    return min(max(among_priced / change, 0), 1) if change else 1


def _measure_price_change(changes: RatePairs, rate: str, old: float, new: float) -> float:
    """Return as much of the change in a mean rate as the changes in the price list can explain."""
    kind = {"read_rate": "read", "output_rate": "output"}.get(rate, "unread")
    if old == new or kind not in changes:
        return 0
    possible = [old * (now / was) if was else old + now for was, now in changes[kind]]
    return min(max(new, min(possible)), max(possible)) - old
