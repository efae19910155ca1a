"""Prices as exact decimals, and the arithmetic on them."""

from bisect import bisect_left
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple


class RateCard(NamedTuple):
    """USD per million tokens of each kind."""

    input: Decimal
    read: Decimal
    write: Decimal
    write_long: Decimal
    output: Decimal

    def scaled(self, factor: Decimal) -> "RateCard":
        return RateCard(*(rate * factor for rate in self))


class Fee(NamedTuple):
    """What one use of a server tool, such as a web search, costs."""

    usd: Decimal
    once_a_call: bool = False

    def charge(self, uses: int, calls: int | None) -> Decimal:
        return self.usd * (min(uses, calls) if self.once_a_call and calls else uses)


class MediaSurcharge(NamedTuple):
    """What a call's audio, images, video and server tools cost in USD, beyond its text tokens."""

    input: Decimal
    uncached_input: Decimal  # What `input` would have been with no cache.
    output: Decimal  # Includes the fees, which the cache has no effect on.


@dataclass(frozen=True)
class ListPrice:
    """A model's rates at one moment: the base tier, then one more for each threshold."""

    tiers: tuple[RateCard, ...]
    thresholds: tuple[int, ...] = ()
    listed: tuple[dict[str, Decimal], ...] = field(default=(), compare=False)
    """Each tier's rates by name, with those for media, such as "input_audio"."""
    fees: dict[str, Fee] = field(default_factory=dict, compare=False)
    """By the name of the tool, such as "web_searches"."""

    def rates(self, input_tokens: int = 0) -> RateCard:
        """Return the rates for a whole call. Its input must exceed a threshold to reach a tier."""
        return self.tiers[bisect_left(self.thresholds, input_tokens)]

    def surcharge(self, media: str, input_tokens: int = 0, calls: int | None = 1) -> MediaSurcharge:
        """Price a `UsageEvent.media`. A kind that has no rate of its own is priced as text."""
        tier = bisect_left(self.thresholds, input_tokens)
        text, listed = self.tiers[tier], self.listed[tier] if self.listed else {}
        counts = {name: int(n) for name, n in (word.split("=") for word in media.split())}

        def extra(part: str, priced_as: str) -> Decimal:
            plain = getattr(text, priced_as)
            amounts = (
                tokens * (listed.get(name.replace(part, priced_as), plain) - plain)
                for name, tokens in counts.items()
                if name.startswith(part)
            )
            return sum(amounts, Decimal(0)).scaleb(-6)

        fresh = extra("input", "input")
        fees = sum(fee.charge(counts.get(tool, 0), calls) for tool, fee in self.fees.items())
        return MediaSurcharge(
            input=fresh + extra("read", "read"),
            uncached_input=fresh + extra("read", "input"),
            output=extra("output", "output") + fees,
        )


def cost(
    rates: RateCard,
    *,
    uncached: int = 0,
    read: int = 0,
    written: int = 0,
    written_long: int = 0,
    output: int = 0,
) -> Decimal:
    """Return the cost in USD. `written_long` is the part of `written` with the long lifetime."""
    return (
        uncached * rates.input
        + read * rates.read
        + (written - written_long) * rates.write
        + written_long * rates.write_long
        + output * rates.output
    ).scaleb(-6)
