"""What calls cost: a team's own prices first, then the published ones."""

from collections import defaultdict
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from math import prod

from msgspec import Struct
from msgspec.structs import replace

from metrics.events.calls import Call
from metrics.events.own_prices import complete_rates, rescale_price
from metrics.events.price_lists import load_price_list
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
    # What one call's media and searches cost beyond those rates, as billed and with no caching.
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
    """Every price as it was when this object was created, or would be with `proposed` saved."""

    def __init__(self, proposed: Price | None = None) -> None:
        self._list = load_price_list()
        self._own: dict[str, list[Price]] = defaultdict(list)
        own_prices = [*([proposed] if proposed else []), *Price.objects.all()]
        for own in sorted(own_prices, key=lambda own: own.since, reverse=True):
            self._own[own.model].append(own)
        self._get_base_rates = cache(self._find_base_rates)

    def get_price(
        self, model: str, provider: str = "", tariff: str = "", at: datetime | None = None
    ) -> prices.ListPrice | None:
        at = at or datetime.now(UTC)
        day = at.astimezone(UTC).date()
        listed = self._list.get_price(model, provider, tariff, at)
        if not (own := next((own for own in self._own.get(model, ()) if own.since <= day), None)):
            return listed
        standard = self._list.get_price(model, provider, "", at)
        rates = complete_rates(own, standard.rates() if standard else None)
        if listed and standard and standard.rates().input:
            return rescale_price(listed, standard.rates(), rates)
        # The list gives no proportions, so only the tariffs that have a usual factor apply.
        factors = (prices.get_tariff_factor(word, model) for word in tariff.split())
        factor = prod((each for each in factors if each is not None), start=Decimal(1))
        return prices.ListPrice((rates.scaled(factor),), fees=standard.fees if standard else {})

    def price_call(self, call: Call) -> int | None:
        if not (rates := self.get_rates(call)):
            return None
        tokens = rates.price_input(call, call.input) + call.output * rates.output
        return tokens + rates.media_input + rates.media_output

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
        # A batch's sum says nothing of the size of its calls.
        if price.thresholds and call.input > price.thresholds[0] and not call.batch_requests:
            rates = TokenRates.from_card(price.rates(call.input))
        if call.media:
            batched = call.batch_requests
            more = price.surcharge(call.media, 0 if batched else call.input, calls=batched or 1)
            return replace(
                rates,
                media_input=round(more.input.scaleb(PICO)),
                media_list=round(more.uncached_input.scaleb(PICO)),
                media_output=round(more.output.scaleb(PICO)),
            )
        return rates
