"""What a call costs: dated list prices from genai-prices, with its gaps filled."""

from prefixledger.prices.lookup import price_of
from prefixledger.prices.rates import ListPrice, RateCard, cost
from prefixledger.prices.tariffs import get_tariff_factor

__all__ = ["ListPrice", "RateCard", "cost", "get_tariff_factor", "price_of"]
