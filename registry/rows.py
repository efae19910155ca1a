from typing import TypeVar

from django.db.models import Model, QuerySet

Row = TypeVar("Row", bound=Model)


def one(rows: QuerySet[Row]) -> Row | None:
    """`first` where at most one row fits. Django is slow to order a query of many columns."""
    return next(iter(rows.order_by()), None)
