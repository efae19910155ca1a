"""A whole price list: the one that genai-prices bundles, or a newer one read from its data file."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import cache, cached_property, lru_cache
from typing import Any

import msgspec
from genai_prices import types
from genai_prices.data_snapshot import get_snapshot

from prefixledger.errors import BadInput
from prefixledger.prices import model_names
from prefixledger.prices.list_prices import read_price
from prefixledger.prices.rates import ListPrice

QUARTER_HOUR = 900
LONGEST_NAME = 200
MAX_BYTES = 16 * 2**20
MAX_RATE = 10**6
# A list has no date of its own, but its notes say when models came out and rates were checked.
PAST_DATE = re.compile(r"(?:released|recorded|checked|verified)(?: on)? (\d{4}-\d\d-\d\d)", re.I)


class PriceList:
    """Models that are missing from `providers` keep the prices that `fallback` gives them."""

    def __init__(self, providers: list[types.Provider], fallback: "PriceList | None" = None):
        self.providers, self.fallback = providers, fallback
        self.find_listing = lru_cache(maxsize=4096)(self._find_listing)
        self._look_up = lru_cache(maxsize=16384)(self._find_price)

    @property
    def models(self) -> list[types.ModelInfo]:
        return [model for provider in self.providers for model in provider.models]

    @cached_property
    def as_of(self) -> date | None:
        """The last day on which the list notes a new model or a checked price."""
        days = []
        for day in PAST_DATE.findall(" ".join(model.price_comments or "" for model in self.models)):
            with suppress(ValueError):
                days.append(date.fromisoformat(day))
        return max(days, default=None)

    def get_price(
        self, model: str, provider: str = "", tariff: str = "", at: datetime | None = None
    ) -> ListPrice | None:
        quarter = (at or datetime.now(UTC)).timestamp() // QUARTER_HOUR
        return self._look_up(model, provider, tariff, quarter)

    def _find_price(
        self, model: str, provider: str, tariff: str, quarter: float
    ) -> ListPrice | None:
        listing = self.find_listing(model, provider)
        at = datetime.fromtimestamp(quarter * QUARTER_HOUR, UTC)
        return read_price(listing, tariff, at) if listing else None

    def _find_listing(self, model: str, provider: str = "") -> types.ModelInfo | None:
        if len(model) > LONGEST_NAME:
            return None
        listing = model_names.find_listing(self.providers, model, provider)
        return listing or (self.fallback.find_listing(model, provider) if self.fallback else None)


@cache
def get_bundled_list() -> PriceList:
    return PriceList(get_snapshot().providers)


def parse_price_list(content: bytes) -> PriceList:
    """Read genai-prices' `data.json`, of version 2 or 3, and check every rate in it."""
    if len(content) > MAX_BYTES:
        raise BadInput(f"A price list can have at most {MAX_BYTES // 2**20} MB.")
    try:
        data = msgspec.json.Decoder(float_hook=Decimal).decode(content.decode("utf-8-sig"))
        rows = data.get("providers") if isinstance(data, dict) else data
        # Extractors read usage, which has no bearing on prices, and may name units that are new.
        raw = [row | {"extractors": None} for row in msgspec.convert(rows, list[dict[str, Any]])]
        providers = types._providers_from_raw(raw)
    except (ValueError, RecursionError) as error:
        # The library's errors name the place and the problem, and then quote the input.
        problem = ": ".join(map(str.strip, str(error).partition(" [type=")[0].splitlines()[-2:]))
        raise BadInput(f"This is not the data.json of genai-prices: {problem[:300]}.") from None
    for provider in providers:
        _check_patterns(provider.id, provider.model_match, provider.provider_match)
        for model in provider.models:
            _check_patterns(model.id, model.match)
            if not all(rate.is_finite() and 0 <= rate < MAX_RATE for rate in _list_rates(model)):
                raise BadInput(f"a rate is not between 0 and {MAX_RATE:,}", model.id[:LONGEST_NAME])
    return PriceList(providers, fallback=get_bundled_list())


def _check_patterns(place: str, *clauses: types.MatchLogic | None) -> None:
    for clause in clauses:
        match clause:
            case types.ClauseOr(parts) | types.ClauseAnd(parts):
                _check_patterns(place, *parts)
            case types.ClauseRegex(pattern):
                try:
                    re.compile(pattern)
                except re.error as error:
                    raise BadInput(f"its pattern is not valid: {error}", place) from None


def _list_rates(model: types.ModelInfo) -> Iterator[Decimal]:
    dated = model.prices
    cards = [dated] if isinstance(dated, types.ModelPrice) else [each.prices for each in dated]
    if not cards:
        raise BadInput("it has no prices", model.id[:LONGEST_NAME])
    for card in [*cards, *(variant.prices for variant in model.price_variants or ())]:
        for rate in vars(card).values():
            if isinstance(rate, types.TieredPrices):
                yield from (rate.base, *(tier.price for tier in rate.tiers))
            elif rate is not None:
                yield rate
