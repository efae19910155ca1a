"""Entering a team's own prices, and queueing the figures that they change."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

from django.db import transaction

from metrics.events import pending_rebuilds
from metrics.locks import AdvisoryLock
from metrics.models import Price, Rollup
from registry import access, audit, validation
from registry.access import Actor


@transaction.atomic
def set_price(*, actor: Actor, model: str, since: date, **rates: Decimal | None) -> Price:
    """Enter or replace a model's price from a day on, and reprice the calls since then."""
    access.require_admin(actor, "set prices")
    price = Price(model=model, since=since, **rates)
    validation.check_row(price)
    Price.objects.filter(model=model, since=since).delete()
    price.save()
    given = {kind: str(rate) for kind, rate in rates.items() if rate is not None}
    audit.record_entry(actor, "price.set", f"set the price of {price}", model=model, rates=given)
    _queue_repricing(price)
    return price


@transaction.atomic
def remove_price(*, actor: Actor, price: Price) -> None:
    access.require_admin(actor, "remove prices")
    audit.record_entry(actor, "price.removed", f"removed the price of {price}", model=price.model)
    price.delete()
    _queue_repricing(price)


def _queue_repricing(price: Price) -> None:
    AdvisoryLock.FIGURES.acquire()  # A rebuild under way may be adding periods at the old price.
    since = datetime.combine(price.since, time(), UTC)
    pending_rebuilds.queue_rollups(Rollup.objects.filter(model=price.model, start__gte=since))
