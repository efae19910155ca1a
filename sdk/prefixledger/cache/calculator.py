"""What caching a prefix costs and saves, from a handful of numbers."""

import math
from decimal import Decimal
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, structs, to_builtins

from prefixledger.cache.model import Bill, CacheSpan, bill_call, count_warm_read, find_break_even
from prefixledger.cache.replay import DAY, estimate_warm_share
from prefixledger.cache.rules import CacheRule, format_lifetime, get_rule
from prefixledger.errors import BadInput
from prefixledger.money import round_usd
from prefixledger.prices import RateCard, price_of

TokenAmount = Annotated[int, Meta(ge=0, le=10**9)]
UnitInterval = Annotated[float, Meta(ge=0, le=1)]
PricePerMillion = Annotated[float, Meta(ge=0, le=10**6)]


class Scenario(Struct, frozen=True, forbid_unknown_fields=True):
    """The calculator's input. Build it with `convert_value`, which checks these bounds."""

    prefix_tokens: TokenAmount
    turn_tokens: TokenAmount = 0
    stable_share: UnitInterval = 1.0  # The share of the prefix before any per-request change.
    calls_per_day: Annotated[float, Meta(gt=0, le=10**12)] = 1000.0
    arrivals: Literal["even", "random"] = "even"
    hit_rate: UnitInterval | None = None  # The share of the prefix read. Overrides the above.
    cache: Literal["short", "long", "none"] = "short"
    model: Annotated[str, Meta(max_length=200)] = ""
    input_price: PricePerMillion | None = None
    read_price: PricePerMillion | None = None
    write_price: PricePerMillion | None = None


class CostEstimate(Struct, frozen=True):
    """Daily input costs. Output costs the same with or without a cache, so it is left out."""

    cost_usd: Decimal
    before_premium_usd: Decimal  # As if a write cost the same as plain input.
    list_usd: Decimal
    saved_usd: Decimal
    saved_share: float | None
    hit_rate: float | None  # The share of all input that is read, the turn included.
    prefix_hit_rate: float | None
    break_even_share: float | None  # None when reads are no cheaper than plain input.
    assumptions: list[str]

    def as_json(self) -> dict[str, Any]:
        return dict(to_builtins(self))


def estimate_cost(scenario: Scenario, rates: RateCard | None = None) -> CostEstimate:
    """Estimate a scenario's daily cost. `rates` replaces the model's list prices."""
    rule = get_rule(scenario.model or "claude-sonnet-4-6")
    rates = _choose_rates(scenario, rule, rates)
    bill = _bill_scenario(scenario, rule).times(scenario.calls_per_day)
    cost, at_list = bill.cost(rates), Bill(uncached=bill.input).cost(rates)
    prefix = scenario.prefix_tokens * scenario.calls_per_day
    write = rates.write_long if scenario.cache == "long" else rates.write
    return CostEstimate(
        cost_usd=round_usd(cost),
        before_premium_usd=round_usd(Bill(bill.input - bill.read, bill.read).cost(rates)),
        list_usd=round_usd(at_list),
        saved_usd=round_usd(at_list - cost),
        saved_share=float(1 - cost / at_list) if at_list else None,
        hit_rate=bill.hit_rate,
        prefix_hit_rate=bill.read / prefix if prefix else None,
        break_even_share=find_break_even(float(write), float(rates.read), float(rates.input)),
        assumptions=_list_assumptions(scenario, rule),
    )


def _bill_scenario(scenario: Scenario, rule: CacheRule) -> Bill:
    """Return the mean bill of one call."""
    rule = rule if scenario.model else rule.without_thresholds()
    marker = None if scenario.cache == "none" and rule.needs_marker else scenario.cache
    prefix = CacheSpan("prefix", scenario.prefix_tokens, marker)
    # The write price applies to all of the prefix that is not read, whatever the kind of cache.
    billing = structs.replace(rule, engine="breakpoint", step=1)
    if scenario.hit_rate is None:
        stable = CacheSpan("stable", prefix.tokens * scenario.stable_share, marker)
        read = count_warm_read(rule, [stable]) * _estimate_warm_share(scenario, rule)
    else:
        read = count_warm_read(billing, [prefix]) * scenario.hit_rate
    return bill_call(billing, [prefix, CacheSpan("turn", scenario.turn_tokens)], read)


def _estimate_warm_share(scenario: Scenario, rule: CacheRule) -> float:
    lifetime = rule.lifetime(scenario.cache)
    if scenario.arrivals == "random":
        return estimate_warm_share(scenario.calls_per_day, lifetime)
    return float(DAY / scenario.calls_per_day <= lifetime)


def _choose_rates(scenario: Scenario, rule: CacheRule, rates: RateCard | None) -> RateCard:
    if scenario.input_price is not None:
        multiples = (1, rule.read, rule.write, rule.write_long, 0)
        rates = RateCard(*(Decimal(str(x)) for x in multiples))
        rates = rates.scaled(Decimal(str(scenario.input_price)))
    elif rates is None:
        if not scenario.model or not (price := price_of(scenario.model)):
            why = f"{scenario.model} has no known price" if scenario.model else "no model is named"
            raise BadInput(f"is required, because {why}", "input_price")
        rates = price.rates(scenario.prefix_tokens + scenario.turn_tokens)
    if scenario.read_price is not None:
        rates = rates._replace(read=Decimal(str(scenario.read_price)))
    if scenario.write_price is not None:
        write = Decimal(str(scenario.write_price))
        rates = rates._replace(write=write, write_long=write)
    return rates


def _list_assumptions(scenario: Scenario, rule: CacheRule) -> list[str]:
    lifetime = format_lifetime(rule.lifetime(scenario.cache))
    notes = [rule.assumption]
    if not scenario.model:
        write = rule.write_long if scenario.cache == "long" else rule.write
        notes.append(
            f"No model is named: assumed no minimum, a lifetime of {lifetime} and, where no "
            f"price is given, reads at {rule.read:g}x and writes at {write:g}x."
        )
    elif (stable := math.floor(scenario.prefix_tokens * scenario.stable_share)) < rule.minimum:
        notes.append(f"{stable:,} stable tokens are under the minimum of {rule.minimum:,}.")
    if scenario.cache == "long" and not rule.long_seconds:
        notes.append(f"{rule.model} has one lifetime, {lifetime}.")
    if scenario.cache == "none" and not rule.needs_marker:
        notes.append(f"{rule.model} caches by itself, with or without markers.")
    if scenario.hit_rate is None and scenario.cache != "none":
        spacing = "evenly spaced" if scenario.arrivals == "even" else "at random"
        notes.append(f"Calls arrive {spacing} around the clock, and an entry lives {lifetime}.")
    return [note for note in notes if note]
