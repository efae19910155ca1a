"""The price of a model at a moment, under a tariff."""

from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING

from prefixledger.prices.rates import ListPrice

if TYPE_CHECKING:
    from prefixledger.prices.price_lists import PriceList


def price_of(
    model: str, provider: str = "", tariff: str = "", at: datetime | None = None
) -> ListPrice | None:
    """Return the list price at `at` (default: now), or None if it is not known.

    `tariff` holds words such as "batch" or "fast us". A price holds for a whole quarter-hour.
    """
    return _load_list().get_price(model, provider, tariff, at)


@cache
def _load_list() -> "PriceList":
    # Importing genai-prices takes 0.2 s, which agents and most commands have no use for.
    from prefixledger.prices.price_lists import get_bundled_list

    return get_bundled_list()
