"""Turning costed calls into the observations that a verdict compares."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass
from math import inf

from metrics.calibration.sizes import find_outlier_limit
from metrics.events.pricing import PICO, TokenRates
from metrics.models import MissCause
from metrics.rollups.accounting import CostedCall
from metrics.rollups.traits import DocumentTraits
from metrics.watch.sequential import TRIAL_UNITS, Observation
from prefixledger.cache.rules import get_rule
from prefixledger.documents.slots import Rate
from registry.models import Release

WARM_UP_SECONDS = 60
WARM_UP_HITS = 5
"""Calls that start together all miss. That is warm-up, until either limit is reached."""


def list_ignored_causes(release: Release) -> set[MissCause]:
    """Return the causes that come from warm-up or traffic, and so count on neither side."""
    old, new = _load_traits(release)
    causes = {MissCause.RELEASE, MissCause.MODEL_SWITCH}
    # A small canary is called seldom, so its entries expire where the control's would not.
    if release.canary or old.cache == new.cache:
        causes.add(MissCause.EXPIRED)
    if not new.may_change(MissCause.VARIABLE, old):
        causes.add(MissCause.VARIABLE)
    return causes


def is_fall_expected(release: Release) -> bool:
    """Return whether the release's own edit keeps conversations from sharing the cache."""
    old, new = _load_traits(release)
    is_varied = any(new.variables[name].rate >= Rate.CONVERSATION for name in new.list_moved(old))
    return is_varied or (new.cache == "none" and old.cache != "none")


def _load_traits(release: Release) -> tuple[DocumentTraits, DocumentTraits]:
    assert release.previous
    old, new = release.previous.version.document, release.version.document
    return DocumentTraits.from_document(old), DocumentTraits.from_document(new)


def has_reusable_tokens(costed: CostedCall) -> bool:
    return bool(costed.call.read or costed.misses) and not costed.call.extra


def choose_rates(calls: Iterable[CostedCall]) -> dict[str, TokenRates]:
    """Return each model's commonest rates. Both sides use them, so prices are never to blame."""
    counts = Counter((costed.call.model, costed.rates) for costed in calls)
    commonest = {model: rates for (model, rates), _ in reversed(counts.most_common())}
    return {model: rates or _assume_rates(model) for model, rates in commonest.items()}


@dataclass(slots=True)
class _ObservationSums:
    model: str
    time: float
    calls: int = 0
    read: int = 0
    missed: int = 0
    cost: int = 0

    def add(self, costed: CostedCall, ignored: Collection[MissCause], rates: TokenRates) -> None:
        call = costed.call
        self.calls += 1
        self.read += call.read
        self.cost += rates.price_input(call, call.input)
        for miss in costed.misses:
            tokens = miss.end - miss.start
            if miss.cause in ignored:
                paid = rates.price_input(call, miss.end) - rates.price_input(call, miss.start)
                self.cost -= paid - tokens * rates.read
            else:
                self.missed += tokens


@dataclass(slots=True)
class _WarmUp:
    """The warm-up of one side of a comparison, on one model."""

    calls: int = 0
    hits: int = 0
    ends_at: float = -inf
    warm_until: float = -inf

    def includes(self, costed: CostedCall) -> bool:
        """Take the next call, and return whether it is part of the warm-up."""
        call = costed.call
        # A few early calls, whose entries have since expired, must not use the warm-up up.
        if call.time > self.warm_until and self.calls < TRIAL_UNITS:
            self.ends_at, self.hits = call.time + WARM_UP_SECONDS, 0
        self.calls += 1
        self.warm_until = costed.warm_until
        # A cold call may still read a span that the release left as it was.
        cold = not call.read or any(miss.cause is MissCause.UNEXPLAINED for miss in costed.misses)
        self.hits += not cold
        return call.time < self.ends_at and self.hits <= WARM_UP_HITS


def list_observations(
    calls: Collection[CostedCall], ignored: Collection[MissCause], rates: Mapping[str, TokenRates]
) -> list[Observation]:
    """Return the observations of a release or of its baseline. Calls must come by time."""
    warm_ups: defaultdict[str, _WarmUp] = defaultdict(_WarmUp)
    units: dict[Hashable, _ObservationSums] = {}
    for number, costed in enumerate(_drop_outliers(calls)):
        call, causes = costed.call, ignored
        if warm_ups[call.model].includes(costed):
            causes = {*ignored, MissCause.UNEXPLAINED}
            # Skip warm-up hits along with warm-up misses, or they would hide a later fall.
            if all(miss.cause in causes for miss in costed.misses):
                continue
        key = (number,) if call.conversation is None else call.conversation
        sums = units.setdefault(key, _ObservationSums(call.model, call.time))
        sums.add(costed, causes, rates[call.model])
    return [
        Observation(
            model=sums.model,
            reuse=sums.read / (sums.read + sums.missed),
            calls=sums.calls,
            input_cost=sums.cost,
            time=sums.time,
        )
        for sums in units.values()
        if sums.read + sums.missed
    ]


def _drop_outliers(calls: Collection[CostedCall]) -> list[CostedCall]:
    """Leave out the few calls so large that they would outweigh the cost of all the others."""
    sizes = defaultdict(list)
    for costed in calls:
        sizes[costed.call.model].append(costed.call.input)
    limits = {model: find_outlier_limit(inputs) for model, inputs in sizes.items()}
    return [costed for costed in calls if costed.call.input <= limits[costed.call.model]]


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
