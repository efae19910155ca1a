"""The current time, for stamping records. The demo freezes it in order to write a history."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime

from django.utils import timezone

_fixed: ContextVar[datetime | None] = ContextVar("fixed_time", default=None)


def now() -> datetime:
    return _fixed.get() or timezone.now()


@contextmanager
def freeze_time(time: datetime) -> Iterator[None]:
    before = _fixed.set(time)
    try:
        yield
    finally:
        _fixed.reset(before)
