"""How a team's own price changes a model's list price. These functions make no queries."""

from dataclasses import replace
from decimal import Decimal

from metrics.models import Price
from prefixledger.prices import ListPrice, RateCard

# The rate that a rate follows if it is left empty.
FOLLOWS = {"read": "input", "write": "input", "write_long": "write"}


def complete_rates(own: Price, listed: RateCard | None) -> RateCard:
    """Fill the empty rates, so that each keeps its listed proportion to the rate it follows."""
    rates = {kind: getattr(own, kind) for kind in RateCard._fields}
    for kind, leader in FOLLOWS.items():
        if rates[kind] is None:
            mine, its = (getattr(listed, name, 0) for name in (kind, leader))
            rates[kind] = rates[leader] * mine / its if its else rates[leader]
    return RateCard(**rates)


def rescale_price(price: ListPrice, listed: RateCard, own: RateCard) -> ListPrice:
    """Move each rate of `price` by as much as `own` differs from the `listed` standard rates.

    So long contexts, tariffs and media keep their surcharges and discounts, and fees stay.
    """

    def rescale(name: str, rate: Decimal) -> Decimal:
        kind = name if name in RateCard._fields else name.partition("_")[0]
        mine, its = getattr(own, kind), getattr(listed, kind)
        return rate * mine / its if its else mine

    return replace(
        price,
        tiers=tuple(RateCard(*map(rescale, RateCard._fields, tier)) for tier in price.tiers),
        listed=tuple({k: rescale(k, rate) for k, rate in tier.items()} for tier in price.listed),
    )
