"""Why a token was missed. Pure: calls go in by time, and each one's causes come out."""

from collections import defaultdict
from enum import StrEnum
from math import inf

from msgspec import Struct

from metrics.events.calls import Call
from prefixledger.cache.rules import CacheRule, get_rule


class MissCause(StrEnum):
    TOO_SHORT = "too_short"
    NOT_MARKED = "not_marked"
    DRIFT = "drift"
    VARIABLE = "variable"
    RELEASE = "release"
    MODEL_SWITCH = "model_switch"
    EXPIRED = "expired"
    UNEXPLAINED = "unexplained"


NOISE_TOKENS = 16
NOISE_SHARE = 0.01
ESTIMATE_ERROR = 0.25
"""How far from its estimated place a cache point may really lie."""


class CacheProfile(Struct, frozen=True):
    """A version on one model. Calls that have no version get one of size 0."""

    rule: CacheRule
    lifetime: int
    size: int = 0
    stable: int | None = None
    """Tokens up to the last cache point ahead of a per-request variable, if there is one."""
    measured: bool = True
    history_share: float = 0.0


class CacheProfiles(dict[tuple[int, str], CacheProfile]):
    """One prefix's, by version id and model."""

    def __missing__(self, key: tuple[int, str]) -> CacheProfile:
        rule = get_rule(key[1])
        return self.setdefault(key, CacheProfile(rule, rule.lifetime()))

    @property
    def reach(self) -> int:
        """How long, in seconds, a call can affect others outside its conversation."""
        return max((profile.lifetime for profile in self.values() if profile.size), default=0)


class MissedRange(Struct, frozen=True, gc=False):
    """A stretch of one call's input, as token positions."""

    cause: MissCause
    start: int
    end: int
    estimated: bool = False

    def before(self, position: int) -> int:
        """How many of its tokens lie ahead of a position."""
        return max(0, min(position, self.end) - self.start)


class PreviousTurn(Struct, frozen=True, gc=False):
    call: Call
    version: int
    warm_until: float


class MissClassifier:
    """What one prefix's earlier calls left in the providers' caches."""

    def __init__(self) -> None:
        # Each maps to the time when that entry expires.
        self._versions: dict[int, dict[tuple[str, int | None], float]] = defaultdict(dict)
        self._variants: dict[tuple[int, str, int | None, int], float] = {}
        self._turns: dict[int | None, PreviousTurn] = {}

    def remember(self, call: Call, version: int, profile: CacheProfile) -> None:
        until = call.time + profile.lifetime
        if profile.size:
            self._versions[version][call.model, call.cache_scope] = until
            if call.variant is not None:
                self._variants[version, call.model, call.cache_scope, call.variant] = until
        if call.conversation is not None:
            self._turns[call.conversation] = PreviousTurn(call, version, until)

    def misses(
        self, call: Call, version: int, profile: CacheProfile, first: bool
    ) -> list[MissedRange]:
        """The reusable tokens that a call did not read. `first` is for its release and model."""
        previous = self._turns.get(call.conversation)
        most = call.input - call.tail
        prefix = reusable = min(profile.size, most)
        if previous and (history := previous.call.input - previous.call.tail) > prefix:
            reusable = min(history, most)
        if not call.reported or _is_noise(call.read, reusable, profile.rule.step):
            return []

        fault, stable = (
            _find_overriding_cause(call, reusable, profile),
            _find_stable_end(call, profile),
        )
        found: list[MissedRange] = []
        if call.read < prefix:
            cause = MissCause.RELEASE if first else self._prefix_cause(call, version)
            found += _split_range(call.read, prefix, stable, fault, cause, not profile.measured)
        if previous:
            start = max(call.read, prefix)
            cause = _find_history_cause(call, version, previous)
            found += _split_range(start, reusable, stable, fault, cause, False)
        elif call.conversation is None:
            guess = round(profile.history_share * (most - prefix))
            found += _split_range(prefix, prefix + guess, stable, fault, cause, True)
        return found

    def _prefix_cause(self, call: Call, version: int) -> MissCause:
        entries = self._versions[version]
        if entries.get((call.model, call.cache_scope), -inf) < call.time:
            warm = {model for (model, _), until in entries.items() if until >= call.time}
            return MissCause.MODEL_SWITCH if warm and call.model not in warm else MissCause.EXPIRED
        if call.variant is not None:
            key = (version, call.model, call.cache_scope, call.variant)
            if self._variants.get(key, -inf) < call.time:
                return MissCause.VARIABLE
        return MissCause.UNEXPLAINED


def _is_noise(read: int, reusable: int, step: int) -> bool:
    # A step cache rounds every read down, which is nobody's fault.
    gap = reusable - read
    return gap < NOISE_TOKENS or gap < NOISE_SHARE * reusable or (gap < step and read > 0)


def _split_range(
    start: int, end: int, stable: int, fault: MissCause | None, cause: MissCause, estimated: bool
) -> list[MissedRange]:
    """A stretch has its own cause only up to `stable`, and only if the call has no fault."""
    if start >= end:
        return []
    if fault or end <= stable:
        return [MissedRange(fault or cause, start, end, estimated)]
    if start >= stable:
        return [MissedRange(MissCause.VARIABLE, start, end, estimated)]
    return [
        MissedRange(cause, start, stable, estimated),
        MissedRange(MissCause.VARIABLE, stable, end, estimated),
    ]


def _find_overriding_cause(call: Call, reusable: int, profile: CacheProfile) -> MissCause | None:
    """A cause that takes all of a call's missed tokens."""
    if reusable < profile.rule.minimum:
        return MissCause.TOO_SHORT
    if profile.rule.needs_marker and not call.read and not call.written:
        return MissCause.NOT_MARKED
    return MissCause.DRIFT if call.drift else None


def _find_stable_end(call: Call, profile: CacheProfile) -> int:
    """Where the tokens that a per-request variable spoils begin."""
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
