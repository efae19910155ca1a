"""Rounding and formatting estimated amounts of money."""

from decimal import Decimal


def round_usd(amount: Decimal | float) -> Decimal:
    """Round to a millionth, so that the amount prints without an exponent or a negative zero."""
    return Decimal(f"{amount:z.6f}")


def format_usd(amount: Decimal, plus: str = "") -> str:
    """Format as `$12.50`, with four decimals for small amounts. A positive one follows `plus`."""
    size = abs(amount)
    sign = "-" if amount < 0 else plus if amount else ""
    if 0 < size < Decimal("0.00005"):
        return f"{sign}<$0.0001"
    return f"{sign}${size:,.{4 if 0 < size < Decimal('0.1') else 2}f}"
