from typing import Any, TypeVar

from django.db.models import Model, QuerySet

ModelT = TypeVar("ModelT", bound=Model)


def get_or_none(rows: QuerySet[ModelT], **lookup: Any) -> ModelT | None:
    """Like `first()` for a unique lookup, without the ordering that Django is slow to build."""
    return next(iter(rows.filter(**lookup).order_by()), None)
