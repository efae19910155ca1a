"""What a call costs: dated list prices from genai-prices, with its gaps filled."""

from prefixledger.prices.lookup import price_of, tariff_factor
from prefixledger.prices.rates import Price, Rates, cost

__all__ = ["Price", "Rates", "cost", "price_of", "tariff_factor"]
