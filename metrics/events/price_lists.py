"""Which price list is in use: the bundled one, or a newer one that an admin loaded."""

from datetime import date
from importlib.metadata import version
from typing import NamedTuple

from metrics.models import LoadedPriceList
from prefixledger.cache.rules import get_rules_date
from prefixledger.prices.price_lists import PriceList, get_bundled_list, parse_price_list
from registry import clock

BUNDLED_VERSION = version("genai-prices")
STALE_AFTER_DAYS = 60

_parsed: dict[int, PriceList] = {}


class PriceListStatus(NamedTuple):
    in_use: str
    """Either "bundled" or "loaded"."""
    as_of: date | None
    age_days: int | None
    bundled_version: str
    loaded: LoadedPriceList | None
    cache_rules_as_of: date
    cache_rules_age_days: int

    @property
    def is_stale(self) -> bool:
        return (self.age_days or 0) > STALE_AFTER_DAYS


def load_price_list() -> PriceList:
    """Every process asks the database each time, and reads a loaded list only once."""
    pk = LoadedPriceList.objects.values_list("pk", flat=True).first()
    if pk is None:
        return get_bundled_list()
    if (known := _parsed.get(pk)) is None:
        loaded = LoadedPriceList.objects.first()  # It may have been replaced a moment ago.
        known = parse_price_list(bytes(loaded.content)) if loaded else get_bundled_list()
        _parsed.clear()
        _parsed[loaded.pk if loaded else pk] = known
    return known


def is_superseded(loaded: LoadedPriceList) -> bool:
    """Check whether an upgrade has since brought a list that is at least as new."""
    upgraded = loaded.bundled_version != BUNDLED_VERSION
    return upgraded and loaded.as_of <= (get_bundled_list().as_of or date.max)


def describe_price_list() -> PriceListStatus:
    prices, rules, today = load_price_list(), get_rules_date(), clock.now().date()
    return PriceListStatus(
        in_use="bundled" if prices is get_bundled_list() else "loaded",
        as_of=prices.as_of,
        age_days=(today - prices.as_of).days if prices.as_of else None,
        bundled_version=BUNDLED_VERSION,
        loaded=LoadedPriceList.objects.defer("content").first(),
        cache_rules_as_of=rules,
        cache_rules_age_days=(today - rules).days,
    )
