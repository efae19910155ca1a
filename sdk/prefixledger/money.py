"""Estimated amounts of money, for JSON and for sentences."""

from decimal import Decimal


def round_usd(amount: Decimal | float) -> Decimal:
    """Rounded to a millionth, so that it prints without an exponent or a negative zero."""
    return Decimal(f"{amount:z.6f}")


def format_usd(amount: Decimal, plus: str = "") -> str:
    """`$12.50`, with more places where cents would hide it. `plus` is the sign of a rise."""
    size = abs(amount)
    sign = "-" if amount < 0 else plus if amount else ""
    if 0 < size < Decimal("0.00005"):
        return f"{sign}<$0.0001"
    return f"{sign}${size:,.{4 if 0 < size < Decimal('0.1') else 2}f}"
