"""Finding why a call missed the cache, from the calls before it and without any queries."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from math import inf

from msgspec import Struct

from metrics.calibration.profiles import CacheProfile
from metrics.calibration.sizes import ESTIMATE_ERROR, NOISE_TOKENS, OUTLIER_FACTOR
from metrics.events.calls import Call
from metrics.models import MissCause
from metrics.rollups.cache_runs import Entry, list_entries

NOISE_SHARE = 0.01


class MissedRange(Struct, frozen=True, gc=False):
    """A part of one call's input that missed the cache, as token positions."""

    cause: MissCause
    start: int
    end: int
    estimated: bool = False

    def count_before(self, position: int) -> int:
        """Count its tokens that lie before a position."""
        return max(0, min(position, self.end) - self.start)


class PreviousTurn(Struct, frozen=True, gc=False):
    call: Call
    version: int
    warm_until: float


class MissClassifier:
    """Tracks what one prefix's calls left in the providers' caches. Calls must come by time.

    `runs` stands in for calls that are not shown to it. It maps an entry, and the time at which a
    run of it starts, to the time at which that run expires.
    """

    def __init__(self, runs: Mapping[tuple[Entry, float], float] | None = None) -> None:
        self._runs = runs
        self._expiries: dict[Entry, float] = {}
        # When each version's entries expire on each model, in any cache scope.
        self._models: defaultdict[int, dict[str, float]] = defaultdict(dict)
        self._turns: dict[int | None, PreviousTurn] = {}

    def remember(self, call: Call, version: int, entries: Iterable[Entry], until: float) -> None:
        for entry in entries:
            self.keep_warm(
                entry, self._runs.get((entry, call.time), until) if self._runs else until
            )
        if call.conversation is not None:
            self._turns[call.conversation] = PreviousTurn(call, version, until)

    def keep_warm(self, entry: Entry, until: float) -> None:
        if until > self._expiries.get(entry, -inf):
            self._expiries[entry] = until
            version, model, _, _ = entry
            self._models[version][model] = max(until, self._models[version].get(model, -inf))

    def find_misses(
        self, call: Call, version: int, profile: CacheProfile, first: bool
    ) -> list[MissedRange]:
        """Return the reusable tokens that a call did not read.

        `first` is True if this is the first call of its release on its model.
        """
        previous = self._turns.get(call.conversation)
        most = call.input - call.tail
        if most * OUTLIER_FACTOR < profile.size:
            return []  # It cannot have sent the prefix. A request for a title is such a call.
        prefix = reusable = min(profile.size, most)
        if previous and (history := previous.call.input - previous.call.tail) > prefix:
            reusable = min(history, most)
        if not call.reported or _is_noise(call.read, reusable, profile.rule.step):
            return []

        override = _find_overriding_cause(call, reusable, profile)
        stable = _find_stable_end(call, profile)
        found: list[MissedRange] = []
        if call.read < prefix:
            cause = MissCause.RELEASE if first else self._find_prefix_cause(call, version)
            found += _split_range(call.read, prefix, stable, override, cause, not profile.measured)
        if previous:
            start = max(call.read, prefix)
            cause = _find_history_cause(call, version, previous)
            found += _split_range(start, reusable, stable, override, cause, False)
        elif call.conversation is None:
            guess = round(profile.history_share * (most - prefix))
            if most - prefix > profile.max_history:
                guess = 0  # The calls that gave the share say nothing of one so much longer.
            found += _split_range(prefix, prefix + guess, stable, override, cause, True)
        return found

    def _find_prefix_cause(self, call: Call, version: int) -> MissCause:
        shared, *own = (self._expiries.get(each, -inf) for each in list_entries(call, version))
        if shared >= call.time:
            return MissCause.VARIABLE if own and own[0] < call.time else MissCause.UNEXPLAINED
        models = self._models[version]
        is_warm_elsewhere = (
            max(models.values(), default=-inf) >= call.time > models.get(call.model, -inf)
        )
        return MissCause.MODEL_SWITCH if is_warm_elsewhere else MissCause.EXPIRED


def _is_noise(read: int, reusable: int, step: int) -> bool:
    # Some providers round every read down to a step, which is not a miss.
    gap = reusable - read
    return gap < NOISE_TOKENS or gap < NOISE_SHARE * reusable or (gap < step and read > 0)


def _split_range(
    start: int, end: int, stable: int, override: MissCause | None, cause: MissCause, estimated: bool
) -> list[MissedRange]:
    """Blame `cause` up to `stable` and a variable after it, unless `override` takes it all."""
    if start >= end:
        return []
    if override or end <= stable:
        return [MissedRange(override or cause, start, end, estimated)]
    behind = MissedRange(MissCause.VARIABLE, max(start, stable), end, estimated)
    return [MissedRange(cause, start, stable, estimated), behind] if start < stable else [behind]


def _find_overriding_cause(call: Call, reusable: int, profile: CacheProfile) -> MissCause | None:
    """Return the cause that explains all of a call's missed tokens, if there is one."""
    if reusable < profile.rule.minimum:
        return MissCause.TOO_SHORT
    if profile.rule.needs_marker and not call.read and not call.written:
        return MissCause.NOT_MARKED
    return MissCause.DRIFT if call.drift else None


def _find_stable_end(call: Call, profile: CacheProfile) -> int:
    """Return the position after which a per-request variable prevents any read."""
    if profile.stable is None:
        return call.input
    reached = call.read >= (1 - ESTIMATE_ERROR) * profile.stable - NOISE_TOKENS
    return call.read if reached else profile.stable


def _find_history_cause(call: Call, version: int, previous: PreviousTurn) -> MissCause:
    if previous.version != version:
        return MissCause.RELEASE
    if previous.warm_until < call.time or previous.call.cache_scope != call.cache_scope:
        return MissCause.EXPIRED
    if previous.call.model != call.model:
        return MissCause.MODEL_SWITCH
    return MissCause.VARIABLE if previous.call.variant != call.variant else MissCause.UNEXPLAINED
