"""Prices as exact decimals, and the arithmetic on them."""

from bisect import bisect_left
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple


class Rates(NamedTuple):
    """USD per million tokens of each kind."""

    input: Decimal
    read: Decimal
    write: Decimal
    write_long: Decimal
    output: Decimal

    def scaled(self, factor: Decimal) -> "Rates":
        return Rates(*(rate * factor for rate in self))


@dataclass(frozen=True)
class Price:
    """A model's rates at one moment: the base tier, then one more for each threshold."""

    tiers: tuple[Rates, ...]
    thresholds: tuple[int, ...] = ()

    def rates(self, input_tokens: int = 0) -> Rates:
        """The rates for a whole call, whose input must exceed a threshold to reach its tier."""
        return self.tiers[bisect_left(self.thresholds, input_tokens)]


def cost(
    rates: Rates,
    *,
    uncached: int = 0,
    read: int = 0,
    written: int = 0,
    written_long: int = 0,
    output: int = 0,
) -> Decimal:
    """The cost in USD. `written_long` is the part of `written` that has the long lifetime."""
    return (
        uncached * rates.input
        + read * rates.read
        + (written - written_long) * rates.write
        + written_long * rates.write_long
        + output * rates.output
    ).scaleb(-6)
