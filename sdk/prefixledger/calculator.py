"""What caching a prefix costs and saves, from a handful of numbers."""

import math
from decimal import Decimal
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, to_builtins

from prefixledger.caching import Bill, break_even
from prefixledger.errors import BadInput
from prefixledger.money import dollars
from prefixledger.prices import Rates, price_of
from prefixledger.replay import DAY, random_warmth
from prefixledger.rules import Rule, rule_for, spell

Tokens = Annotated[int, Meta(ge=0, le=10**9)]
Share = Annotated[float, Meta(ge=0, le=1)]
PerMillion = Annotated[float, Meta(ge=0, le=10**6)]


class Scenario(Struct, frozen=True, forbid_unknown_fields=True):
    """Build one from outside input with `values.convert`, which checks these bounds."""

    prefix_tokens: Tokens
    turn_tokens: Tokens = 0
    stable_share: Share = 1.0  # Of the prefix, what lies ahead of the first per-request change.
    calls_per_day: Annotated[float, Meta(gt=0, le=10**12)] = 1000.0
    arrivals: Literal["even", "random"] = "even"
    hit_rate: Share | None = None  # Of the prefix. It replaces what the three above imply.
    cache: Literal["short", "long", "none"] = "short"
    model: Annotated[str, Meta(max_length=200)] = ""
    input_price: PerMillion | None = None
    read_price: PerMillion | None = None
    write_price: PerMillion | None = None


class Estimate(Struct, frozen=True):
    """Input costs a day. Output is the same with or without a cache, and is left out."""

    cost_usd: Decimal
    before_premium_usd: Decimal  # As if a write cost the same as plain input.
    list_usd: Decimal
    saved_usd: Decimal
    saved_share: float | None
    hit_rate: float | None  # Of all input, the turn included.
    prefix_hit_rate: float | None
    break_even_share: float | None  # None when reads are no cheaper than plain input.
    assumptions: list[str]

    def as_json(self) -> dict[str, Any]:
        return dict(to_builtins(self))


def calculate(scenario: Scenario, rates: Rates | None = None) -> Estimate:
    """`rates` stands in for the model's published prices."""
    rule = rule_for(scenario.model or "claude-sonnet-4-6")
    rates = _rates(scenario, rule, rates)
    bill = _bill(scenario, rule).times(scenario.calls_per_day)
    cost, at_list = bill.cost(rates), Bill(uncached=bill.input).cost(rates)
    prefix = scenario.prefix_tokens * scenario.calls_per_day
    write = rates.write_long if scenario.cache == "long" else rates.write
    return Estimate(
        cost_usd=dollars(cost),
        before_premium_usd=dollars(Bill(bill.input - bill.read, bill.read).cost(rates)),
        list_usd=dollars(at_list),
        saved_usd=dollars(at_list - cost),
        saved_share=float(1 - cost / at_list) if at_list else None,
        hit_rate=bill.hit_rate,
        prefix_hit_rate=bill.read / prefix if prefix else None,
        break_even_share=break_even(float(write), float(rates.read), float(rates.input)),
        assumptions=_assumptions(scenario, rule),
    )


def _bill(scenario: Scenario, rule: Rule) -> Bill:
    prefix, turn = scenario.prefix_tokens, scenario.turn_tokens
    minimum = rule.minimum if scenario.model else 0
    if prefix < minimum or (scenario.cache == "none" and rule.needs_marker):
        return Bill(uncached=prefix + turn)
    if scenario.hit_rate is None:
        stable = prefix * scenario.stable_share
        read = (rule.keeps(stable) if scenario.model else stable) * _warmth(scenario, rule)
    else:
        read = prefix * scenario.hit_rate
    written = prefix - read
    return Bill(turn, read, written, written if scenario.cache == "long" else 0)


def _warmth(scenario: Scenario, rule: Rule) -> float:
    lifetime = rule.lifetime(scenario.cache)
    if scenario.arrivals == "random":
        return random_warmth(scenario.calls_per_day, lifetime)
    return float(DAY / scenario.calls_per_day <= lifetime)


def _rates(scenario: Scenario, rule: Rule, rates: Rates | None) -> Rates:
    if scenario.input_price is not None:
        multiples = (1, rule.read, rule.write, rule.write_long, 0)
        rates = Rates(*(Decimal(str(x)) for x in multiples))
        rates = rates.scaled(Decimal(str(scenario.input_price)))
    elif rates is None:
        if not scenario.model or not (price := price_of(scenario.model)):
            known = (
                f"{scenario.model} has no known price" if scenario.model else "no model is named"
            )
            raise BadInput(f"is required, because {known}", "input_price")
        rates = price.rates(scenario.prefix_tokens + scenario.turn_tokens)
    if scenario.read_price is not None:
        rates = rates._replace(read=Decimal(str(scenario.read_price)))
    if scenario.write_price is not None:
        write = Decimal(str(scenario.write_price))
        rates = rates._replace(write=write, write_long=write)
    return rates


def _assumptions(scenario: Scenario, rule: Rule) -> list[str]:
    lifetime = spell(rule.lifetime(scenario.cache))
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
