"""Cost and hit rate, for one prefix on one model, as sums of products of factors."""

from collections.abc import Collection, Sequence
from math import prod

from metrics.reports.faults import FAULTS
from metrics.reports.shapley import ProductTerm, compute_slopes
from metrics.reports.traffic import TrafficSums

Factors = dict[str, float]
Ratios = dict[str, tuple[float, float]]
"""Each factor's numerator and denominator."""

RATES = list(TrafficSums().list_rates())
_MISS_RATES = [rate for rate in RATES if rate not in ("read_rate", "other_rate", "output_rate")]
MOVER_KINDS = {
    "calls": "volume",
    "prefix_share": "traffic_mix",
    "billed_prefix_share": "traffic_mix",
    "model_share": "model_mix",
    "reusable": "length",
    "other": "length",
    "undrifted": "unexplained",
    # What no release claims here is an unchanged fault that met different traffic.
    **dict.fromkeys(("cacheable", *FAULTS), "traffic_pattern"),
    "warm": "traffic_pattern",
    "read": "unexplained",
    "output": "output",
    # Only what a change in the price list explains is taken out of these, as `price`.
    **dict.fromkeys(RATES, "rate_mix"),
}
"""The kind of mover that each factor is reported as."""

_SHARE = ("prefix_share", "model_share")
_READ = ("reusable", "undrifted", "cacheable", "warm", "read")
_PRICED_CALLS = ("calls", "billed_prefix_share", "model_share", "priced_share")
# The tokens of one call that are paid at each rate. Each cause of a miss has its own rate, since
# an expired token is written again at a premium, and one that is too short to cache is not.
_TOKENS: dict[str, list[ProductTerm]] = {
    "read_rate": [(1, _READ)],
    "unexplained_rate": [(1, _READ[:4]), (-1, _READ)],
    "cold_rate": [(1, _READ[:3]), (-1, _READ[:4])],
    **{f"{fault}_rate": [(1, (*_READ[:2], fault))] for fault in FAULTS},
    "drift_rate": [(1, _READ[:1]), (-1, _READ[:2])],
    "other_rate": [(1, ("other",))],
    "output_rate": [(1, ("output",))],
}
_REMNANT = 0.1


def build_hit_rate_terms(totals: Sequence[TrafficSums]) -> list[ProductTerm]:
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


def compute_cost_slopes(before: Factors, after: Factors, wanted: Collection[str]) -> Factors:
    """Return what a unit of change in each of the `wanted` factors costs.

    The priced calls are one factor at first, which is then divided among its own factors. So what
    a release cost does not depend on how many calls other prefixes had.
    """
    terms = [
        (sign, ("priced_calls", *names, rate))
        for rate, own in _TOKENS.items()
        if before[rate] or after[rate]
        for sign, names in own
    ]
    slopes = compute_slopes(terms, before, after, {*wanted, "priced_calls"})
    per_call = slopes.pop("priced_calls", 0)
    slopes.update(compute_slopes([(per_call, _PRICED_CALLS)], before, after, wanted))
    return slopes


def list_ratios(sums: TrafficSums, prefix_calls: int, all_calls: int, billed_calls: int) -> Ratios:
    """`billed_calls` leaves out the prefixes that have no known cost in either week."""
    undrifted, cacheable, warm, reusable = sums.undrifted, sums.cacheable, sums.warm, sums.reusable
    return {
        "calls": (billed_calls, 1),
        "prefix_share": (prefix_calls, all_calls),
        "billed_prefix_share": (prefix_calls, billed_calls),
        "model_share": (sums.calls, prefix_calls),
        "priced_share": (sums.priced, sums.calls),
        "priced_calls": (sums.calls, 1),
        "reusable": (reusable, sums.calls),
        "other": (sums.other, sums.calls),
        "undrifted": (undrifted, reusable),
        "cacheable": (cacheable, undrifted),
        **{fault: (getattr(sums, fault), undrifted) for fault in FAULTS},
        "warm": (warm, cacheable),
        "read": (sums.read, warm),
        "output": (sums.output, sums.calls),
        **sums.list_rates(),
    }


def pool_miss_rates(ratios: Ratios) -> Ratios:
    """Give every cause the mean rate of all misses, for when some fell on unpriced calls."""
    usd, tokens = map(sum, zip(*(ratios[rate] for rate in _MISS_RATES), strict=True))
    return ratios | dict.fromkeys(_MISS_RATES, (usd, tokens))


def has_only_odd_calls(week: TrafficSums, other: TrafficSums) -> bool:
    """Return whether a week has only a few calls that sent no prefix, such as titles."""
    return 0 < week.calls < _REMNANT * other.calls and not week.reusable and other.reusable > 0


def keep_shares(ratios: Ratios) -> Ratios:
    """Forget what a week's calls were like, so that only their number is compared."""
    counts = (*_SHARE, *_PRICED_CALLS, "priced_calls")
    return {factor: ratio if factor in counts else (0, 0) for factor, ratio in ratios.items()}


def compute_change(terms: Sequence[ProductTerm], before: Factors, after: Factors) -> float:
    return sum(
        weight * (prod(after[name] for name in names) - prod(before[name] for name in names))
        for weight, names in terms
    )


def evaluate_ratios(before: Ratios, after: Ratios) -> tuple[Factors, Factors]:
    """Return both weeks' factors. One that is 0/0 takes the other week's value."""
    old, new = (
        {factor: top / bottom for factor, (top, bottom) in week.items() if bottom}
        for week in (before, after)
    )
    neither = dict.fromkeys(before, 0.0)
    return neither | new | old, neither | old | new


def level_priced_share(*weeks: Factors) -> bool:
    """Cost both weeks as if as many of their calls had a price, and return whether they differed.

    Otherwise a model that gained a price would look cheap beside the others.
    """
    shares = {week["priced_share"] for week in weeks}
    for week in weeks:
        week["priced_share"] = max(shares)
        week["priced_calls"] *= max(shares)
    return len(shares) > 1


def discount_remnant(*weeks: Factors) -> bool:
    """Ignore the warmth of a week in which a fault left almost nothing cacheable, and say if so.

    A few cold calls on an old version would otherwise give `traffic_pattern` half of the fault's
    effect. So that week takes the other's `warm` and `read`, and `cacheable` absorbs the
    difference.
    """
    faulty, healthy = sorted(weeks, key=lambda week: week["cacheable"])
    usual = healthy["warm"] * healthy["read"]
    is_remnant = faulty["cacheable"] < _REMNANT * healthy["cacheable"] * usual
    if is_remnant:
        faulty["cacheable"] *= faulty["warm"] * faulty["read"] / usual
        faulty["warm"], faulty["read"] = healthy["warm"], healthy["read"]
    return is_remnant
