"""Validation for every write, so that the API, the admin and commands refuse the same input."""

import re
from typing import Any, TypeVar

from django.core.exceptions import ValidationError
from django.db import IntegrityError, models, transaction

from prefixledger.errors import BadInput
from registry.errors import Conflict

SavedT = TypeVar("SavedT", bound=models.Model)

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def check_text(text: Any, field: str) -> None:
    if isinstance(text, str) and _UNSTORABLE.search(text):
        raise BadInput("holds a NUL or a lone surrogate, which cannot be stored", field)


def check_row(row: models.Model) -> None:
    """Check a row's values, other than relations, against the limits that its fields declare."""
    for field in row._meta.concrete_fields:
        if field.is_relation or field.primary_key:
            continue
        value = getattr(row, field.name)
        check_text(value, field.name)
        if isinstance(value, str) and not field.blank and value.isspace():
            raise BadInput("This field cannot be blank.", field.name)
        try:
            if value not in field.empty_values or not field.blank:
                field.clean(value, row)
        except ValidationError as error:
            raise BadInput(error.messages[0], field.name) from None


def save_row(row: SavedT) -> SavedT:
    check_row(row)
    row.save()
    return row


def save_named_row(row: SavedT) -> SavedT:
    """Save a row with a unique name. The index detects a clash, since a lookup could race."""
    try:
        with transaction.atomic():
            return save_row(row)
    except IntegrityError:
        raise Conflict(f"The {row._meta.verbose_name} name {str(row)!r} is taken.") from None
