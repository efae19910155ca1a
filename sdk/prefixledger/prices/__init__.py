"""What a call costs: dated list prices from genai-prices, with its gaps filled."""

from prefixledger.prices.lookup import price_of
from prefixledger.prices.rates import Price, Rates, cost
from prefixledger.prices.tariffs import tariff_factor

__all__ = ["Price", "Rates", "cost", "price_of", "tariff_factor"]
