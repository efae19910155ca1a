from typing import TypeVar

from django.db.models import Model, QuerySet

ModelT = TypeVar("ModelT", bound=Model)


def get_or_none(rows: QuerySet[ModelT]) -> ModelT | None:
    """`first` where at most one row fits. Django is slow to order a query of many columns."""
    return next(iter(rows.order_by()), None)
