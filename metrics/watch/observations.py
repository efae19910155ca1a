"""Turning costed calls into the observations that a verdict compares."""

from collections import Counter
from collections.abc import Collection, Hashable
from dataclasses import dataclass

from metrics.events.pricing import PICO, TokenRates
from metrics.models import MissCause
from metrics.rollups.accounting import CostedCall
from metrics.rollups.traits import DocumentTraits
from metrics.watch.sequential import Observation
from prefixledger.cache.rules import get_rule
from registry.models import Release

WARM_UP_SECONDS = 60
WARM_UP_HITS = 5
"""Calls that start together all miss. That is warm-up, until either limit is reached."""


def list_ignored_causes(release: Release) -> set[MissCause]:
    """Return the causes that come from warm-up or traffic, and so count on neither side."""
    assert release.previous
    old = DocumentTraits.from_document(release.previous.version.document)
    new = DocumentTraits.from_document(release.version.document)
    causes = {MissCause.RELEASE, MissCause.MODEL_SWITCH}
    # A small canary is called seldom, so its entries expire where the control's would not.
    if release.canary or old.cache == new.cache:
        causes.add(MissCause.EXPIRED)
    if not new.may_change(MissCause.VARIABLE, old):
        causes.add(MissCause.VARIABLE)
    return causes


@dataclass(slots=True)
class _ObservationSums:
    model: str
    calls: int = 0
    read: int = 0
    missed: int = 0
    cost: int = 0


class ObservationCollector:
    """Collects the observations of a release or of its baseline. Calls must come by time."""

    def __init__(self, ignored: Collection[MissCause], rates: dict[str, TokenRates]) -> None:
        """Both sides must share `rates`, so that a price change is not blamed on the release."""
        self.calls = 0
        self._ignored, self._rates = ignored, rates
        self._warm_at: dict[str, float] = {}
        self._hits: Counter[str] = Counter()
        self._sums: dict[Hashable, _ObservationSums] = {}

    def add(self, costed: CostedCall) -> None:
        call = costed.call
        if call.extra or not call.reported:
            return
        self.calls += 1
        if call.model not in self._rates:
            self._rates[call.model] = costed.rates or _assume_rates(call.model)
        rates = self._rates[call.model]
        ignored = self._ignored
        if self._is_warming(costed):
            ignored = {*ignored, MissCause.UNEXPLAINED}
            # Skip warm-up hits along with warm-up misses, or they would hide a later fall.
            if all(miss.cause in ignored for miss in costed.misses):
                return
        key = (self.calls,) if call.conversation is None else call.conversation
        sums = self._sums.get(key) or self._sums.setdefault(key, _ObservationSums(call.model))
        sums.calls += 1
        sums.read += call.read
        sums.cost += rates.price_input(call, call.input)
        for miss in costed.misses:
            tokens = miss.end - miss.start
            if miss.cause in ignored:
                paid = rates.price_input(call, miss.end) - rates.price_input(call, miss.start)
                sums.cost -= paid - tokens * rates.read
            else:
                sums.missed += tokens

    def _is_warming(self, costed: CostedCall) -> bool:
        call = costed.call
        warm_at = self._warm_at.setdefault(call.model, call.time + WARM_UP_SECONDS)
        # A cold call may still read a span that the release left as it was.
        cold = not call.read or any(miss.cause is MissCause.UNEXPLAINED for miss in costed.misses)
        self._hits[call.model] += not cold
        return call.time < warm_at and self._hits[call.model] <= WARM_UP_HITS

    def list_observations(self) -> list[Observation]:
        return [
            Observation(
                model=sums.model,
                reuse=sums.read / (sums.read + sums.missed),
                calls=sums.calls,
                input_cost=sums.cost,
            )
            for sums in self._sums.values()
            if sums.read + sums.missed
        ]


def _assume_rates(model: str) -> TokenRates:
    """Only the ratio of two costs is used, so a model with no price is given $1 a million."""
    rule, dollar = get_rule(model), 10 ** (PICO - 6)
    return TokenRates(
        input=dollar,
        # A free read or a read at full price would each hide the cost of a miss.
        read=round(min(rule.read, 0.5) * dollar),
        write=round(rule.write * dollar),
        write_long=round(rule.write_long * dollar),
        output=0,
    )
