"""What calls cost: a team's own prices first, then the published ones."""

from collections import defaultdict
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from metrics.events.calls import Call
from metrics.models import Price
from metrics.periods import start_of
from prefixledger import prices

PICO = 12
"""Sums are kept in whole trillionths of a dollar, which is exact and quicker than Decimal."""


def picos_to_usd(picos: int) -> Decimal:
    return Decimal(f"{picos}e-{PICO}")


class TokenRates(Struct, frozen=True, gc=False):
    """Trillionths of a dollar for one token of each kind."""

    input: int
    read: int
    write: int
    write_long: int
    output: int
    # What one call's audio and images cost beyond those rates, as billed and with no caching.
    media_input: int = 0
    media_list: int = 0
    media_output: int = 0

    @classmethod
    @cache
    def from_card(cls, rates: prices.RateCard) -> "TokenRates":
        return cls(**{kind: round(rate.scaleb(PICO - 6)) for kind, rate in rates._asdict().items()})

    def price_unread(self, tokens: int, written: int, long: int) -> int:
        """Price input that was not read. `tokens` includes `written`, which includes `long`."""
        return (
            (tokens - written) * self.input + (written - long) * self.write + long * self.write_long
        )

    def price_input(self, call: Call, tokens: int) -> int:
        """Price the first `tokens` of a call's input, which must include all that it read."""
        rest = tokens - call.read
        written, long = min(call.written, rest), min(call.written_long, rest)
        return call.read * self.read + self.price_unread(rest, written=written, long=long)


class PriceBook:
    """Every price as it was when this object was created."""

    def __init__(self) -> None:
        self._own: dict[str, list[Price]] = defaultdict(list)
        for own in Price.objects.order_by("-since"):
            self._own[own.model].append(own)
        self._get_base_rates = cache(self._find_base_rates)

    def get_price(
        self, model: str, provider: str = "", tariff: str = "", at: datetime | None = None
    ) -> prices.ListPrice | None:
        at = at or datetime.now(UTC)
        day = at.astimezone(UTC).date()
        if own := next((own for own in self._own.get(model, ()) if own.since <= day), None):
            factor = prices.get_tariff_factor(tariff, model)
            if factor is None:
                return None
            return prices.ListPrice((_get_own_rates(own).scaled(factor),))
        return prices.price_of(model, provider, tariff, at)

    def _find_base_rates(
        self, model: str, provider: str, tariff: str, quarter: int
    ) -> tuple[prices.ListPrice, TokenRates] | None:
        price = self.get_price(model, provider, tariff, start_of(quarter))
        return (price, TokenRates.from_card(price.rates())) if price else None

    def get_rates(self, call: Call) -> TokenRates | None:
        known = self._get_base_rates(call.model, call.provider, call.tariff, call.quarter)
        if not known:
            return None
        price, rates = known
        if price.thresholds and call.input > price.thresholds[0]:
            rates = TokenRates.from_card(price.rates(call.input))
        if call.media:
            more = price.surcharge(call.media, call.input)
            return replace(
                rates,
                media_input=round(more.input.scaleb(PICO)),
                media_list=round(more.uncached_input.scaleb(PICO)),
                media_output=round(more.output.scaleb(PICO)),
            )
        return rates


def _get_own_rates(own: Price) -> prices.RateCard:
    read = own.input if own.read is None else own.read
    write = own.input if own.write is None else own.write
    write_long = write if own.write_long is None else own.write_long
    return prices.RateCard(
        input=own.input, read=read, write=write, write_long=write_long, output=own.output
    )
