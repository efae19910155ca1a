"""Finding which prices really changed between two weeks, from the price lists themselves."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from functools import cache
from itertools import product

from metrics.events.pricing import PriceBook
from metrics.models import Labels
from metrics.periods import DAY
from metrics.reports.traffic import RatePairs
from prefixledger.prices import ListPrice

_KINDS = {"read": ("read",), "unread": ("input", "write", "write_long"), "output": ("output",)}


class PriceHistory:
    """Some models' prices by day, from every provider and tariff that they were called with."""

    def __init__(self, models: Collection[str]) -> None:
        self._book = PriceBook()
        self._offers: dict[str, list[tuple[str, str]]] = defaultdict(list)
        labels = Labels.objects.filter(model__in=models).values_list("model", "provider", "tariff")
        for model, provider, tariff in labels.distinct():
            self._offers[model].append((provider, tariff))
        self.find_changes = cache(self._find_changes)
        self._get_price = cache(self._find_price)

    def _find_changes(self, model: str, before: range, after: range) -> RatePairs:
        """Compare the prices of two ranges of UTC days, given as days since the epoch."""
        pairs: dict[str, set[tuple[float, float]]] = defaultdict(set)
        for provider, tariff in self._offers[model]:
            old, new = (
                {price for day in days if (price := self._get_price(model, provider, tariff, day))}
                for days in (before, after)
            )
            for prices in product(old, new):
                for kind, pair in _pair_rates(*prices):
                    pairs[kind].add(pair)
        return {kind: own for kind, own in pairs.items() if any(old != new for old, new in own)}

    def _find_price(self, model: str, provider: str, tariff: str, day: int) -> ListPrice | None:
        # Always at noon, so that an off-peak rate is not taken for a change.
        noon = datetime.fromtimestamp((day + 0.5) * DAY, UTC)
        return self._book.get_price(model, provider, tariff, noon)


def _pair_rates(old: ListPrice, new: ListPrice) -> Iterator[tuple[str, tuple[float, float]]]:
    for threshold in {0, *old.thresholds, *new.thresholds}:
        before, after = old.rates(threshold + 1), new.rates(threshold + 1)
        for kind, names in _KINDS.items():
            for name in names:
                yield kind, (float(getattr(before, name)) / 1e6, float(getattr(after, name)) / 1e6)
