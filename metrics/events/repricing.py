"""Entering own prices and newer price lists, and queueing the figures that they change."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from hashlib import sha256

from django.db import transaction

from metrics.events import pending_rebuilds, price_lists
from metrics.locks import AdvisoryLock
from metrics.models import Labels, LoadedPriceList, Price, Rollup
from prefixledger.errors import BadInput
from prefixledger.prices.price_lists import PriceList, get_bundled_list, parse_price_list
from registry import access, audit, clock, validation
from registry.access import Actor
from registry.errors import Conflict, NotFound


@transaction.atomic
def set_price(*, actor: Actor, model: str, since: date, **rates: Decimal | None) -> Price:
    """Enter or replace a model's price from a day on, and reprice the calls since then."""
    access.require_admin(actor, "set prices")
    price = Price(model=model, since=since, **rates)
    validation.check_row(price)
    _lock_prices()
    Price.objects.filter(model=model, since=since).delete()
    price.save()
    given = {kind: str(rate) for kind, rate in rates.items() if rate is not None}
    audit.record_entry(actor, "price.set", f"set the price of {price}", model=model, rates=given)
    _queue_repricing(price)
    return price


@transaction.atomic
def remove_price(*, actor: Actor, price: Price) -> None:
    access.require_admin(actor, "remove prices")
    _lock_prices()
    audit.record_entry(actor, "price.removed", f"removed the price of {price}", model=price.model)
    price.delete()
    _queue_repricing(price)


def _lock_prices() -> None:
    """Wait for other changes, and for the work that may be adding periods at the old prices."""
    AdvisoryLock.FIGURES.acquire()


def _queue_repricing(price: Price) -> None:
    since = datetime.combine(price.since, time(), UTC)
    pending_rebuilds.queue_rollups(Rollup.objects.filter(model=price.model, start__gte=since))


@transaction.atomic
def load_list(*, actor: Actor, content: bytes) -> list[str]:
    """Use a newer price list, and return the recorded models whose prices it changes."""
    access.require_admin(actor, "load a price list")
    new = parse_price_list(content)
    if new.as_of is None:
        raise BadInput("This list has no dates in its notes. Load data.json, not data_slim.json.")
    if new.as_of > clock.now().date() + timedelta(days=1):
        raise BadInput(f"This list is dated {new.as_of}, which is in the future.")
    _lock_prices()
    old = price_lists.load_price_list()
    if old.as_of and new.as_of < old.as_of:
        raise Conflict(f"This list is of {new.as_of}, older than the one in use, of {old.as_of}.")
    LoadedPriceList.objects.all().delete()
    loaded = LoadedPriceList.objects.create(
        content=content,
        digest=sha256(content).hexdigest(),
        as_of=new.as_of,
        bundled_version=price_lists.BUNDLED_VERSION,
        loaded_by=actor.name,
        loaded_at=clock.now(),
    )
    models = _queue_changed_models(old, new)
    summary = f"loaded {loaded}"
    audit.record_entry(actor, "price.list_loaded", summary, sha256=loaded.digest, repriced=models)
    return models


@transaction.atomic
def remove_list(*, actor: Actor) -> list[str]:
    """Go back to the bundled list, and return the recorded models whose prices that changes."""
    access.require_admin(actor, "remove a price list")
    _lock_prices()
    if not (loaded := LoadedPriceList.objects.first()):
        raise NotFound("No price list has been loaded.")
    models = _queue_changed_models(parse_price_list(bytes(loaded.content)), get_bundled_list())
    summary = f"removed {loaded}"
    audit.record_entry(actor, "price.list_removed", summary, sha256=loaded.digest, repriced=models)
    loaded.delete()
    return models


def remove_superseded_list() -> None:
    """After an upgrade, let a bundled list that is at least as new price earlier calls too."""
    loaded = LoadedPriceList.objects.defer("content").first()
    if loaded and price_lists.is_superseded(loaded):
        remove_list(actor=access.SYSTEM)


def _queue_changed_models(old: PriceList, new: PriceList) -> list[str]:
    def read_prices(prices: PriceList, model: str, provider: str) -> object:
        listing = prices.find_listing(model, provider)
        return listing and (listing.id, listing.prices, listing.price_variants)

    used = Labels.objects.values_list("model", "provider").distinct()
    models = sorted(
        {pair[0] for pair in used if read_prices(old, *pair) != read_prices(new, *pair)}
    )
    pending_rebuilds.queue_rollups(Rollup.objects.filter(model__in=models))
    return models
