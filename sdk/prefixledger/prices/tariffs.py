"""What a tariff does to a model's rates, where the price list has no rates for it."""

from decimal import Decimal
from math import prod

FACTORS = {
    "batch": Decimal("0.5"),
    "flex": Decimal("0.5"),
    "deferred": Decimal("0.5"),
    "2h": Decimal("0.7"),
    "8h": Decimal("0.6"),
    "us": Decimal("1.1"),
    "unbilled": Decimal(0),
}


def get_tariff_factor(tariff: str, model: str = "") -> Decimal | None:
    """Return what a tariff multiplies standard rates by, or None if that depends on the model."""
    # Anthropic's priority tier is a commitment, billed at standard rates.
    words = set(tariff.split()) - ({"priority"} if "claude" in model else set())
    return prod((FACTORS[w] for w in words), start=Decimal(1)) if words <= {*FACTORS} else None
