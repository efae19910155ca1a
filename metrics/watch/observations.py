"""From booked calls to the units that the watch counts."""

from collections import Counter
from collections.abc import Collection, Hashable
from dataclasses import dataclass

from metrics.events.pricing import PICO, TokenRates
from metrics.reports.traits import DocumentTraits
from metrics.rollups.accounting import CostedCall
from metrics.rollups.causes import MissCause
from metrics.watch.sequential import Observation
from prefixledger.cache.rules import get_rule

WARM_UP_SECONDS = 60
WARM_UP_HITS = 5
"""Calls that start together all miss. That is warm-up, until either limit is reached."""


def list_ignored_causes(
    old: DocumentTraits, new: DocumentTraits, *, canary: bool
) -> set[MissCause]:
    """The causes that come from warm-up or from traffic, and so count on neither side."""
    causes = {MissCause.RELEASE, MissCause.MODEL_SWITCH}
    # A small canary is called seldom, so its entries expire where the control's would not.
    if canary or old.cache == new.cache:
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
    """One side of a comparison. It takes calls in order of time."""

    def __init__(self, excuses: Collection[MissCause], rates: dict[str, TokenRates]) -> None:
        """Both sides share `rates`, so that a new price never passes for a release's doing."""
        self.calls = 0
        self._excuses, self._rates = excuses, rates
        self._warm_at: dict[str, float] = {}
        self._hits: Counter[str] = Counter()
        self._units: dict[Hashable, _ObservationSums] = {}

    def add(self, booking: CostedCall) -> None:
        call = booking.call
        if call.extra or not call.reported:
            return
        self.calls += 1
        if call.model not in self._rates:
            self._rates[call.model] = booking.rates or _assume_rates(call.model)
        rates = self._rates[call.model]
        excuses = self._excuses
        if self._is_warming(booking):
            excuses = {*excuses, MissCause.UNEXPLAINED}
            # Its hits go with its misses, or they would hide a fall that comes after them.
            if all(miss.cause in excuses for miss in booking.misses):
                return
        key = (self.calls,) if call.conversation is None else call.conversation
        unit = self._units.get(key) or self._units.setdefault(key, _ObservationSums(call.model))
        unit.calls += 1
        unit.read += call.read
        unit.cost += rates.paid(call, call.input)
        for miss in booking.misses:
            tokens = miss.end - miss.start
            if miss.cause in excuses:
                paid = rates.paid(call, miss.end) - rates.paid(call, miss.start)
                unit.cost -= paid - tokens * rates.read
            else:
                unit.missed += tokens

    def _is_warming(self, booking: CostedCall) -> bool:
        call = booking.call
        warm_at = self._warm_at.setdefault(call.model, call.time + WARM_UP_SECONDS)
        # A cold call may still read a span that the release left as it was.
        cold = not call.read or any(miss.cause is MissCause.UNEXPLAINED for miss in booking.misses)
        self._hits[call.model] += not cold
        return call.time < warm_at and self._hits[call.model] <= WARM_UP_HITS

    def units(self) -> list[Observation]:
        return [
            Observation(
                model=sums.model,
                reuse=sums.read / (sums.read + sums.missed),
                calls=sums.calls,
                input_cost=sums.cost,
            )
            for sums in self._units.values()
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
