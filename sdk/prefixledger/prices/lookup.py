"""The price of a model at a moment, under a tariff."""

from datetime import UTC, datetime
from functools import lru_cache

from prefixledger.prices.rates import ListPrice

QUARTER_HOUR = 900
LONGEST_NAME = 200


def price_of(
    model: str, provider: str = "", tariff: str = "", at: datetime | None = None
) -> ListPrice | None:
    """Return the list price at `at` (default: now), or None if it is not known.

    `tariff` holds words such as "batch" or "fast us". A price holds for a whole quarter-hour.
    """
    if len(model) > LONGEST_NAME:
        return None
    quarter = (at or datetime.now(UTC)).timestamp() // QUARTER_HOUR
    return _look_up_price(model, provider, tariff, quarter)


@lru_cache(maxsize=16384)
def _look_up_price(model: str, provider: str, tariff: str, quarter: float) -> ListPrice | None:
    # Importing genai-prices takes 0.2 s, which agents and most commands have no use for.
    from prefixledger.prices.list_prices import find_price

    return find_price(model, provider, tariff, datetime.fromtimestamp(quarter * QUARTER_HOUR, UTC))
